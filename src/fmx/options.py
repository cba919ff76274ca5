"""The options that mean the same in every analysis."""

import math
from dataclasses import dataclass

from fmx.errors import InputError
from fmx.measures.loss_table import LOSSES
from fmx.wording import one_of


def number(value: float | str) -> float:
    """Read `0.05` or `5%`. Anything else is NaN."""
    text = str(value).strip()
    try:
        return float(text.removesuffix("%")) / (100 if text.endswith("%") else 1)
    except ValueError:
        return math.nan


def share(name: str, value: float | str, most: float = math.inf) -> float:
    """Read `0.05` or `5%`, which must lie from 0 to `most`."""
    read = number(value)
    if not (0 <= read <= most and math.isfinite(read)):
        allowed = "of 0 or more" if most == math.inf else f"from 0 to {most:g}"
        raise InputError(f"--{name} is {value}. Give a number {allowed}, such as 0.05 or 5%.")
    return read


def whole_number(name: str, value: int, least: int) -> int:
    if not hasattr(value, "__index__") or not least <= value < 1 << 32:
        raise InputError(f"--{name} is {value}. Give a whole number of {least} or more.")
    return int(value)


@dataclass
class Options:
    eps: float = 0.05
    absolute: bool = False
    loss: str | None = None
    """None is `mase`, or `rmsse` where over half the truths are 0."""
    rule: str = "band"
    level: float = 0.1
    """The confidence set's significance level."""
    season: int = 1
    scale: str = "fixed"
    holdout: float | None = None
    min_coverage: float = 0.9
    per_series: bool = False
    transform: str | None = None
    seed: int = 0

    def __post_init__(self) -> None:
        self.eps = share("eps", self.eps)
        self.level = share("level", self.level, 1)
        self.min_coverage = share("min-coverage", self.min_coverage, 1)
        one_of("--scale", self.scale, ["fixed", "rolling"])
        one_of("--rule", self.rule, ["band", "mcs"])
        if self.loss is not None:
            self.loss = one_of("--loss", self.loss.lower(), LOSSES)
        if self.transform is not None:
            one_of("--transform", self.transform, ["log", "log1p"])
        if self.holdout is not None:
            self.holdout = share("holdout", self.holdout, 1)
            if self.holdout in (0, 1):
                raise InputError("--holdout would leave one side empty. Give a share such as 0.3.")
        for name, least in (("season", 1), ("seed", 0)):
            setattr(self, name, whole_number(name, getattr(self, name), least))
