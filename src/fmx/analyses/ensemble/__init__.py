"""`fmx.ensemble`."""
