"""`fmx.frontier`."""
