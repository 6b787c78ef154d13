"""The parts of the one-page report."""
