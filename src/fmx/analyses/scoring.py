"""Models' losses over a study's cells."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from fmx.archive.panel import Forecasts, Panel
from fmx.archive.study import Arrays, Study
from fmx.arrays import Floats, Mask, masked_sum, ratio
from fmx.errors import InputError
from fmx.measures.loss_table import LOSSES, Loss
from fmx.measures.losses import interval_score, point_error
from fmx.wording import count, listing


@dataclass(frozen=True)
class Scoring:
    """One loss, made ready for a study. It can be sent to workers."""

    name: str
    levels: Floats
    """The quantile levels that it scores; none for a loss of point forecasts."""
    rolling: bool = False

    @property
    def loss(self) -> Loss:
        return LOSSES[self.name]

    @property
    def quantiles(self) -> bool:
        return bool(len(self.levels))

    def cells(self, panel: Panel) -> Mask:
        """The cells that can be scored, on either side of the split."""
        cells = (panel.with_quantiles if self.quantiles else panel.common) & panel.known
        if self.loss.needs_quantiles and panel.shared is not None:
            cells &= np.reshape(panel.shared.weights.any(0), (-1, 1, 1))
        return cells & ~np.isnan(self.divisor(panel))

    def divisor(self, panel: Panel) -> Floats:
        """(series, origin or 1, 1): what divides each cell's error."""
        if self.loss.scaled:
            return panel.loss_scale(self.loss.error == "squared", self.rolling)
        return np.ones((panel.shape[0], 1, 1))

    def errors(self, panel: Panel, forecasts: Forecasts) -> Floats:
        """(model, series, origin, horizon), in the data's units."""
        if not self.quantiles or panel.shared is None:
            return point_error(panel.truth, forecasts.point, self.loss.error == "squared")
        errors = interval_score(panel.truth, forecasts.quantiles, self.levels, panel.shared.weights)
        without = ~panel.shared.weights.any(0)
        errors[:, without] = point_error(panel.truth[without], forecasts.point[:, without], False)
        return errors

    def summer(
        self, panel: Panel, cells: Mask, by_horizon: bool = False
    ) -> Callable[[Floats], Floats]:
        """What turns errors into terms (model, series, [horizon,] 2) that add up over series."""
        axes = (-2,) if by_horizon else (-2, -1)
        divisor = self.divisor(panel)
        rolling = self.rolling
        number = cells.sum(axes)
        weight = masked_sum(np.abs(panel.truth), cells, axes) if self.loss.pooled else number > 0
        per_cell = number * (1.0 if rolling else divisor[:, 0] if by_horizon else divisor[:, 0, 0])

        def terms(errors: Floats) -> Floats:
            total = masked_sum(errors / divisor if rolling else errors, cells, axes)
            if not self.loss.pooled:
                total = np.where(number > 0, ratio(total, per_cell), 0.0)
            pair = np.broadcast_arrays(np.sqrt(total) if self.loss.root else total, weight)
            return np.stack([panel.widen(part) if by_horizon else part for part in pair], -1)

        return terms


FIXED_MASE = Scoring("mase", np.zeros(0))


def finished(terms: Floats) -> Floats:
    """Losses from terms that have been summed over series."""
    return ratio(terms[..., 0], terms[..., 1])


def choose_scoring(study: Study) -> Scoring:
    """The loss that was asked for, or the default, if this study can support it."""
    name = study.options.loss
    if name is None:
        intermittent = 2 * study.counts["zeros"] > study.counts["selection"]
        name = "rmsse" if intermittent else "mase"
        if intermittent:
            study.notes.append(
                "Over half the truths are 0, where absolute error rewards forecasting nothing,"
                " so the loss is RMSSE. --loss chooses another."
            )
    if LOSSES[name].scaled and not study.has_scale:
        raise InputError(
            f"{name.upper()} needs a scale, and no series has one: each is constant or too short"
            " before its first target. Pass --truth with more history, or use --loss mae."
        )
    levels = study.levels if LOSSES[name].error == "pinball" else np.zeros(0)
    if LOSSES[name].needs_quantiles and not len(levels):
        having = {m for block in study.archive.blocks for m in block.extra_model.tolist()}
        without = [
            n for m, n in enumerate(study.archive.models) if study.kept[m].any() and m not in having
        ]
        why = f"these have none: {listing(without)}" if without else "they share none"
        raise InputError(
            f"{name.upper()} needs quantile levels that all models share, and {why}."
            " Use --models or --loss mae."
        )
    if LOSSES[name].error == "pinball" and not len(levels) and study.archive.counts["quantiles"]:
        study.notes.append(
            "The models share no quantile level, so all are scored on point forecasts."
        )
    return Scoring(name, levels, LOSSES[name].scaled and study.options.scale == "rolling")


@dataclass
class Losses:
    """Each is (model, group), and NaN for a model that is not kept."""

    selection: Floats
    test: Floats
    mase: Floats
    """On the selection cells at the fixed scale, whatever the loss: the unit of thresholds."""


def measure_losses(study: Study, scoring: Scoring) -> Losses:
    totals = study.totals(partial(_loss_terms, scoring), "Scoring", scoring.quantiles)
    losses = {
        name: np.where(study.kept, finished(terms), np.nan)
        for name, terms in totals.items()
        if name != "unscaled"
    }
    if unscaled := int(totals["unscaled"][0].sum()):
        study.notes.append(
            f"Left out of the loss, with no rolling scale yet: {count(unscaled, 'cell')}."
        )
    if np.isnan(losses["selection"]).all():
        way = (
            "Pass --truth with more history, or use --loss mae."
            if scoring.loss.scaled
            else "Use --loss mae."
        )
        raise InputError(f"{scoring.name.upper()} is undefined on every selection cell. {way}")
    return Losses(
        losses["selection"], losses.get("test", np.full(study.kept.shape, np.nan)), losses["mase"]
    )


def fixed_mase(panel: Panel, by_horizon: bool = False) -> Callable[[Floats], Floats]:
    """What turns absolute errors into terms of the selection MASE at the fixed scale."""
    return FIXED_MASE.summer(panel, FIXED_MASE.cells(panel) & panel.selecting, by_horizon)


def _loss_terms(scoring: Scoring, panel: Panel) -> Callable[[Forecasts], Arrays]:
    cells = scoring.cells(panel)
    sides = {"selection": scoring.summer(panel, cells & panel.selecting)}
    if panel.side is not None:
        sides["test"] = scoring.summer(panel, cells & panel.measuring)
    rolling = scoring.rolling
    unscaled = (panel.common & panel.known & ~cells).sum((1, 2)) * (
        rolling & ~np.isnan(panel.scale)
    )
    mase = None if scoring.name == "mase" and not rolling else fixed_mase(panel)

    def measure(forecasts: Forecasts) -> Arrays:
        errors = scoring.errors(panel, forecasts)
        terms = {name: summer(errors) for name, summer in sides.items()}
        if mase and scoring.loss.error != "absolute":
            errors = point_error(panel.truth, forecasts.point, False)
        terms["mase"] = mase(errors) if mase else terms["selection"]
        return terms | {"unscaled": np.broadcast_to(unscaled, errors.shape[:2])}

    return measure
