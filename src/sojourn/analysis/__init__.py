"""Questions about a known model beyond its optimal values."""
