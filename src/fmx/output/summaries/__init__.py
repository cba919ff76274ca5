"""One module per command. Its `summary(result)` yields the paragraphs and tables to print."""
