"""From a verdict to a decision: rival policies, subgroups and budgets."""
