"""`fmx.stretch`."""
