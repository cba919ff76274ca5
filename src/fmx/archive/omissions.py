"""Count and name whatever a study leaves out, and refuse one that would leave nothing."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from fmx.archive.archive import Archive
from fmx.arrays import Floats, Mask, ratio
from fmx.errors import InputError
from fmx.options import Options
from fmx.wording import count, listing


def check_coverage(
    archive: Archive, options: Options, coverage: Floats, kept: Mask, has_core: Mask
) -> Iterator[str]:
    if not has_core.any():
        way = "Check that their origins match" if options.per_series else "Try --per-series"
        raise InputError(
            f"No cell is forecast by more than half of the {len(archive.models)} models, so they"
            f" cannot be compared. {way}, or choose some with --models."
        )
    if not has_core.all():
        names = _series(archive, ~has_core)
        yield f"Left out, since no cell is forecast by over half the models: {names}."
    low = ~kept & ((coverage > 0) | (not options.per_series))
    details = []
    for model in np.argsort(-np.nanmax(coverage, 1), kind="stable"):
        if low[model].any():
            share = f"{np.floor(1000 * coverage[model, 0]) / 10:g}%"
            detail = f"in {low[model].sum():,} series" if options.per_series else share
            details.append(f"{archive.models[model]} ({detail})")
    limit = f"{100 * options.min_coverage:g}% of the cells"
    if not kept.any():
        raise InputError(f"No model covers {limit}: {listing(details, 10)}. Lower --min-coverage.")
    if details:
        yield f"Left out for covering under {limit} (--min-coverage): {listing(details, 12)}."


def check_cells(
    archive: Archive, options: Options, counts: dict[str, Any], unshared: Mask
) -> Iterator[str]:
    """`unshared` marks the series that have a core, but no cell that all kept models forecast."""
    if not counts["common"]:
        raise InputError(
            "No cell is forecast by all of the models that are kept. Raise --min-coverage, choose"
            " some with --models, or try --per-series."
        )
    for side in ("validation", "test"):
        if not counts[side]:
            way = "Mark some rows so, or remove the split column."
            if options.holdout:
                way = (
                    "There are too few origins for this horizon: change --holdout, or add origins."
                )
            raise InputError(f"The {side} side of the split has no cells. {way}")
    if outside := archive.counts["cells"] - counts["core"]:
        cells = count(outside, "cell")
        yield f"{cells} dropped for everyone, since no more than half the models forecast there."
    if counts["core"] > counts["common"]:
        yield _describe_gaps(archive, counts)
    if unshared.any():
        yield f"Left out, with no cell that all models share: {_series(archive, unshared)}."
    if counts["selection"] and counts["scored"] < counts["common"]:
        yield f"No truth for {count(counts['common'] - counts['scored'], 'cell')}."
    if counts["leaks"]:
        cells = count(counts["leaks"], "validation cell")
        yield f"The test period is the target of {cells}, used as given."
    if counts["neither"]:
        why = "they target the test period" if options.holdout else "the split column says neither"
        yield f"In neither validation nor test: {count(counts['neither'], 'cell')}, since {why}."


def describe_scales(
    archive: Archive, scale: Floats | None, in_use: Mask, no_history: Mask
) -> list[str]:
    if scale is None:
        return ["No series has a scale, so figures are in the data's own units."]
    notes = []
    unscaled = in_use & np.isnan(scale)
    if unscaled.any():
        names = _series(archive, unscaled)
        notes.append(f"Left out of scaled figures, with a scale of 0 or none: {names}.")
    borrowed = in_use & no_history & ~unscaled
    if borrowed.any():
        which = "" if borrowed.all() else f" of {_series(archive, borrowed)}"
        notes.append(
            f"With no history before the first target, the scale{which} comes from the truths of"
            " the selection cells. Pass --truth to give history."
        )
    return notes


def _describe_gaps(archive: Archive, counts: dict[str, Any]) -> str:
    """A model can gain by skipping hard cells, so say who did, and how hard they were."""
    gaps, cells = counts["gaps"], count(counts["core"] - counts["common"], "cell")
    most_first = np.argsort(-gaps, kind="stable")
    whose = listing(f"{archive.models[m]} ({gaps[m]:,})" for m in most_first if gaps[m])
    note = f"{cells} dropped for everyone, for gaps in {whose or 'every model'}."
    there, elsewhere = ratio(*counts["errors"].T)
    if there >= 0 and elsewhere > 0:
        note += f" The others' errors there were {there / elsewhere:.2f} times those elsewhere."
    return note


def _series(archive: Archive, chosen: Mask) -> str:
    return f"series {listing(archive.series.filter(chosen))}"
