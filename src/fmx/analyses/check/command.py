"""`check`: judge an archive by rules, so that a build can fail when model selection is unsound."""

import os
from typing import Any

import numpy as np
import polars as pl

from fmx.analyses.check.figures import FIGURES, WITHOUT_TRUTHS, Evidence, Figure
from fmx.analyses.check.rules import MEMBER, Baseline, Limits, read_baseline, read_limits
from fmx.analyses.common import group_column, make_result, model_names, open_study
from fmx.analyses.frontier.overall import checked_measure
from fmx.analyses.multiplicity.command import Criteria
from fmx.analyses.rashomon.membership import Membership, find_members, set_facts, within_band
from fmx.analyses.scoring import FIXED_MASE, Losses
from fmx.archive.study import Study
from fmx.arrays import Floats, Mask
from fmx.errors import InputError
from fmx.options import share
from fmx.result import Result
from fmx.wording import listing, one_of

_ROUNDING = 1e-9


def check(
    archive: Any,
    *,
    model: str | None = None,
    max: Limits = None,
    min: Limits = None,
    baseline: str | os.PathLike[str] | None = None,
    tolerance: float | str = 0.0,
    tau: float | str = 0.5,
    tau_shape: float | str = 0.5,
    realism: str = "w1",
    pool: str | None = None,
    **options: Any,
) -> Result:
    """Check that `model` is tied with the best, and that figures keep to limits and to a baseline.

    Table: `checks`, with a `passed` column. What cannot be judged raises InputError.
    """
    limits = read_limits("max", max, FIGURES) + read_limits("min", min, FIGURES)
    earlier = None if baseline is None else read_baseline(baseline, FIGURES)
    if model is None and earlier:  # Or the best model's figures could hide this one's regression.
        model = earlier.settings.get("model")
    if model is None and not limits and earlier is None:
        raise InputError(
            "There is nothing to check. Give --model, --max, --min or --baseline, or put rules"
            " under [check] in fmx.toml."
        )
    checked_measure(realism, pool)
    criteria = Criteria.of(tau, tau_shape)
    settings: dict[str, Any] = {
        "model": model,
        "tolerance": share("tolerance", tolerance),
        "tau": criteria.tau,
        "tau_shape": criteria.tau_shape,
        "realism": realism.lower(),
        "pool": pool,
    }
    study = open_study(archive, options)
    models = study.archive.models
    named = None if model is None else models.index(one_of("model", model, models))
    wanted = {limit.name for limit in limits} | set(earlier.figures["name"] if earlier else ())
    membership = find_members(study) if study.has_truths else _unranked(study, model, wanted)
    settings |= {"loss": membership.scoring.name, "split": study.has_split}
    rows: list[pl.DataFrame] = []
    result = make_result(
        "check",
        study,
        {"checks": lambda: pl.concat(rows)},
        settings=settings,
        facts=lambda: set_facts(study, membership if study.has_truths else None),
        saved=earlier and earlier.path,
    )

    judge = _Judge(Evidence(study, membership, named, settings, wanted))
    if earlier:
        earlier.require_settings(result.settings)
    if named is not None:
        rows.append(judge.membership())
    for limit in limits:
        rows.append(judge.figure(limit.name, limit.bound, np.full(study.groups, limit.value)))
    if earlier:
        rows += judge.against(earlier, settings["tolerance"])
    elif settings["tolerance"]:
        study.notes.append("--tolerance has no effect without --baseline.")
    return result


def _unranked(study: Study, model: str | None, wanted: set[str]) -> Membership:
    """A live feed's models, all level, if the rules can be judged without truths."""
    if needy := ["--model"] * (model is not None) + sorted(wanted - set(WITHOUT_TRUTHS)):
        where = " in the validation cells" * bool(study.counts["scored"])
        raise InputError(
            f"{needy[0]} needs truths, and no forecast{where} has one. Add a truth column or pass"
            f" --truth. Without them, check can limit {listing(WITHOUT_TRUTHS)}, for all models or"
            " for those in --models."
        )
    study.notes.append("With no truths, each limit holds for all models, and the worst is shown.")
    level = np.where(study.kept, 0.0, np.nan)
    return Membership(FIXED_MASE, Losses(level, level, level), study.kept)


