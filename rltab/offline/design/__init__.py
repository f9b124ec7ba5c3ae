"""What to log next, where a log cannot tell whether a policy is better."""
