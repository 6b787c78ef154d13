"""Textbook methods, and checking and explaining a model."""
