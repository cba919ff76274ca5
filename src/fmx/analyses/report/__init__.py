"""`fmx.report`."""
