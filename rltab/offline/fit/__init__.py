"""`fit`: a policy, its gain over logged practice, and a verdict."""
