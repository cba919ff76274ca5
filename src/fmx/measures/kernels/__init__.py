"""Compiled loops. Each of `distances`, `gaps`, `decisions` and `warping` has one `kernel`."""
