"""`fmx.multiplicity`."""
