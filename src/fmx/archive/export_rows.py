"""A panel's rows in the long and the Nixtla layout.

Each layout cuts a panel into `parts`, has a worker `prepare` each, and turns that into `frames`.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl

from fmx.archive.archive import Archive
from fmx.archive.catalog import BLOCK_VALUES, FIRST_LEVEL
from fmx.archive.panel import Forecasts, Panel
from fmx.archive.store import Cube, Store
from fmx.arrays import Floats, Ints
from fmx.errors import InputError
from fmx.readers.clock import Clock

Rewritten = Iterator[tuple[Forecasts, Floats, Floats]]
"""A few models at a time, with the `point` and `extras` to write for them."""

_POINT = -1
_SPLITS = pl.Series([None, "validation", "test"], dtype=pl.Enum(["validation", "test"]))
_NIXTLA_NAMES = {"series": "unique_id", "time": "ds", "origin": "cutoff", "truth": "y"}


def _coded(names: pl.Series) -> pl.Series:
    """Text as an Enum."""
    if names.dtype != pl.String:
        return names
    return names.cast(pl.Enum(names.drop_nulls().unique(maintain_order=True)))


@dataclass
class Rows:
    clock: Clock
    series: pl.Series
    models: list[str]
    has_split: bool
    dtype: pl.DataType

    def history(self, panel: Panel) -> pl.DataFrame:
        """The truths that no forecast's row carries."""
        dates = panel.grid.dates
        rows = ~np.isnan(dates.truth)
        rows[panel.grid.date[panel.grid.forecasters > 0]] = False
        series = _coded(self.series[panel.series]).gather(dates.series[rows])
        time = self.clock.decode(dates.times(np.flatnonzero(rows)))
        return pl.DataFrame({"series": series, "time": time, "truth": dates.truth[rows]})

    def cells(self, panel: Panel, flat: Ints) -> pl.DataFrame:
        grid = panel.grid
        window = flat // panel.shape[2]
        date = grid.date.ravel()[flat]
        cells = {
            "series": _coded(self.series[panel.series]).gather(window // panel.shape[1]),
            "origin": self.clock.decode(grid.origin.ravel()[window]),
            "horizon": grid.horizons.astype(np.int32)[flat - window * panel.shape[2]],
            "time": self.clock.decode(grid.dates.times(date)),
            "truth": pl.Series(grid.dates.truth[date], nan_to_null=True),
        }
        if self.has_split and panel.side is not None:
            cells["split"] = _SPLITS.gather(panel.side.ravel()[flat])
        return pl.DataFrame(cells)


@dataclass
class LongRows(Rows):
    levels: Floats
    has_samples: bool
    tags: pl.DataFrame
    filled = ("series", "time")

    def schema(self) -> dict[str, Any]:
        own = self._own_columns()
        return own | {name: dtype for name, dtype in self.tags.schema.items() if name not in own}

    def parts(self, panel: Panel) -> list[slice]:
        return panel.model_slices(BLOCK_VALUES, extras=True)

    def prepare(self, panel: Panel, models: slice, rewritten: Rewritten) -> pl.DataFrame:
        cells = self.cells(panel, np.arange(panel.grid.date.size))
        frames = [self.history(panel)] if models.start == 0 else []
        for forecasts, point, extras in rewritten:
            repeats = panel.block.derived[forecasts.models, :, None, None]
            point = np.where(repeats, np.nan, point) if repeats.any() else point
            rows = [(model, _POINT, values) for model, values in enumerate(point)]
            rows += [
                r for r in zip(forecasts.extra_model, forecasts.extra_level, extras) if r[1] >= 0
            ]
            for model, level, values in sorted(rows, key=lambda row: row[:2]):
                frames.append(self._rows(cells, forecasts.models.start + int(model), level, values))
        return pl.concat(frames, how="diagonal")

    def frames(self, prepared: pl.DataFrame) -> list[pl.DataFrame]:
        return [prepared]

    @cached_property
    def _labels(self) -> list[pl.Series]:
        """Each model's name and tags."""
        tags = [tag for tag in self.tags if tag.name not in self._own_columns()]
        return [_coded(label) for label in (pl.Series("model", self.models), *tags)]

    def _own_columns(self) -> dict[str, Any]:
        columns: dict[str, Any] = {"series": pl.String, "model": pl.String}
        columns |= {"origin": self.clock.dtype, "horizon": pl.Int32, "time": self.clock.dtype}
        columns |= {"quantile": pl.Float64} if len(self.levels) else {}
        columns |= {"sample": pl.Int32} if self.has_samples else {}
        columns |= {"forecast": self.dtype, "truth": pl.Float64}
        return columns | ({"split": pl.String} if self.has_split else {})

    def _rows(self, cells: pl.DataFrame, model: int, level: int, values: Floats) -> pl.DataFrame:
        labels = [label[model : model + 1] for label in self._labels]
        if level >= len(self.levels):
            labels.append(pl.Series("sample", [level - len(self.levels)], pl.Int32))
        elif level != _POINT:
            labels.append(pl.Series("quantile", [self.levels[level]], pl.Float64))
        forecast = pl.Series("forecast", values.ravel()).cast(self.dtype)
        rows = cells.hstack([forecast, *(label.new_from_index(0, len(cells)) for label in labels)])
        missing = np.isnan(values).ravel()
        return rows.filter(~missing) if missing.any() else rows


@dataclass
class WideRows(Rows):
    columns: dict[tuple[int, int], str]
    store: Store
    filled = ("unique_id", "ds")

    def schema(self) -> dict[str, Any]:
        columns: dict[str, Any] = {"unique_id": pl.String, "ds": self.clock.dtype}
        columns |= {"cutoff": self.clock.dtype, "y": pl.Float64}
        columns |= {"split": pl.String} if self.has_split else {}
        return columns | dict.fromkeys(self.columns.values(), self.dtype)

    def parts(self, panel: Panel) -> list[slice]:
        return [slice(0, len(self.models))]

    def prepare(
        self, panel: Panel, models: slice, rewritten: Rewritten
    ) -> tuple[Panel, Cube, Cube]:
        """Rewriting goes by model and these rows go by cell, so the whole block is held between."""
        shapes = panel.block.point.shape, panel.block.extras.shape
        point, extras = (Cube(self.store, shape, brief=True) for shape in shapes)
        for forecasts, *arrays in rewritten:
            spans = (forecasts.models, forecasts.extra_rows)
            for cube, rows, values in zip((point, extras), spans, arrays):
                with cube.filling(rows.start, rows.stop) as out:
                    out[...] = values
        return replace(panel), point, extras

    def frames(self, prepared: tuple[Panel, Cube, Cube]) -> Iterator[pl.DataFrame]:
        panel, point, extras = prepared
        yield self.history(panel).rename(_NIXTLA_NAMES, strict=False)
        levels = panel.block.extra_variant - FIRST_LEVEL
        quantiles = np.flatnonzero(levels >= 0)
        keys = [(model, _POINT) for model in range(len(self.models))]
        keys += zip(panel.block.extra_model[quantiles], levels[quantiles])
        size, run = panel.grid.date.size, max(1, 2 * BLOCK_VALUES // len(keys))
        for start in range(0, size, run):
            cells = slice(start, min(start + run, size))
            spans = point.span(np.arange(len(self.models)), cells), extras.span(quantiles, cells)
            values = [
                flat[at + start : at + cells.stop] for flat, offsets in spans for at in offsets
            ]
            rows = self.cells(panel, np.arange(start, cells.stop)).drop("horizon")
            rows = rows.rename(_NIXTLA_NAMES).with_columns(
                pl.Series(self.columns[key], row, nan_to_null=True).cast(self.dtype)
                for key, row in zip(keys, values)
            )
            exists = panel.grid.date.ravel()[cells] >= 0
            yield rows if exists.all() else rows.filter(exists)


def wide_columns(archive: Archive) -> dict[tuple[int, int], str]:
    """The column of each model's point forecast, and of each level (by index) that it has."""
    if archive.catalog.samples:
        raise InputError("The Nixtla layout has no place for samples. Use --layout long.")
    keys = {(model, _POINT) for model in range(len(archive.models))}
    for block in archive.blocks:
        levels = block.extra_variant - FIRST_LEVEL
        keys |= set(zip(block.extra_model[levels >= 0].tolist(), levels[levels >= 0].tolist()))
    spelled = (np.format_float_positional(level, trim="-") for level in archive.catalog.levels)
    suffixes = {index: f"_ql{level}" for index, level in enumerate(spelled)} | {_POINT: ""}
    columns = {(m, level): archive.models[m] + suffixes[level] for m, level in sorted(keys)}
    for name in {*_NIXTLA_NAMES.values(), "split"} & set(columns.values()):
        raise InputError(f"A model is named '{name}', as a Nixtla key is. Use --layout long.")
    return columns
