"""One reader per layout. The first that recognises a table reads it."""

from fmx.readers.layouts import hub, long, matrix, nixtla, quantile_columns

READERS = [hub.read, matrix.read, quantile_columns.read, nixtla.read, long.read]
