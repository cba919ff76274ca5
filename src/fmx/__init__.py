"""Audit forecast archives."""
