"""Small pieces of the raw forecasts, in the data's own units and dates, for pictures."""

from dataclasses import dataclass
from functools import partial, reduce
from typing import Any

import numpy as np
import polars as pl

from fmx.analyses.common import model_names
from fmx.analyses.multiplicity.disagreement import Disagreement
from fmx.analyses.multiplicity.origins import origin_frames
from fmx.analyses.multiplicity.tallies import TOP_ORIGINS
from fmx.archive.panel import Panel
from fmx.archive.study import Study
from fmx.arrays import Floats, Ints

MOST_ORIGINS, MOST_STEPS, MOST_VALUES = 12, 400, 24_000
FEWEST_MEMBERS, MOST_MEMBERS = 8, 40
_SHORTEST_HISTORY = 8


@dataclass
class Window:
    """One series at one origin. `series` and `origin` are indices into the panel."""

    block: int
    panel: Panel
    series: int
    origin: int

    def columns(self) -> Ints:
        """The places of its series' horizons."""
        return np.flatnonzero(self.panel.core[self.series].any(0))

    def truths(self, first: int, last: int) -> tuple[Ints, Floats]:
        """Times and untransformed truths between two of the block's dates, both included."""
        dates = self.panel.grid.dates
        chosen = first + evenly(last + 1 - first, 2 * MOST_STEPS)
        return dates.times(chosen), dates.truth[chosen]


def find_window(study: Study, series: str, origin: Any) -> Window:
    archive = study.archive
    index = archive.series.index_of(series)
    assert index is not None
    block, panel = next((n, p) for n, p in enumerate(study.panels()) if index < p.series.stop)
    row = index - panel.series.start
    place = archive.times(panel.grid.origin[row]).to_physical().index_of(origin)
    assert place is not None
    return Window(block, panel, row, place)


def evenly(total: int, most: int) -> Ints:
    """At most so many of the indices below `total`, with the first and the last."""
    return np.linspace(0, total - 1, min(total, most)).round().astype(np.int64)


def trajectories_table(found: Disagreement) -> pl.DataFrame:
    """The members' forecasts at the origins where they disagree most, with truths and history.

    Rows without a model are truths. `members` and `steps` say how many there were to draw from.
    """
    study = found.study
    steps = min(len(study.archive.horizons), MOST_STEPS)
    most = int(np.clip(MOST_VALUES // (MOST_ORIGINS * steps), FEWEST_MEMBERS, MOST_MEMBERS))
    lines = min(most, int(found.members.sum(0).max()))
    wanted = int(np.clip(MOST_VALUES // (lines * steps), 1, MOST_ORIGINS))
    origins = reduce(partial(_farthest, found.distances[0]), origin_frames(found))
    # Neighbouring origins tell one story, so the other series get their turn.
    a_series = max(3, -(-wanted // max(1, origins["series"].n_unique())))
    top = origins.filter(pl.int_range(pl.len()).over("series") < a_series).head(wanted)
    time = origins.schema["origin"]
    schema: dict[str, Any] = {"series": pl.String, "origin": time, "model": pl.String}
    schema |= {"horizon": pl.Int64, "time": time}
    schema |= dict.fromkeys(("forecast", "truth", "start"), pl.Float64)
    schema |= {"direction": pl.String, "peak": pl.Int64, "members": pl.Int64, "steps": pl.Int64}
    frames = [pl.DataFrame(schema=schema)]
    for row, origin in zip(top.iter_rows(named=True), top["origin"].to_physical()):
        window = find_window(study, row["series"], origin)
        rows = _trajectories(found, window, (row["model_a"], row["model_b"]), most)
        frames.append(
            rows.with_columns(series=pl.lit(row["series"]), origin=pl.lit(origin).cast(time))
        )
    return pl.concat(frames, how="diagonal_relaxed")


def _farthest(distance: str, *frames: pl.DataFrame) -> pl.DataFrame:
    lead = pl.col(distance).fill_nan(None)  # Polars sorts NaN above every number.
    rows = pl.concat(frames).sort(lead, descending=True, nulls_last=True, maintain_order=True)
    return rows.head(TOP_ORIGINS)


def _trajectories(
    found: Disagreement, window: Window, farthest: tuple[str, str], most: int
) -> pl.DataFrame:
    study, panel, columns = found.study, window.panel, window.columns()
    compared = found.compared[window.block]
    members = np.flatnonzero(compared.members[:, window.series * study.options.per_series])
    raw = panel.point.read(members, window.series, window.origin)[:, columns]
    dates = panel.grid.date[window.series, window.origin, columns].astype(np.int64)

    # The same start and the same threshold as the `net_direction` decision.
    values = panel.setting.transformed(raw, "forecast")
    start = panel.dates.earlier(dates[:1], 1)[0]
    net = values[:, -1] - (values[:, 0] if np.isnan(start) else start)
    still = compared.zeta[window.series] * panel.scale[window.series]
    direction = np.where(net > still, "rises", np.where(net < -still, "falls", "flat"))

    lines = np.arange(len(members))
    if len(members) > most:
        pair = np.flatnonzero(model_names(study, members).is_in(farthest))
        lines = np.union1d(pair, np.argsort(net, kind="stable")[evenly(len(members), most - 2)])
    steps = evenly(len(columns), MOST_STEPS)
    line, step = lines.repeat(len(steps)), np.tile(steps, len(lines))
    horizons, own = panel.grid.horizons[columns], panel.grid.dates
    forecasts = {
        "model": model_names(study, members[line]),
        "horizon": horizons[step],
        "time": study.archive.times(own.times(dates[step])),
        "forecast": raw[line, step],
        "direction": direction[line],
        "peak": horizons[raw.argmax(1)][line],
    }
    first = np.searchsorted(own.key, own.key[dates[0]] - max(_SHORTEST_HISTORY, len(columns)))
    times, truths = window.truths(int(first), int(dates[-1]))
    history = pl.DataFrame({"time": study.archive.times(times), "truth": truths})
    return pl.concat([history, pl.DataFrame(forecasts)], how="diagonal").with_columns(
        start=own.earlier(dates[:1], 1)[0], members=len(members), steps=len(columns)
    )
