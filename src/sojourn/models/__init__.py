"""Labels, validation, the model types and policies."""
