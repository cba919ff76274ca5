"""The `pairs` and `skill` tables: every two models, on the selection cells that those two share.

Models with the same gaps form a *kind*, and a model is scored once against each kind. Most
archives have one or a few, so the work grows with the models rather than with their pairs.
"""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial, reduce

import numpy as np
import polars as pl

from fmx.analyses.common import (
    any_left_out,
    digest,
    group_column,
    long_table,
    model_names,
    model_table,
)
from fmx.analyses.rashomon.timeline import Timeline, line_up
from fmx.analyses.scoring import Scoring, finished
from fmx.archive.panel import Forecasts, Panel
from fmx.archive.study import Arrays, Study
from fmx.arrays import Floats, Ints, Mask, ratio, relative
from fmx.measures.pairwise import diebold_mariano, holm, relative_skill, win_rate
from fmx.readers.source import VALIDATION
from fmx.wording import count

_TILE_VALUES = 1 << 22


@dataclass
class _Shared:
    """Sums (model, the rival's kind, group, ...) for a run of groups."""

    groups: slice
    kinds: Ints
    """Each rival's place on the second axis."""
    sums: Arrays
    overlap: Ints

    @property
    def losses(self) -> Floats:
        """(group, model, rival)."""
        return finished(self.sums["loss"]).transpose(2, 0, 1)[..., self.kinds]


Tile = tuple[_Shared, _Shared]
"""A run of models against themselves and all later ones, and those against the run."""


def skill_table(study: Study, scoring: Scoring) -> pl.DataFrame:
    skill, rivals = np.full(study.kept.shape, np.nan), np.zeros(study.kept.shape, np.int64)
    everyone = slice(0, len(skill))
    for shared in _share(study, scoring, None, _find_kinds(study, scoring), everyone, everyone):
        losses = shared.losses
        ratios = relative(losses, losses.mT)
        skill[:, shared.groups] = relative_skill(ratios).T
        rivals[:, shared.groups] = (~np.isnan(ratios)).sum(2).T - 1
    columns = {"relative_skill": skill, "rivals": rivals, "coverage": study.coverage}
    return model_table(study, columns, rivals >= 0, best_first=skill)


def pairs_table(study: Study, scoring: Scoring) -> pl.LazyFrame:
    timeline = line_up(study, partial(_cells, scoring), scoring.quantiles)
    kinds = _find_kinds(study, scoring)
    runs = _tiles(partial(_share, study, scoring, timeline, kinds), kinds, timeline.length)
    table = long_table(study, (_pair_rows(study, tiles) for tiles in runs))
    if untested := table.select(pl.col("p_value").is_nan().sum()).collect().item():
        study.notes.append(
            f"No p-value for {count(untested, 'pair')}: they share too few origins to estimate"
            " the variance of their difference."
        )
    return table


