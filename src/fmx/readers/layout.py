"""What a layout's reader says about a table."""

from collections.abc import Callable
from dataclasses import dataclass, field

import polars as pl

from fmx.readers.roles import Roles
from fmx.readers.table import Table

# Hubs' `median` and `mean` outputs travel as levels that no quantile can have.
MEDIAN, MEAN = -1.0, -2.0


@dataclass(frozen=True)
class Value:
    """A column of forecasts. A model or level that is None comes from each row."""

    column: str
    model: str | None = None
    level: float | None = None


@dataclass
class Layout:
    name: str
    table: Table
    roles: Roles
    values: list[Value]
    expand: Callable[[pl.LazyFrame], pl.LazyFrame] | None = None
    """Turns each row into `width` rows, adding the columns `expanded`."""
    expanded: tuple[str, ...] = ()
    width: int = 1
    packed: list[str] = field(default_factory=list)
    """Further columns that the reader consumes."""
    scored: pl.Expr | None = None
    """Which rows are forecasts that fmx can score, if not all are."""
    skipped: dict[str, int] = field(default_factory=dict)
    """How many rows the reader left out, by reason."""

    @property
    def forecast_columns(self) -> list[str]:
        """The table's own columns that hold the forecasts."""
        if not self.expand:
            return [value.column for value in self.values]
        return self.roles.get("forecast") or self.packed
