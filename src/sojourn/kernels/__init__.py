"""Array loops: one source each, interpreted on small inputs and compiled on large ones."""
