"""Solvers for decision processes whose state is hidden."""
