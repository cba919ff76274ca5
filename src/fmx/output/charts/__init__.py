"""Results as Altair charts, for the page and for --plot. They draw; they measure nothing."""
