"""Who is tied: the models within eps of the best loss, or in the model confidence set."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from fmx.analyses.common import digest
from fmx.analyses.rashomon.confidence import set_p_values
from fmx.analyses.scoring import Losses, Scoring, choose_scoring, measure_losses
from fmx.archive.panel import Forecasts, Panel
from fmx.archive.study import Arrays, Study
from fmx.arrays import Floats, Mask, relative
from fmx.measures.losses import band_edge
from fmx.wording import listing

SWEEP = (0.0, 0.01, 0.02, 0.05, 0.1, 0.2, 0.5)


@dataclass
class Membership:
    """Arrays are (model, group)."""

    scoring: Scoring
    losses: Losses
    members: Mask
    p_values: Floats | None = None
    """Under --rule mcs."""
    few_batches: Mask | None = None
    """(group,), under --rule mcs: even a poor model can stay in the set."""

    @property
    def scored(self) -> Mask:
        return ~np.isnan(self.losses.selection)

    @property
    def best(self) -> Floats:
        """(group,) smallest loss."""
        return smallest(self.losses.selection)

    @property
    def excess(self) -> Floats:
        """The relative eps at which each model enters."""
        return relative(self.losses.selection, self.best) - 1

    def entry(self, absolute: bool) -> Floats:
        """The eps at which each model enters, as --eps counts it."""
        return self.losses.selection - self.best if absolute else self.excess

    def sweep(self, eps: float, absolute: bool) -> list[float]:
        """Tolerances to tabulate: the usual ones, and the one in use."""
        unit = float(np.nanmedian(self.best)) if absolute else 1.0
        return sorted({eps, *(float(f"{step * unit:.2g}") for step in SWEEP)})


def smallest(losses: Floats) -> Floats:
    """Over models, ignoring NaN."""
    return np.fmin.reduce(losses, axis=0)


def within_band(losses: Floats, eps: float, absolute: bool) -> Mask:
    return losses <= band_edge(smallest(losses), eps, absolute)


def find_members(study: Study) -> Membership:
    scoring = choose_scoring(study)
    losses = measure_losses(study, scoring)
    options = study.options
    if options.rule == "mcs":
        p_values, few = set_p_values(study, scoring, ~np.isnan(losses.selection))
        losses.selection = np.where(np.isnan(p_values), np.nan, losses.selection)
        membership = Membership(scoring, losses, p_values >= options.level, p_values, few)
    else:
        members = within_band(losses.selection, options.eps, options.absolute)
        membership = Membership(scoring, losses, members)
    perfect = losses.selection == 0
    if perfect.any():
        names = listing(study.archive.models[m] for m in np.flatnonzero(perfect.any(1)))
        where = (
            f" on series {study.series_names(perfect.any(0))}" if study.options.per_series else ""
        )
        study.notes.append(
            f"A loss of exactly 0{where}: {names}. Check for leakage of the truth."
            " Ratios to it are null."
        )
    _note_identical(study, losses.selection)
    return membership


def set_facts(study: Study, membership: Membership | None) -> dict[str, Any]:
    """What a summary says about the set. Without a membership, all kept models are compared."""
    members = study.kept if membership is None else membership.members
    scored = study.kept if membership is None else membership.scored
    sizes = members.sum(0)[scored.any(0)]
    facts: dict[str, Any] = {
        "selected": membership is not None,
        "has_split": study.has_split,
        "models": int(scored.any(1).sum()),
        "groups": len(sizes),
        "groups_with_ties": int((sizes > 1).sum()),
        "members": float(np.median(sizes)) if study.options.per_series else int(sizes[0]),
    }
    if membership is None or study.options.per_series:
        return facts
    entry = membership.entry(study.options.absolute)[:, 0]
    outside = np.flatnonzero(~members[:, 0] & ~np.isnan(entry))
    facts["best"] = study.archive.models[int(np.nanargmin(membership.losses.selection[:, 0]))]
    facts["best_loss"] = float(membership.best[0])
    if membership.few_batches is not None and membership.few_batches[0]:
        facts["unproven_excess"] = float(membership.excess[members].max())
    if len(outside):
        model = outside[entry[outside].argmin()]
        facts |= {"next": study.archive.models[model], "next_eps": float(entry[model])}
    return facts


def _note_identical(study: Study, losses: Floats) -> None:
    """Equal losses are rare, so forecasts are compared only where there are some."""
    if len({row.tobytes() for row in losses[study.kept.any(1)]}) == study.kept.any(1).sum():
        return
    digests = study.totals(_digests, "Comparing models")["digest"].sum(1)
    alike = defaultdict(list)
    for model in np.flatnonzero(study.kept.any(1)):
        alike[digests[model]].append(study.archive.models[model])
    if copies := [
        listing(names, 4).replace(", ", " = ") for names in alike.values() if len(names) > 1
    ]:
        study.notes.append(f"Identical point forecasts: {listing(copies, 4)}.")


def _digests(panel: Panel) -> Callable[[Forecasts], Arrays]:
    def measure(forecasts: Forecasts) -> Arrays:
        digests = np.zeros(forecasts.point.shape[:2], np.uint64)
        for model, values in enumerate(forecasts.point):
            digests[model, 0] = digest((values[panel.common] + 0.0).data)
        return {"digest": digests}

    return measure