class _Judge:
    """Makes each rule's rows, one for each group."""

    def __init__(self, evidence: Evidence) -> None:
        self.evidence, self.study = evidence, evidence.study
        self.judged: Mask = evidence.membership.scored.sum(0) > 0
        self.left_out: Mask = ~self.study.kept[evidence.model, np.arange(self.study.groups)]

    def membership(self) -> pl.DataFrame:
        found, options = self.evidence, self.study.options
        self._require_rivals("--model", ~self.left_out)
        figure, bound, limit = FIGURES["p_value"], "min", options.level
        value = figure.value(found)
        if options.rule == "band":
            figure, bound, limit = FIGURES["excess"], "max", options.eps
            value = found.own(found.membership.entry(options.absolute))
        passed = found.own(found.membership.members) == 1
        self._require_power(passed)
        rows = self._rows(MEMBER, figure, bound, value, np.full(len(value), limit), passed)
        return rows.with_columns(loss=FIGURES["loss"].value(found)[self.judged])

    def figure(self, name: str, bound: str, limit: Floats) -> pl.DataFrame:
        """A group whose limit is NaN gets no row."""
        figure = FIGURES[name]
        expected = self.judged & ~np.isnan(limit) & ~(self.left_out & figure.own)
        if figure.compares:
            self._require_rivals(name, expected)
        if not self.study.has_truths:
            self.evidence.judge_worst(name, bound)
        value = figure.value(self.evidence)
        if (missing := expected & ~np.isfinite(value)).any():
            raise InputError(
                f"{name} is null{self._where(missing)}, so it cannot be judged. It needs"
                f" {figure.needs}. Provide that, or drop the rule."
            )
        margin = limit - value if bound == "max" else value - limit
        return self._rows(name, figure, bound, value, limit, margin >= -_ROUNDING * np.abs(limit))

    def against(self, baseline: Baseline, tolerance: float) -> list[pl.DataFrame]:
        study, earlier = self.study, baseline.figures
        groups = np.flatnonzero(self.judged)
        now = {"series": pl.Series([None], dtype=pl.String)} | group_column(study, groups)
        shared = earlier.join(
            pl.DataFrame(now | {"group": groups}),
            on="series",
            nulls_equal=True,
            maintain_order="left",
        )
        self._note_unmatched(baseline, shared, now["series"])
        frames = []
        for (name, bound), rule in shared.group_by("name", "bound", maintain_order=True):
            old = np.full(study.groups, np.nan)
            old[rule["group"].to_numpy()] = rule["value"]
            limit = old + (1 if bound == "max" else -1) * tolerance * np.abs(old)
            rows = self.figure(name, bound, limit)
            frames.append(rows.with_columns(baseline=old[~np.isnan(old)]))
        return frames

    def _note_unmatched(self, baseline: Baseline, shared: pl.DataFrame, series: pl.Series) -> None:
        if shared.is_empty():
            raise InputError(
                f"The baseline {baseline.path} has none of this archive's series, so nothing can be"
                " compared. Make a new baseline."
            )
        notes, matched = self.study.notes, set(shared["series"])
        unmatched = (set(series) | set(baseline.figures["series"])) - matched - {None}
        if unmatched:
            notes.append(
                f"Not compared, being in only one run: series {listing(sorted(unmatched))}."
            )
        if new := self.evidence.wanted - set(shared["name"]):
            notes.append(f"Not in the baseline, so held to a limit only: {listing(sorted(new))}.")
        was, model = baseline.settings.get("model"), self.evidence.settings["model"]
        if was != model:
            notes.append(f"{model} is compared with the baseline's {was or 'best model'}.")

    def _require_rivals(self, rule: str, groups: Mask) -> None:
        if (alone := groups & (self.evidence.membership.scored.sum(0) == 1)).any():
            raise InputError(
                f"{rule} compares models, and only one is scored{self._where(alone)}. Add the"
                " candidates to the archive, or check --models and --min-coverage."
            )

    def _require_power(self, passed: Mask) -> None:
        """A confidence set that could hardly have ruled the model out does not vouch for it."""
        found, options = self.evidence, self.study.options
        if found.membership.few_batches is None or "excess" in found.wanted:
            return
        near = within_band(found.membership.losses.selection, options.eps, options.absolute)
        if (unproven := passed & found.membership.few_batches & (found.own(near) != 1)).any():
            raise InputError(
                f"{found.settings['model']} is not within --eps of the best{self._where(unproven)},"
                " and there are too few origins for the confidence set to rule out even a poor"
                " model. Use --rule band, add a limit such as --max excess=10%, or add origins."
            )

    def _where(self, groups: Mask) -> str:
        per_series = self.study.options.per_series
        return f" in series {self.study.series_names(groups)}" if per_series else ""

    def _rows(
        self, name: str, figure: Figure, bound: str, value: Floats, limit: Floats, passed: Mask
    ) -> pl.DataFrame:
        study, found = self.study, self.evidence
        left_out = self.left_out & figure.own
        passed = passed & ~left_out
        groups = np.flatnonzero(self.judged & ~np.isnan(limit))
        columns = {
            "name": name,
            "value": value[groups],
            "limit": limit[groups],
            "passed": passed[groups],
            "bound": bound,
            "baseline": np.nan,
            "model": model_names(study, np.where(figure.own, found.model[groups], -1)),
            "loss": np.nan,
            "left_out": left_out[groups],
        }
        culprits = [
            pl.DataFrame(
                {
                    "group": groups[:0],
                    "blame_series": study.archive.series.head(0),
                    "blame_origin": study.archive.times(groups[:0]),
                    "blame_horizon": groups[:0],
                }
            )
        ]
        causes = (
            (figure, 1 if bound == "max" else -1, ~passed & ~left_out),
            (FIGURES["coverage"], -1, left_out),
        )
        for cause, sign, failed in causes:
            if failed[groups].any():
                blamed = cause.blame(found, sign)
                culprits.append(blamed.filter(failed[blamed["group"].to_numpy()]))
        rows = pl.DataFrame(group_column(study, groups) | columns | {"group": groups})
        every = pl.concat(culprits, how="diagonal")
        return rows.join(every, on="group", how="left", maintain_order="left").drop("group")
