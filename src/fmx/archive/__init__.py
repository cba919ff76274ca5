"""Validate an archive once, and hand it out as dense panels."""
