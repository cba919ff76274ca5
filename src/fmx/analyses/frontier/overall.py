"""A study's fronts, their average, and the model that it picks. `select` and `check` use it too."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from fmx.analyses.frontier.candidates import find_candidates
from fmx.analyses.frontier.intervals import Calibration, measure_intervals
from fmx.analyses.frontier.points import Points, choose_pooling, measure_points, overall_terms
from fmx.archive.store import Held
from fmx.archive.study import Study
from fmx.arrays import Floats, Ints, Mask, ratio
from fmx.errors import InputError
from fmx.measures.fronts import Fronts
from fmx.measures.realism import REALISM, Realism
from fmx.options import whole_number
from fmx.wording import listing, one_of

MAX_ORIGINS = 1000


@dataclass
class Choice:
    """The overall pick. Indices are (group,), and -1 where a group has no candidate."""

    fronts: Fronts
    """The averaged points, (candidate, group): mse, realism, pareto, in_band and accurate."""
    pick: Ints
    passed_over: Mask
    """(candidate, group): it would have been picked before `pick`, but for its intervals."""
    calibration: Calibration


def checked_measure(realism: str, pool: str | None, max_origins: int = MAX_ORIGINS) -> Realism:
    """Refuse bad options, or a missing package, before any work is done."""
    measure = REALISM[one_of("--realism", realism.lower(), REALISM)]
    whole_number("max-origins", max_origins, 1)
    if pool is not None:
        one_of("--pool", pool, ["horizons", "none"])
    if pool == "none" and measure.on_trajectories:
        raise InputError(
            f"--realism {realism} compares whole trajectories, so it cannot keep horizons apart."
            " Leave out --pool none."
        )
    if measure.heavy and measure.of_pairs:
        measure.of_pairs(np.zeros((1, 2)), np.zeros((1, 2)))
    return measure


class Frontier:
    """Without `blends`, the candidates are exactly the archive's models."""

    def __init__(
        self,
        study: Study,
        realism: str = "w1",
        pool: str | None = None,
        max_origins: int = MAX_ORIGINS,
        blends: bool = False,
    ) -> None:
        self.study, self.max_origins = study, max_origins
        self.measure = checked_measure(realism, pool, max_origins)
        self.candidates = find_candidates(study.archive, blends)
        self.pooling = choose_pooling(study, self.measure, pool)

    def blocks(self) -> Iterator[tuple[Points, Fronts]]:
        """Each block's points, and its fronts on the selection cells."""
        for held in self._measured[0]:
            points = held.get()
            yield points, Fronts(points.values[0, 0], points.values[0, 1], self.study.options.eps)

    @property
    def overall(self) -> Floats:
        """(selection or test, mse or realism, candidate, group), scaled; NaN for none."""
        return self._measured[1]

    @cached_property
    def intervals(self) -> Floats:
        """(side, coverage or width, candidate, group). A blend has its model's intervals."""
        return measure_intervals(self.study)[:, :, self.candidates.model]

    def choose(self, among: Mask | None = None, band: bool = True) -> Choice:
        """The most realistic of `among`, (candidate, group), whose intervals are not clearly worse.

        It is compared with the most accurate of them. Without `band`, its mse may be any higher.
        """
        mse, realism = self.overall[0]
        eps = self.study.options.eps
        fronts = Fronts(mse if among is None else np.where(among, mse, np.nan), realism, eps)
        calibration = Calibration(self.intervals[0, 0], self.intervals[0, 1], fronts.accurate)
        allowed = fronts.in_band if band else fronts.present
        pick = fronts.most_realistic(allowed & ~calibration.rejected)
        return Choice(fronts, pick, allowed & fronts.more_realistic_than(pick), calibration)

    @cached_property
    def _measured(self) -> tuple[list[Held[Points]], Floats]:
        study, held = self.study, []
        sums = np.zeros((2, 2, len(self.candidates.names), study.groups))
        series, fronts = np.zeros((2, 1, 1, study.groups)), 0
        kept = study.kept[self.candidates.model]
        for points in measure_points(
            study, self.candidates, self.measure, self.pooling, self.max_origins
        ):
            held.append(study.archive.store.hold(points, points.values.nbytes))
            scaled = points.values / np.stack([points.scale**2, points.realism_scale])[:, None]
            used = ~np.isnan(scaled).all(2, keepdims=True).any(1, keepdims=True)
            means, counted = overall_terms(scaled, used, study.options.per_series)
            sums[: len(means), ..., points.groups] += means
            series[: len(means), ..., points.groups] += counted
            fronts += used[0].sum()
        if not fronts:
            needs, way = "cell", "Pass --truth with more of them"
            if self.measure.on_trajectories:
                needs, way = "whole trajectory", way + ", or use --realism w1"
            raise InputError(f"No series with a scale has a {needs} with truths. {way}.")
        overall = np.where(kept, ratio(sums, series), np.nan)
        partial = (kept & np.isnan(overall[0, 0]) & (series[0, 0] > 0)).any(1)
        if partial.any():
            models = (study.archive.models[m] for m in np.unique(self.candidates.model[partial]))
            study.notes.append(
                f"Samples are missing in some cells of {listing(models)}, so their blends are only"
                " on the fronts that they cover, and not in the overall table."
            )
        return held, overall
