"""One module per layout, with a `read`. The first that recognises a table reads it."""

from importlib import import_module
from pkgutil import iter_modules

# These overlap, from the most particular to the most general. Any other module goes before them.
_IN_ORDER = ["hub", "matrix", "quantile_columns", "nixtla", "long"]
_OTHERS = sorted(module.name for module in iter_modules(__path__) if module.name not in _IN_ORDER)
READERS = [import_module(f"{__name__}.{name}").read for name in _OTHERS + _IN_ORDER]
