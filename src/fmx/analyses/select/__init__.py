"""`fmx.select`."""
