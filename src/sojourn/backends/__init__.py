"""The only place that knows the hardware."""
