"""Long runs: configuration, seeded tasks, and a journal to resume from."""
