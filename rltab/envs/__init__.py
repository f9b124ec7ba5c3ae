"""Environments, their exact models and the simulator."""
