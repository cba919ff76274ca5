"""`fmx.inspect`."""
