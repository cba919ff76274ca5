"""The figures that `check` can put limits on. Each is measured only if a rule names it."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np
import polars as pl

from fmx.analyses.check import blame
from fmx.analyses.frontier.overall import Choice, Frontier
from fmx.analyses.multiplicity.command import Criteria, multiplicity_result
from fmx.analyses.rashomon.membership import Membership
from fmx.analyses.scoring import Scoring
from fmx.analyses.volatility.command import measure_volatility
from fmx.analyses.volatility.sums import require_revisions
from fmx.archive.study import Arrays, Study
from fmx.arrays import Floats, Ints, Mask
from fmx.errors import InputError
from fmx.measures.distance_names import DECISIONS, DISTANCES, TRAJECTORIES
from fmx.measures.fronts import at, trade
from fmx.result import Result

STATISTICS = ("range", "diameter", "ambiguity", "discrepancy")
REVISIONS = {
    "sev": "revised targets with truths that are not all 0",
    "sfpc": "windows that overlap",
    "scrps": "measuring cells with truths that are not all 0",
    "masc": "revisions in a series with a scale",
    "rmssc": "revisions in a series with a scale",
    "flip_flop": "targets with three forecasts or more",
    "revision_autocorr": "targets with three forecasts or more, whose revisions vary",
}
"""Each figure, and what it needs."""
WITHOUT_TRUTHS = ("sfpc", "masc", "rmssc", "flip_flop", "revision_autocorr")


@dataclass
class Evidence:
    """The analyses behind the figures. They share one study, and each runs at most once."""

    study: Study
    membership: Membership
    named: int | None
    """The index of --model."""
    settings: dict[str, Any]
    wanted: set[str]

    @cached_property
    def best(self) -> Ints:
        return self.lowest_loss(self.membership.scored)

    @cached_property
    def model(self) -> Ints:
        """(group,): whose own figures are judged."""
        return self.best if self.named is None else np.full(self.study.groups, self.named)

    def judge_worst(self, name: str, bound: str) -> None:
        """Without truths no model is the best, so the one nearest to failing answers for all."""
        values = self.volatility[name] * (1 if bound == "max" else -1)
        self.model = np.where(self.study.kept, np.nan_to_num(values, nan=-1e300), -np.inf).argmax(0)

    def lowest_loss(self, among: Mask, sign: int = 1) -> Ints:
        losses = np.where(among, sign * self.membership.losses.selection, np.inf)
        return np.where(among.any(0), losses.argmin(0), -1)

    def own(self, values: Floats | Mask) -> Floats:
        return at(np.where(self.membership.scored, values, np.nan), self.model)

    @cached_property
    def volatility(self) -> Arrays:
        require_revisions(self.study)
        return measure_volatility(self.study)

    @cached_property
    def frontier(self) -> Frontier:
        return Frontier(self.study, self.settings["realism"], self.settings["pool"])

    @cached_property
    def choice(self) -> Choice:
        if self.study.options.absolute:
            raise InputError(
                "realism_gain reads --eps as a share of the best MSE. Leave out --absolute."
            )
        return self.frontier.choose()

    @property
    def replaced(self) -> Ints:
        """The model that the frontier's pick would take the place of."""
        return self.choice.fronts.accurate if self.named is None else self.model

    @cached_property
    def multiplicity(self) -> Result:
        parts = {part for name in self.wanted for part in name.split(".")[:-1]}
        criteria = Criteria.of(
            self.settings["tau"],
            self.settings["tau_shape"],
            distance=sorted(parts & set(DISTANCES)) or "magnitude",
            trajectory=sorted(parts & set(TRAJECTORIES)) or "forecast",
        )
        return multiplicity_result(self.study, self.membership, criteria)

    def by_group(self, table: str, column: str, **keys: str) -> Floats:
        rows = self.multiplicity.scan(table).filter(**keys).collect()
        values = np.full(self.study.groups, np.nan)
        groups: Any = slice(0, rows.height)
        if self.study.options.per_series and rows.height:
            names = self.study.archive.series  # Sorted by their parts, not as whole texts.
            groups = rows["series"].replace_strict(names, range(len(names))).to_numpy()
        values[groups] = rows[column].to_numpy()
        return values

    def blame_loss(
        self, sign: int, model: Ints, rival: Ints | None = None, on_test: bool = False
    ) -> pl.DataFrame:
        scoring = self.membership.scoring
        share = partial(blame.loss_share, scoring, on_test)
        return blame.blame_window(self.study, share, sign, model, rival, scoring.quantiles)


