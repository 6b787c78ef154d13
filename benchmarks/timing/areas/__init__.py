"""The cases, one module for each table of docs/timings.md."""
