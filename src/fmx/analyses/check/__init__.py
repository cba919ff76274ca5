"""`fmx.check`."""
