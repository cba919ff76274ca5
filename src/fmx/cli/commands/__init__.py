"""One module per command. Each declares a COMMAND, and imports nothing heavy."""
