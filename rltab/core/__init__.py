"""The data model: logs, models, policies, labels and counting."""
