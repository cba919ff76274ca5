"""Where the truths make sEV and sCRPS say less than they seem to."""

import numpy as np

from fmx.archive.panel import Panel
from fmx.archive.study import Study
from fmx.arrays import Floats, masked_sum


def note_caveats(study: Study) -> None:
    if not study.has_truths:
        return
    if 2 * study.counts["zeros"] > study.counts["selection"] and not len(study.levels):
        study.notes.append(
            "Over half the truths are 0, where sCRPS on point forecasts rewards forecasting"
            " nothing. Judge accuracy by fmx rashomon."
        )
    if study.options.per_series or study.in_use.sum() < 2:
        return
    sizes = np.concatenate(list(study.map(_summed_truths, "Weighing series")))
    most = 0.75 if study.in_use.sum() == 2 else 0.5  # One of two always holds half.
    if sizes.max() > most * sizes.sum():
        study.notes.append(
            f"Series {study.archive.series[int(sizes.argmax())]} holds"
            f" {sizes.max() / sizes.sum():.0%} of the summed truths, and sEV and sCRPS weigh series"
            " by size. --per-series shows each alone."
        )


def _summed_truths(panel: Panel) -> Floats:
    return masked_sum(np.abs(panel.truth), panel.common & panel.measuring & panel.known, (1, 2))
