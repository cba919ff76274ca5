"""What every command returns."""

from collections.abc import Callable, Mapping
from functools import cached_property
from typing import Any

import polars as pl

from fmx.errors import InputError
from fmx.frames import Batches, without_nan
from fmx.wording import one_of

JSON_FORMAT = 1
"""The version of a result's JSON, which `check` reads back as a baseline."""
Tables = Mapping[str, Callable[[], pl.DataFrame | pl.LazyFrame]]


class Result:
    """Named tables, each computed when first asked for, with the settings and notes behind them."""

    def __init__(
        self,
        command: str,
        tables: Tables,
        *,
        settings: dict[str, Any],
        counts: dict[str, Any],
        fingerprint: Callable[[], str],
        notes: list[str],
        assumed: list[str],
        facts: Callable[[], dict[str, Any]] = dict,
        forecasts: Callable[[str], Batches] | None = None,
        paths: list[str] | None = None,
    ) -> None:
        self.command = command
        self.settings = settings
        self.counts = counts
        self.assumed = assumed
        """What was read and assumed, a phrase each."""
        self.paths = paths or []
        """The local files that were read."""
        self._tables = tables
        self._computed: dict[str, pl.LazyFrame] = {}
        self._fingerprint = fingerprint
        self._notes = notes
        self._facts = facts
        self._forecasts = forecasts

    def __repr__(self) -> str:
        return f"<fmx.Result of {self.command}, with tables {', '.join(self.tables)}>"

    @property
    def tables(self) -> list[str]:
        """The tables' names, the main one first."""
        return list(self._tables)

    def table(self, name: str | None = None) -> pl.DataFrame:
        return self.scan(name).collect()

    def scan(self, name: str | None = None) -> pl.LazyFrame:
        """A table as a lazy frame, for one that may be too long for memory."""
        name = one_of(f"{self.command} table", name or self.tables[0], self.tables)
        if name not in self._computed:
            table = self._tables[name]()
            rows = without_nan(table.lazy())
            self._computed[name] = (
                rows.collect().lazy() if isinstance(table, pl.DataFrame) else rows
            )
        return self._computed[name]

    @property
    def notes(self) -> list[str]:
        """What was left out or deserves a look. Computing a table can add to them."""
        return list(dict.fromkeys(self._notes))

    @cached_property
    def facts(self) -> dict[str, Any]:
        """What the summary says beyond the tables. Its keys may change between releases."""
        return self._facts()

    @cached_property
    def input(self) -> dict[str, Any]:
        return {"counts": self.counts, "fingerprint": self._fingerprint()}

    def forecasts(self, layout: str = "long") -> pl.LazyFrame:
        """The archive that this command makes, in the `long` or `nixtla` layout."""
        return self.forecast_batches(layout).lazy()

    def forecast_batches(self, layout: str) -> Batches:
        """The same rows, as the writers take them."""
        if self._forecasts is None:
            raise InputError(f"{self.command} makes tables, not an archive. Use .table().")
        return self._forecasts(one_of("--layout", layout, ["long", "nixtla"]))
