"""The losses by name. `--help` lists them, so this imports no numpy."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class Loss:
    """A series' loss is the mean of its cells' errors; series then count equally."""

    error: Literal["absolute", "squared", "pinball"]
    scaled: bool = False
    """Each error is divided by the series' naive error of the same kind."""
    root: bool = False
    """The square root is taken of each series' mean."""
    pooled: bool = False
    """Errors are summed over all series and divided by the sum of |truth|."""
    needs_quantiles: bool = False
    """Where the models share no level it is undefined, and does not fall back on their points."""


LOSSES = {
    "mase": Loss("absolute", scaled=True),
    "mae": Loss("absolute"),
    "mse": Loss("squared"),
    "rmse": Loss("squared", root=True),
    "rmsse": Loss("squared", scaled=True, root=True),
    "wis": Loss("pinball", needs_quantiles=True),
    "scrps": Loss("pinball", pooled=True),
}
