"""Simulation, Monte Carlo estimates and learning from experience."""