def _tiles(
    share: Callable[[slice, slice], Iterator[_Shared]], kinds: Ints, origins: int
) -> Iterator[Iterable[Tile]]:
    """For each run of groups. Many kinds take many passes, in place of much memory."""
    models = len(kinds)
    if models * kinds.max() * origins <= _TILE_VALUES:
        yield from ([(shared, shared)] for shared in share(slice(0, models), slice(0, models)))
        return
    size = max(1, _TILE_VALUES // (models * origins))
    runs = ((slice(i, i + size), slice(i, models)) for i in range(0, models, size))
    yield ((next(share(run, later)), next(share(later, run))) for run, later in runs)


def _pair_rows(study: Study, tiles: Iterable[Tile]) -> pl.DataFrame:
    tests = []
    for own, theirs in tiles:
        ratios, groups = relative(own.losses, theirs.losses.mT), own.groups
        for model, kind in enumerate(theirs.kinds):
            later = slice(model + 1, None)
            gaps = (
                own.sums["origins"][model, own.kinds[later]] - theirs.sums["origins"][later, kind]
            )
            gaps = ratio(gaps, theirs.sums["cells"][later, kind]).swapaxes(0, 1)
            test = diebold_mariano(gaps, own.overlap[:, None])
            tests.append(
                ((~np.isnan(gaps)).sum(-1), ratios[:, model, later], win_rate(gaps), *test)
            )
    origins, ratios, wins, statistic, p_value = (np.concatenate(part, 1) for part in zip(*tests))
    first, second = np.triu_indices(len(study.kept), 1)
    at = group, pair = np.nonzero(origins)
    columns = {
        "model_a": model_names(study, first[pair]),
        "model_b": model_names(study, second[pair]),
        "loss_ratio": ratios[at],
        "win_rate": wins[at],
        "p_value": holm(p_value)[at],
        "p_unadjusted": p_value[at],
        "statistic": statistic[at],
        "origins": origins[at],
    }
    return pl.DataFrame(group_column(study, group + groups.start) | columns)


def _find_kinds(study: Study, scoring: Scoring) -> Ints:
    if any_left_out(study):
        study.notes.append("Pairs ignore --min-coverage: any two meet on the cells they share.")
    gaps = study.totals(partial(_gap_digests, scoring), "Finding gaps", scoring.quantiles)["gaps"]
    return np.unique(gaps.sum(1), return_inverse=True)[1]


def _share(
    study: Study,
    scoring: Scoring,
    timeline: Timeline | None,
    kinds: Ints,
    models: slice,
    rivals: slice,
) -> Iterator[_Shared]:
    """Without a timeline, only the losses are summed."""
    _, examples, places = np.unique(kinds[rivals], return_index=True, return_inverse=True)
    work = partial(_shared_sums, scoring, timeline, kinds, models, examples + rivals.start)

    def parts() -> Iterator[_Shared]:
        for panel, sums in study.by_model(work, "Comparing pairs", scoring.quantiles):
            overlap = timeline.place(panel).overlap() if timeline else np.ones(1, np.int64)
            yield _Shared(panel.groups, places, sums, overlap)

    return parts() if study.options.per_series else iter([reduce(_merge, parts())])


def _merge(total: _Shared, part: _Shared) -> _Shared:
    for name, values in part.sums.items():
        total.sums[name] += values
    total.overlap = np.maximum(total.overlap, part.overlap)
    return total


def _cells(scoring: Scoring, panel: Panel) -> Mask:
    """Selection cells with a truth that anyone forecast, in the core or not."""
    cells = panel.known & (panel.grid.forecasters > 0) & ~np.isnan(scoring.divisor(panel))
    if scoring.loss.needs_quantiles and panel.shared is not None:
        cells &= panel.shared.weights.sum(0)[:, None, None] > 0
    return cells if panel.side is None else cells & (panel.side == VALIDATION)


def _gap_digests(scoring: Scoring, panel: Panel) -> Callable[[Forecasts], Arrays]:
    cells = _cells(scoring, panel)
    place = str(panel.series.start).encode()

    def measure(forecasts: Forecasts) -> Arrays:
        gaps = np.isnan(scoring.errors(panel, forecasts)) & cells
        digests = np.zeros(gaps.shape[:2], np.uint64)
        for model, own in enumerate(gaps):
            digests[model, 0] = digest(place + np.packbits(own).tobytes())
        return {"gaps": digests}

    return measure


def _shared_sums(
    scoring: Scoring,
    timeline: Timeline | None,
    kinds: Ints,
    models: slice,
    rivals: Ints,
    panel: Panel,
) -> Callable[[Forecasts], Arrays]:
    cells, divisor = _cells(scoring, panel), scoring.divisor(panel)
    slots = timeline.place(panel) if timeline else None
    per_series = panel.setting.options.per_series
    has = [
        cells & ~np.isnan(scoring.errors(panel, Forecasts(panel, slice(rival, rival + 1)))[0])
        for rival in rivals
    ]

    def measure(forecasts: Forecasts) -> Arrays:
        chunk = forecasts.models
        chosen = slice(max(chunk.start, models.start), min(chunk.stop, models.stop))
        own_kinds = kinds[chosen]
        shape = (len(own_kinds), len(rivals))
        sums: Arrays = {"loss": np.zeros((*shape, len(cells) if per_series else 1, 2))}
        if slots:
            sums["origins"] = np.zeros((*shape, *slots.shape))
            sums["cells"] = np.zeros((*shape, *slots.shape), np.int32)
        if not len(own_kinds):
            return sums
        errors = scoring.errors(panel, Forecasts(panel, chosen))
        for kind in np.unique(own_kinds):
            rows = own_kinds == kind
            own = errors[rows]
            scaled, present = own / divisor, ~np.isnan(own[0])
            for rival, theirs in enumerate(has):
                both = present & theirs
                terms = scoring.summer(panel, both)(own)
                sums["loss"][rows, rival] = terms if per_series else terms.sum(1, keepdims=True)
                if slots:
                    sums["origins"][rows, rival] = slots.sums(scaled, both)
                    sums["cells"][rows, rival] = slots.counts(both)
        return sums

    return measure
