"""One NVIDIA card, through CuPy. Only `card.open_card` imports it."""
