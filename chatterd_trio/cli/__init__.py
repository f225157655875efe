"""The command line: a thin layer that uses only the public API."""
