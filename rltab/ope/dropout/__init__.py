"""Episodes that leave the log early: who was at risk, and the weights of those that stayed."""
