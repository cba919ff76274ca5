"""Compiled loops. A module that `running.run` can name has one function `kernel`."""
