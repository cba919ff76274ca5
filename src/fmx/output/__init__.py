"""A Result as terminal text, table files, charts and pages. No mathematics."""
