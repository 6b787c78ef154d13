"""Models fitted to logs, with confidence intervals."""
