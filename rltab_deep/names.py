"""What can be chosen by name. It imports nothing, so that `--help` can list them at once."""

DEVICES = ("auto", "cpu", "cuda", "mps")
ALGORITHMS = ("dqn", "double_dqn", "expected_sarsa", "cql")
ONLINE_ALGORITHMS = ("dqn", "npg", "trpo", "ppo")
