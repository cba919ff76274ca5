"""Write an archive out again, with its truths, history, split and tags, changed or not."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import polars as pl

from fmx.archive.archive import Archive
from fmx.archive.block import Block
from fmx.archive.catalog import BLOCK_VALUES, FIRST_LEVEL
from fmx.archive.panel import Forecasts, Masks, Panel, Setting
from fmx.archive.store import Cube, Held, Store
from fmx.archive.study import Study
from fmx.arrays import Floats, Ints
from fmx.errors import InputError
from fmx.frames import streamed
from fmx.options import Options
from fmx.readers.clock import Clock

Rewrite = Callable[[Panel], Callable[[Forecasts], tuple[Floats, Floats]]]
"""Prepares for a panel, and returns what gives a few models' new `point` and `extras`."""

_SPLITS = pl.Series([None, "validation", "test"])


def export(source: Archive | Study, layout: str, rewrite: Rewrite | None = None) -> pl.LazyFrame:
    """Every forecast, whatever its model's coverage. A study's split and transform apply."""
    archive = source.archive if isinstance(source, Study) else source
    catalog = archive.catalog
    if layout == "nixtla" and catalog.samples:
        raise InputError("The Nixtla layout has no place for samples. Use --layout long.")

    def panels() -> Iterator[Panel]:
        if isinstance(source, Study):
            return source.panels()
        setting = Setting(Options(), archive.horizons, catalog.levels, archive.float32)
        return (_bare_panel(block, setting) for block in archive.blocks)

    exact = pl.Float32 if archive.reading.all_float32 and rewrite is None else pl.Float64
    writer = _Writer(
        archive.reading.clock, archive.series, catalog.models, catalog.levels, bool(catalog.samples),
        source.has_split, exact(), rewrite or _unchanged, archive.store,
        archive.tags.drop("model") if layout == "long" else pl.DataFrame(),
    )  # fmt: skip
    columns = _wide_columns(archive) if layout == "nixtla" else {}
    schema = writer.wide_schema(columns) if layout == "nixtla" else writer.long_schema()

    def batches() -> Iterator[pl.DataFrame]:
        tasks = (
            (replace(panel), models)
            for panel in panels()
            for models in (
                [None, slice(None)]
                if columns
                else [None, *panel.model_slices(BLOCK_VALUES // 2, True)]
            )
        )
        total = (
            2 * len(archive.blocks)
            if columns
            else sum(1 + len(p.model_slices(BLOCK_VALUES // 2, True)) for p in panels())
        )

        def work(task: tuple[Panel, slice | None]) -> Any:
            panel, models = task
            if models is None:
                return writer.history(panel, bool(columns))
            return writer.rewritten(panel) if columns else writer.long(panel, models)

        for output in archive.runner.map(work, tasks, "Writing", total):
            frames = [output] if isinstance(output, pl.DataFrame) else writer.wide(*output, columns)
            for frame in frames:
                yield frame.match_to_schema(schema, missing_columns="insert")

    return streamed(batches, schema)


def _bare_panel(block: Block, setting: Setting) -> Panel:
    nothing = np.zeros(0, bool)
    masks = Held(Masks(nothing, nothing, block.grid.get().split))
    return Panel(block, setting, masks, np.zeros(0), np.zeros(0))


def _unchanged(panel: Panel) -> Callable[[Forecasts], tuple[Floats, Floats]]:
    return lambda forecasts: (forecasts.point, forecasts.extras)


def _wide_columns(archive: Archive) -> dict[tuple[int, int], str]:
    """The column for each model and level index, where -1 is the point forecast."""
    pairs = {(model, -1) for model in range(len(archive.models))}
    for block in archive.blocks:
        levels = block.extra_variant - FIRST_LEVEL
        pairs |= set(zip(block.extra_model[levels >= 0].tolist(), levels[levels >= 0].tolist()))
    suffixes = [
        f"_ql{np.format_float_positional(level, trim='-')}" for level in archive.catalog.levels
    ] + [""]
    columns = {
        (model, level): archive.models[model] + suffixes[level] for model, level in sorted(pairs)
    }
    for name in {"unique_id", "ds", "cutoff", "y", "split"} & set(columns.values()):
        raise InputError(
            f"A model is named '{name}', as a Nixtla key column is. Use --layout long."
        )
    return columns


@dataclass
class _Writer:
    clock: Clock
    series: pl.Series
    models: list[str]
    levels: Floats
    has_samples: bool
    has_split: bool
    dtype: pl.DataType
    rewrite: Rewrite
    store: Store
    tags: pl.DataFrame

    def long_schema(self) -> dict[str, Any]:
        schema = {"series": pl.String, "model": pl.String, "origin": self.clock.dtype}
        schema |= {"horizon": pl.Int32, "time": self.clock.dtype}
        schema |= {"quantile": pl.Float64} if len(self.levels) else {}
        schema |= {"sample": pl.Int32} if self.has_samples else {}
        schema |= {"forecast": self.dtype, "truth": pl.Float64}
        schema |= {"split": pl.String} if self.has_split else {}
        return schema | {
            name: dtype for name, dtype in self.tags.schema.items() if name not in schema
        }

    def wide_schema(self, columns: dict[tuple[int, int], str]) -> dict[str, Any]:
        schema = {
            "unique_id": pl.String,
            "ds": self.clock.dtype,
            "cutoff": self.clock.dtype,
            "y": pl.Float64,
        }
        schema |= {"split": pl.String} if self.has_split else {}
        return schema | dict.fromkeys(columns.values(), self.dtype)

    def history(self, panel: Panel, wide: bool) -> pl.DataFrame:
        """The truths that no forecast's row carries."""
        dates, rows = panel.grid.dates, ~np.isnan(panel.grid.dates.truth)
        rows[panel.grid.date[panel.grid.forecasters > 0]] = False
        names = ("unique_id", "ds", "y") if wide else ("series", "time", "truth")
        series = self.series[panel.series].gather(dates.series[rows])
        return pl.DataFrame(
            dict(zip(names, (series, self.clock.decode(dates.time[rows]), dates.truth[rows])))
        )

    def long(self, panel: Panel, models: slice) -> pl.DataFrame:
        cells = self._cells(panel, np.arange(panel.grid.date.size))
        frames = [pl.DataFrame(schema=self.long_schema())]
        for forecasts, point, extras in self._rewritten_chunks(panel, models):
            first, level = forecasts.models.start, forecasts.extra_level
            repeats = panel.block.derived[forecasts.models, :, None, None]
            rows = [
                (first + m, -1, v)
                for m, v in enumerate(np.where(repeats, np.nan, point) if repeats.any() else point)
            ]
            rows += [
                (first + m, q, v) for m, q, v in zip(forecasts.extra_model, level, extras) if q >= 0
            ]
            frames += [
                self._long_rows(cells, *row) for row in sorted(rows, key=lambda row: row[:2])
            ]
        return pl.concat(frames, how="diagonal")

    def _long_rows(
        self, cells: pl.DataFrame, model: int, level: int, values: Floats
    ) -> pl.DataFrame:
        constants = {"model": pl.lit(self.models[model])}
        if level >= len(self.levels):
            constants["sample"] = pl.lit(level - len(self.levels), pl.Int32)
        elif level >= 0:
            constants["quantile"] = pl.lit(self.levels[level], pl.Float64)
        taken = {*cells.columns, "quantile", "sample", "forecast"}
        constants |= {
            t.name: pl.lit(t[int(model)], t.dtype) for t in self.tags if t.name not in taken
        }
        rows = cells.with_columns(forecast=pl.Series(values.ravel()).cast(self.dtype), **constants)
        missing = np.isnan(values).ravel()
        return rows.filter(~missing) if missing.any() else rows

    def rewritten(self, panel: Panel) -> tuple[Panel, Cube, Cube]:
        """Rewriting goes by model and wide rows go by cell, so the whole block is held between."""
        point, extras = (
            Cube(self.store, cube.shape) for cube in (panel.block.point, panel.block.extras)
        )
        for forecasts, *arrays in self._rewritten_chunks(panel, None):
            for cube, rows, values in zip(
                (point, extras), (forecasts.models, forecasts.extra_rows), arrays
            ):
                with cube.filling(rows.start, rows.stop) as out:
                    out[...] = values
        return replace(panel), point, extras

    def wide(
        self, panel: Panel, point: Cube, extras: Cube, columns: dict[tuple[int, int], str]
    ) -> Iterator[pl.DataFrame]:
        everyone = Forecasts(panel, slice(0, len(self.models)))
        keys = [(m, -1) for m in range(len(self.models))]
        keys += [
            (m, q if q >= 0 else None) for m, q in zip(everyone.extra_model, everyone.extra_level)
        ]
        series, origins, horizons = panel.shape
        run = max(1, 4 * BLOCK_VALUES // (len(keys) * series * horizons))
        flat = np.arange(panel.grid.date.size).reshape(panel.shape)
        for start in range(0, origins, run):
            within = (slice(None), slice(start, start + run))
            cells = self._cells(panel, flat[within].ravel()).drop("horizon")
            cells = cells.rename(
                {"series": "unique_id", "time": "ds", "origin": "cutoff", "truth": "y"}
            )
            values = [row for cube in (point, extras) for row in cube.read(slice(None), *within)]
            rows = cells.with_columns(
                pl.Series(columns[key], row.ravel(), nan_to_null=True).cast(self.dtype)
                for key, row in zip(keys, values) if key in columns
            )  # fmt: skip
            exists = panel.grid.date[within].ravel() >= 0
            yield rows if exists.all() else rows.filter(exists)

    def _rewritten_chunks(
        self, panel: Panel, models: slice | None
    ) -> Iterator[tuple[Forecasts, Floats, Floats]]:
        rewrite = self.rewrite(panel)
        undo = panel.setting.restored
        for forecasts in panel.chunks(models, extras=True):
            point, extras = rewrite(forecasts)
            yield forecasts, undo(point), undo(extras)

    def _cells(self, panel: Panel, flat: Ints) -> pl.DataFrame:
        grid = panel.grid
        window, column = np.divmod(flat, panel.shape[2])
        date = grid.date.ravel()[flat]
        cells = {
            "series": self.series[panel.series].gather(window // panel.shape[1]),
            "origin": self.clock.decode(grid.origin.ravel()[window]),
            "horizon": grid.horizons.astype(np.int32)[column],
            "time": self.clock.decode(grid.dates.time[date]),
            "truth": pl.Series(grid.dates.truth[date], nan_to_null=True),
        }
        if self.has_split and panel.side is not None:
            cells["split"] = _SPLITS.gather(panel.side.ravel()[flat])
        return pl.DataFrame(cells)
