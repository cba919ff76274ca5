"""`fmx.volatility`."""
