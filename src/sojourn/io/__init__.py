"""File formats, tables and other libraries."""
