"""`fmx.simulate`."""
