"""The `pairs` and `skill` tables: every two models, on the selection cells that those two share.

Models with the same gaps form a *kind*, and a model is scored once against each kind. Most
archives have one or a few, so the work grows with the models rather than with their pairs.
"""

import hashlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial, reduce

import numpy as np
import polars as pl

from fmx.analyses.common import group_column, model_names, model_table
from fmx.analyses.scoring import Scoring, finished
from fmx.analyses.timeline import Timeline, line_up
from fmx.archive.panel import Forecasts, Panel
from fmx.archive.study import Arrays, Study
from fmx.arrays import Floats, Ints, Mask, ratio
from fmx.measures.pairwise import diebold_mariano, holm, loss_ratios, relative_skill, win_rate
from fmx.readers.source import VALIDATION
from fmx.wording import count


@dataclass
class _Shared:
    """Sums (model, the rival's kind, group, ...) for a run of groups."""

    groups: slice
    kinds: Ints
    sums: Arrays
    overlap: Ints

    @property
    def ratios(self) -> Floats:
        """(group, model, rival)."""
        return loss_ratios(finished(self.sums["loss"]).transpose(2, 0, 1)[..., self.kinds])

    def differences(self, model: int) -> Floats:
        """(group, rival, origin): a model's mean losses less those of each later model."""
        rivals, kind = slice(model + 1, None), self.kinds[model]
        own = self.sums["origins"][model, self.kinds[rivals]]
        gaps = own - self.sums["origins"][rivals, kind]
        return ratio(gaps, self.sums["cells"][rivals, kind]).swapaxes(0, 1)


def skill_table(study: Study, scoring: Scoring) -> pl.DataFrame:
    skill, rivals = np.full(study.kept.shape, np.nan), np.zeros(study.kept.shape, np.int64)
    for shared in _share(study, scoring, None):
        ratios = shared.ratios
        skill[:, shared.groups] = relative_skill(ratios).T
        rivals[:, shared.groups] = (~np.isnan(ratios)).sum(2).T - 1
    columns = {"relative_skill": skill, "rivals": rivals, "coverage": study.coverage}
    return model_table(study, columns, rivals >= 0, best_first=skill)


def pairs_table(study: Study, scoring: Scoring) -> pl.LazyFrame:
    timeline = line_up(study, partial(_cells, scoring), scoring.quantiles)
    parts, untested = [], 0
    for shared in _share(study, scoring, timeline):
        rows = _pair_rows(study, shared)
        untested += int(rows["p_value"].is_nan().sum())
        parts.append(study.archive.store.keep(rows.lazy(), int(rows.estimated_size())))
    if untested:
        study.notes.append(
            f"No p-value for {count(untested, 'pair')}: they share too few origins to estimate"
            " the variance of their difference."
        )
    return pl.concat(parts)


def _pair_rows(study: Study, shared: _Shared) -> pl.DataFrame:
    tests = []
    for model in range(len(shared.kinds)):
        differences = shared.differences(model)
        origins = (~np.isnan(differences)).sum(-1)
        statistic, p_value = diebold_mariano(differences, shared.overlap[:, None])
        tests.append((origins, win_rate(differences), statistic, p_value))
    origins, wins, statistic, p_value = (np.concatenate(part, 1) for part in zip(*tests))
    first, second = np.triu_indices(len(shared.kinds), 1)
    at = group, pair = np.nonzero(origins)
    columns = {
        "model_a": model_names(study, first[pair]),
        "model_b": model_names(study, second[pair]),
        "loss_ratio": shared.ratios[group, first[pair], second[pair]],
        "win_rate": wins[at],
        "p_value": holm(p_value)[at],
        "p_unadjusted": p_value[at],
        "statistic": statistic[at],
        "origins": origins[at],
    }
    return pl.DataFrame(group_column(study, group + shared.groups.start) | columns)


def _share(study: Study, scoring: Scoring, timeline: Timeline | None) -> Iterator[_Shared]:
    """Without a timeline, only the losses are summed."""
    gaps = study.totals(partial(_gap_digests, scoring), "Finding gaps", scoring.quantiles)["gaps"]
    _, examples, kinds = np.unique(gaps.sum(1), return_index=True, return_inverse=True)
    if (~study.kept & (study.coverage > 0)).any():
        study.notes.append(
            "Pairs ignore --min-coverage: any two meet on the cells that they share."
        )
    work = partial(_shared_sums, scoring, timeline, kinds, examples)
    parts = (
        _Shared(
            panel.groups,
            kinds,
            sums,
            timeline.place(panel).overlap() if timeline else np.ones(1, int),
        )
        for panel, sums in study.by_model(work, "Comparing pairs", scoring.quantiles)
    )
    yield from parts if study.options.per_series else [reduce(_merge, parts)]


def _merge(total: _Shared, part: _Shared) -> _Shared:
    for name, values in part.sums.items():
        total.sums[name] += values
    total.overlap = np.maximum(total.overlap, part.overlap)
    return total


def _cells(scoring: Scoring, panel: Panel) -> Mask:
    """Selection cells with a truth that anyone forecast, in the core or not."""
    cells = panel.known & (panel.grid.forecasters > 0) & ~np.isnan(scoring.divisor(panel))
    if scoring.name == "wis" and panel.shared is not None:
        cells &= panel.shared.weights.sum(0)[:, None, None] > 0
    return cells if panel.side is None else cells & (panel.side == VALIDATION)


def _gap_digests(scoring: Scoring, panel: Panel) -> Callable[[Forecasts], Arrays]:
    cells = _cells(scoring, panel)
    place = str(panel.series.start).encode()

    def measure(forecasts: Forecasts) -> Arrays:
        gaps = np.isnan(scoring.errors(panel, forecasts)) & cells
        digests = np.zeros(gaps.shape[:2], np.uint64)
        for model, own in enumerate(gaps):
            digest = hashlib.sha1(place + np.packbits(own).tobytes(), usedforsecurity=False)
            digests[model, 0] = int.from_bytes(digest.digest()[:8])
        return {"gaps": digests}

    return measure


def _shared_sums(
    scoring: Scoring, timeline: Timeline | None, kinds: Ints, examples: Ints, panel: Panel
) -> Callable[[Forecasts], Arrays]:
    cells, divisor = _cells(scoring, panel), scoring.divisor(panel)
    slots = timeline.place(panel) if timeline else None
    has = [
        cells & ~np.isnan(scoring.errors(panel, Forecasts(panel, slice(model, model + 1)))[0])
        for model in examples
    ]
    per_series = panel.setting.options.per_series

    def measure(forecasts: Forecasts) -> Arrays:
        errors, own_kinds = scoring.errors(panel, forecasts), kinds[forecasts.models]
        shape = (len(errors), len(has))
        sums: Arrays = {"loss": np.zeros((*shape, len(cells) if per_series else 1, 2))}
        if slots:
            sums["origins"] = np.zeros((*shape, *slots.shape))
            sums["cells"] = np.zeros((*shape, *slots.shape), np.int32)
        for kind in np.unique(own_kinds):
            rows = own_kinds == kind
            own = errors[rows]
            scaled = own / divisor
            for rival, theirs in enumerate(has):
                both = has[kind] & theirs
                terms = scoring.summer(panel, both)(own)
                sums["loss"][rows, rival] = terms if per_series else terms.sum(1, keepdims=True)
                if slots:
                    sums["origins"][rows, rival] = slots.sums(scaled, both)
                    sums["cells"][rows, rival] = slots.counts(both)
        return sums

    return measure
