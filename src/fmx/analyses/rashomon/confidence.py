"""`--rule mcs`: the model confidence set on a study's selection cells."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import cache, partial

import numpy as np

from fmx.analyses.rashomon.timeline import Timeline, line_up
from fmx.analyses.scoring import Scoring
from fmx.archive.panel import Forecasts, Panel
from fmx.archive.study import Arrays, Study
from fmx.arrays import Floats, Ints, Mask
from fmx.errors import InputError
from fmx.measures import confidence
from fmx.wording import count

_MODELS_AT_ONCE = 512


def set_p_values(study: Study, scoring: Scoring, scored: Mask) -> tuple[Floats, Mask]:
    """(model, group), NaN for a model that is not scored and for a series that is too short; and
    the groups with too few batches to rule much out.
    """
    if not 0.01 <= study.options.level < 1:
        raise InputError(
            f"--level is {study.options.level:g}. Give from 0.01 to under 1, such as 0.1."
        )
    fewest = confidence.fewest_batches(study.options.level)
    p_values = np.full(scored.shape, np.nan)
    origins, overlaps, batches = np.zeros((3, study.groups), np.int64)
    flips = cache(partial(confidence.sign_flips, seed=study.options.seed))
    waiting: dict[tuple[int, ...], dict[int, Floats]] = defaultdict(dict)

    def settle(shape: tuple[int, ...]) -> None:
        """Groups with as many models and batches are tested together."""
        own = waiting.pop(shape)
        found = confidence.confidence_p_values(np.stack(list(own.values())), flips(shape[1]))
        for group, values in zip(own, found):
            p_values[scored[:, group], group] = values

    for group, losses, overlap in _observations(study, scoring):
        origins[group], overlaps[group] = losses.shape[1], overlap
        batches[group] = number = confidence.batch_count(losses.shape[1], overlap)
        if number >= fewest and (models := scored[:, group]).any():
            summed = confidence.batch_losses(losses[models], number)
            waiting[summed.shape][group] = summed
            if len(waiting[summed.shape]) * len(summed) >= _MODELS_AT_ONCE:
                settle(summed.shape)
    for shape in list(waiting):
        settle(shape)
    _explain(study, np.asarray(scored.any(0)), origins, overlaps, batches)
    return p_values, batches < confidence.PLENTY_OF_BATCHES


def _observations(study: Study, scoring: Scoring) -> Iterator[tuple[int, Floats, int]]:
    """Each group, its mean losses (model, origin), and the number of windows that overlap."""
    timeline = line_up(study, partial(_cells, scoring), scoring.quantiles)
    work = partial(_origin_sums, scoring, timeline)
    sums = counts = np.zeros(())
    overlap = 1
    for panel, arrays in study.by_model(work, "Scoring origins", scoring.quantiles):
        slots = timeline.place(panel)
        own = zip(arrays["sums"].swapaxes(0, 1), slots.counts(slots.cells), slots.overlap())
        for group, (total, cells, width) in enumerate(own, panel.groups.start):
            if timeline.per_series:
                yield group, total[:, cells > 0] / cells[cells > 0], int(width)
            else:
                sums, counts, overlap = sums + total, counts + cells, max(overlap, int(width))
    if not timeline.per_series:
        yield 0, sums / counts, overlap


def _cells(scoring: Scoring, panel: Panel) -> Mask:
    return scoring.cells(panel) & panel.selecting


def _origin_sums(
    scoring: Scoring, timeline: Timeline, panel: Panel
) -> Callable[[Forecasts], Arrays]:
    slots, divisor = timeline.place(panel), scoring.divisor(panel)
    return lambda forecasts: {
        "sums": slots.sums(scoring.errors(panel, forecasts) / divisor, slots.cells)
    }


def _explain(study: Study, scored: Mask, origins: Ints, overlaps: Ints, batches: Ints) -> None:
    short = scored & (batches < confidence.fewest_batches(study.options.level))
    if short.any():
        group = int(np.where(short, origins, -1).argmax())
        overlap, side = int(overlaps[group]), " validation" * study.has_split
        needs = f"{confidence.origins_needed(overlap, study.options.level):,}{side} origins"
        needs += f" where {overlap} windows overlap" * (overlap > 1)
        if not (scored & ~short).any():
            has = "no series has over" if study.options.per_series else "the archive has"
            raise InputError(
                f"The confidence set needs {needs}, and {has} {origins[group]:,}. Add origins,"
                " keep fewer horizons with --where, or use --rule band."
            )
        study.notes.append(
            f"Left out, since a confidence set needs {needs}: series {study.series_names(short)}."
        )
    fewest = int(batches[scored & ~short].min())
    if fewest < confidence.PLENTY_OF_BATCHES:
        where = " in the shortest series" * study.options.per_series
        study.notes.append(
            f"The origins make only {count(fewest, 'independent batch', 'independent batches')}"
            f"{where}, so the confidence set can keep models that more data would rule out."
        )
