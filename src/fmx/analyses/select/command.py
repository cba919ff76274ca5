"""`select`: one of the tied models, chosen on validation and confirmed on test."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np
import polars as pl

from fmx.analyses.common import group_column, make_result, model_names, model_table, open_study
from fmx.analyses.frontier.overall import Choice, Frontier, checked_measure
from fmx.analyses.multiplicity.disagreement import Disagreement
from fmx.analyses.rashomon.membership import Membership, find_members, set_facts, within_band
from fmx.analyses.trajectories import member_order, pair_members
from fmx.analyses.volatility.sums import Meter, headline, quantiles_of, scored_levels
from fmx.archive.panel import Forecasts, Panel
from fmx.archive.study import Arrays, Study
from fmx.arrays import Floats, Ints, Mask, pair_count, ratio
from fmx.errors import InputError
from fmx.measures.distance_names import DISTANCES
from fmx.measures.fronts import Fronts, at
from fmx.readers.source import VALIDATION
from fmx.result import Result
from fmx.wording import one_of


@dataclass(frozen=True)
class Preference:
    column: str
    reason: str
    needs: str


PREFERENCES = {
    "realism": Preference("realism", "the most realistic", "truths in a series with a scale"),
    "stability": Preference("sev", "the least harmful revisions", "windows that overlap"),
    "consensus": Preference("distance", "the closest to the others", "whole trajectories"),
    "accuracy": Preference("loss", "the lowest loss", "truths"),
}


def select(
    archive: Any,
    *,
    prefer: str = "realism",
    realism: str = "w1",
    pool: str | None = None,
    **options: Any,
) -> Result:
    """Recommend one of the tied models, by realism, stability, consensus or accuracy.

    Table: `models`, whose `pick` column marks it.
    """
    one_of("--prefer", prefer, PREFERENCES)
    checked_measure(realism, pool)
    study = open_study(archive, options)
    study.require_truths("select")
    return select_result(study, find_members(study), prefer=prefer, realism=realism, pool=pool)


def select_result(
    study: Study,
    membership: Membership,
    *,
    prefer: str = "realism",
    realism: str = "w1",
    pool: str | None = None,
) -> Result:
    selection = _Selection(study, membership, prefer, partial(Frontier, study, realism, pool))
    settings = {"loss": membership.scoring.name, "prefer": prefer}
    return make_result(
        "select",
        study,
        {"models": selection.table},
        settings=settings | {"realism": realism.lower(), "pool": pool},
        facts=lambda: (
            set_facts(study, membership)
            | {"picks": selection.picks(), "figure": PREFERENCES[prefer].column}
        ),
    )


@dataclass
class _Selection:
    """A figure is (validation or test, model, group), and is measured when first needed."""

    study: Study
    membership: Membership
    prefer: str
    open_frontier: Callable[[], Frontier]

    @cached_property
    def loss(self) -> Floats:
        return np.stack([self.membership.losses.selection, self.membership.losses.test])

    @cached_property
    def realism(self) -> Floats:
        return self._frontier.overall[:, 1]

    @cached_property
    def sev(self) -> Floats:
        quantiles = bool(len(scored_levels(self.study)))
        sums = self.study.totals(_revision_sums, "Measuring revisions", quantiles)
        return self._sides(list(np.moveaxis(headline(sums)["sev"], -1, 0)))

    @cached_property
    def distance(self) -> Floats:
        studies = [self.study.on_validation(), self.study][: 1 + self.study.has_split]
        return self._sides([_mean_distances(study, self.membership.members) for study in studies])

    def _sides(self, figures: list[Floats]) -> Floats:
        return np.stack([*figures, np.full(self.study.kept.shape, np.nan)][:2])

    @cached_property
    def _frontier(self) -> Frontier:
        return self.open_frontier()

    @cached_property
    def _realistic(self) -> Choice:
        return self._frontier.choose(self.membership.members, band=False)

    @cached_property
    def accurate(self) -> Ints:
        return Fronts(self.loss[0], self.loss[0], 0).most_realistic(self.membership.members)

    @cached_property
    def _preferred(self) -> tuple[Ints, Mask]:
        """The pick, or -1 where the figure is undefined; and who is ahead but for its intervals."""
        members, preference = self.membership.members, PREFERENCES[self.prefer]
        contested = members.sum(0) > 1
        if self.prefer == "accuracy" or not contested.any():
            return self.accurate, np.zeros_like(members)
        pick, passed_over = self._realistic.pick, self._realistic.passed_over
        if self.prefer != "realism":
            fronts = Fronts(self.loss[0], getattr(self, preference.column)[0], 0)
            pick = fronts.most_realistic(members & ~self._realistic.calibration.rejected)
            passed_over = members & fronts.more_realistic_than(pick)
        undefined = contested & (pick < 0)
        needs = f"--prefer {self.prefer} needs {preference.needs}"
        if undefined[contested].all():
            raise InputError(
                f"{needs}, and the selection cells have none. Choose another --prefer."
            )
        if undefined.any():
            series = self.study.series_names(undefined)
            self.study.notes.append(f"{needs}, so the lowest loss is picked for series {series}.")
        return pick, passed_over

    @cached_property
    def pick(self) -> Ints:
        return np.where(self._preferred[0] < 0, self.accurate, self._preferred[0])

    def picks(self) -> pl.DataFrame:
        groups = np.flatnonzero(self.pick >= 0)
        names = {"model": model_names(self.study, self.pick[groups])}
        return pl.DataFrame(group_column(self.study, groups) | names)

    def table(self) -> pl.DataFrame:
        members, options = self.membership.members, self.study.options
        figures = {name: getattr(self, name) for name in ("loss", "realism", "sev", "distance")}
        preferred, passed_over = self._preferred
        reasons = ["the only tied model", PREFERENCES["accuracy"].reason]
        reason = np.where(members.sum(0) == 1, 0, np.where(preferred < 0, 1, 2))
        tested = figures[PREFERENCES[self.prefer].column][1]
        columns = {name: values[0] for name, values in figures.items()}
        columns |= {
            "pick": np.arange(len(members))[:, None] == self.pick,
            "reason": np.array([*reasons, PREFERENCES[self.prefer].reason])[reason],
            "passed_over": passed_over,
        }
        columns |= {f"test_{name}": values[1] for name, values in figures.items()}
        # A lone member is compared with all the models, or it could not fail.
        rivals = np.where(members.sum(0) > 1, members, self.membership.scored)
        still_tied = within_band(
            np.where(rivals, self.loss[1], np.nan), options.eps, options.absolute
        )
        confirmed = still_tied & ~(tested > at(tested, self.accurate))
        columns["test_tied"] = np.where(np.isnan(self.loss[1]), np.nan, still_tied)
        columns["confirmed"] = np.where(np.isnan(self.loss[1]), np.nan, confirmed)
        return model_table(self.study, columns, members, best_first=self.loss[0]).with_columns(
            pl.col("test_tied").fill_nan(None).cast(pl.Boolean),
            pl.when("pick").then(pl.col("confirmed").fill_nan(None).cast(pl.Boolean)),
            pl.when("pick").then(pl.col("reason")),
        )


def _revision_sums(panel: Panel) -> Callable[[Forecasts], Arrays]:
    """(model, series, side): one reading of the forecasts serves both sides."""
    meters = [Meter(replace(panel, measured_side=VALIDATION))]
    meters += [] if panel.side is None else [Meter(panel)]

    def measure(forecasts: Forecasts) -> Arrays:
        values = forecasts.point, quantiles_of(forecasts)
        sides = [meter.finish(meter.headline_sums(*values)) for meter in meters]
        return {name: np.stack([sums[name] for sums in sides], -1) for name in sides[0]}

    return measure


def _mean_distances(study: Study, members: Mask) -> Floats:
    """(model, group): the mean magnitude distance between a member's forecasts and the others'."""
    sizes, order = members.sum(0), member_order(members)
    sums = np.full(members.shape, np.nan)
    found = Disagreement(study, members, np.full(study.groups, np.nan), 0.0, ["magnitude"])
    column = DISTANCES.index("magnitude")
    for tally in found.tallies("forecast") if sizes.max() > 1 else ():
        pairs = pair_count(sizes)[tally.groups, None]
        row, pair = np.nonzero(np.arange(tally.totals.shape[1]) < pairs)
        means = ratio(tally.totals[row, pair, column], tally.n[row, column])
        sums[:, tally.groups] = 0.0
        for place in pair_members(pair):
            np.add.at(sums, (order[tally.groups[row], place], tally.groups[row]), means)
    return ratio(sums, sizes - 1)
