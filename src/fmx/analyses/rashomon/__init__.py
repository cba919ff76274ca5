"""`fmx.rashomon`."""