@dataclass(frozen=True)
class Figure:
    value: Callable[[Evidence], Floats]
    """(group,), NaN where it does not exist."""
    blame: Callable[[Evidence, int], pl.DataFrame]
    """Given 1 where the value is too high and -1 where too low: a row for each `group`."""
    own: bool = True
    """It belongs to one model, not to the set."""
    compares: bool = False
    """It means nothing unless there are two models."""
    needs: str = "truths in cells that all models share"


def _blame_excess(found: Evidence, sign: int) -> pl.DataFrame:
    return found.blame_loss(sign, found.model, found.best)


def _blame_members(found: Evidence, sign: int) -> pl.DataFrame:
    """Where the last model in gains most on the best, or the first one out loses most."""
    members, scored = found.membership.members, found.membership.scored
    edge = found.lowest_loss(members, -1) if sign > 0 else found.lowest_loss(scored & ~members)
    return found.blame_loss(-sign, edge, found.best)


def _rank(found: Evidence) -> Floats:
    losses = found.membership.losses.selection
    return found.own(1.0 + (losses < at(losses, found.model)).sum(0))


def _p_value(found: Evidence) -> Floats:
    p_values = found.membership.p_values
    return np.full(found.study.groups, np.nan) if p_values is None else found.own(p_values)


def _revision_figure(name: str) -> Figure:
    def culprit(found: Evidence, sign: int) -> pl.DataFrame:
        levels = found.study.levels
        share: blame.Share = partial(blame.revision_share, name)
        if name == "scrps":
            share = partial(blame.loss_share, Scoring(name, levels), True)
        return blame.blame_window(found.study, share, sign, found.model, None, bool(len(levels)))

    return Figure(
        lambda found: found.own(found.volatility[name]),
        culprit,
        needs=REVISIONS[name],
    )


def _realism_gain(found: Evidence) -> Floats:
    fronts = found.choice.fronts
    return trade(fronts.mse, fronts.realism, found.replaced, found.choice.pick)[1]


def _set_figure(table: str, column: str, kind: str, measure: str, /, **keys: str) -> Figure:
    needs = {"revision": "windows that overlap", "error": "windows with all of their truths"}
    return Figure(
        lambda found: found.by_group(table, column, **keys),
        lambda found, sign: blame.blame_trajectory(
            found.study, found.membership.members, kind, measure, sign
        ),
        own=False,
        compares=True,
        needs=needs.get(kind, "whole windows of two steps or more, in a series with a scale"),
    )


FIGURES = {
    "members": Figure(
        lambda found: found.membership.members.sum(0) * 1.0,
        _blame_members,
        own=False,
        compares=True,
    ),
    "excess": Figure(
        lambda found: found.own(found.membership.excess),
        _blame_excess,
        compares=True,
        needs="a best loss above 0",
    ),
    "rank": Figure(_rank, _blame_excess, compares=True),
    "p_value": Figure(
        _p_value, lambda found, sign: _blame_excess(found, -sign), compares=True, needs="--rule mcs"
    ),
    "loss": Figure(
        lambda found: found.own(found.membership.losses.selection),
        lambda found, sign: found.blame_loss(sign, found.model),
    ),
    "test_loss": Figure(
        lambda found: found.own(found.membership.losses.test),
        lambda found, sign: found.blame_loss(sign, found.model, on_test=True),
        needs="test cells with truths, from a split column or --holdout",
    ),
    "coverage": Figure(
        lambda found: at(found.study.coverage, found.model),
        lambda found, sign: blame.blame_window(
            found.study, blame.coverage_share, sign, found.model, None, False
        ),
    ),
    "realism": Figure(
        lambda found: found.own(found.frontier.overall[0, 1]),
        lambda found, sign: blame.blame_front(found.frontier, sign, found.model, None),
        needs="truths in a series with a scale",
    ),
    "realism_gain": Figure(
        _realism_gain,
        lambda found, sign: blame.blame_front(
            found.frontier, sign, found.replaced, found.choice.pick
        ),
        compares=True,
        needs="truths in a series with a scale",
    ),
    **{name: _revision_figure(name) for name in REVISIONS},
    **{
        name: _set_figure("decisions", "mean", "forecast", name, measure=name) for name in DECISIONS
    },
    **{
        f"pointwise.{name}": _set_figure(
            "statistics", name, "forecast", "magnitude", level="pointwise"
        )
        for name in STATISTICS
    },
    **{
        f"{kind}.{distance}.{name}": _set_figure(
            "statistics", name, kind, distance, trajectory=kind, distance=distance
        )
        for kind in TRAJECTORIES
        for distance in DISTANCES
        for name in STATISTICS
    },
}
