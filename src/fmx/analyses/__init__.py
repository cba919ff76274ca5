"""The commands: an archive and options in, a Result out."""
