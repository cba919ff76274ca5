from itertools import pairwise, product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from revision_layouts import layout, targets, truths

from fmx.measures.revisions import (
    FIGURES,
    MOMENTS,
    Revisions,
    autocorrelation,
    flip_flop,
    sum_revisions,
)

values = st.one_of(st.integers(-3, 3).map(float), st.floats(-1e6, 1e6))


def one_revision(old, new, truth):
    previous, _ = layout((1, 2, 2))
    revisions = Revisions(np.ones((1, 2, 2), bool), previous, np.full((1, 2, 2), float(truth)))
    return sum_revisions(np.array([[[0.0, old], [new, 0.0]]]), revisions)


def lag_autocorrelation(forecasts, revisions):
    sums = sum_revisions(forecasts, revisions, lagged=True)
    moments = np.array([sums[name].sum() for name in MOMENTS])
    return autocorrelation(moments, revisions.follows.sum())


def quantile_loss(a, b, level):
    return level * max(a - b, 0) + (1 - level) * max(b - a, 0)


@given(st.lists(st.tuples(values, values, values), min_size=8), st.floats(0.01, 0.99))
def test_excess_is_never_negative_and_equals_its_quantile_loss_form(triples, level):
    for old, new, y in triples:
        excess = one_revision(old, new, y)["excess"].item()
        expected = (
            quantile_loss(new, old, level)
            - quantile_loss(y, old, level)
            + quantile_loss(y, new, level)
        )
        assert excess >= 0
        assert excess == pytest.approx(expected, abs=1e-8)


@pytest.mark.parametrize(
    ("old", "new", "excess", "overshoot"),
    [(12, 14, 2, 0), (12, 11, 0, 0), (12, 7, 3, 3), (12, 10, 0, 0), (10, 13, 3, 0), (8, 8, 0, 0)],
)
def test_excess_splits_into_worsening_and_overshoot(old, new, excess, overshoot):
    sums = one_revision(old, new, truth=10)
    assert (sums["excess"], sums["overshoot"]) == (excess, overshoot)


@pytest.mark.parametrize(("old", "new", "change"), [(0, 0, 0), (0, 5, 1), (-1, 1, 1), (3, 1, 0.5)])
def test_relative_change(old, new, change):
    assert one_revision(old, new, 0)["change"] == change


@pytest.mark.parametrize("stride", [1, 2])
def test_sums_match_a_loop_and_never_bridge_a_dropped_cell(stride):
    rng, shape = np.random.default_rng(stride), (2, 12, 7)
    forecasts, cells = rng.normal(size=shape), rng.random(shape) > 0.15
    forecasts[~cells] = np.nan
    revisions = Revisions(cells, layout(shape, stride)[0], truths(rng, shape, stride))
    size, pairs = np.zeros((2, 7)), []
    for path in targets(shape, stride):
        changes = [forecasts[new] - forecasts[old] for old, new in pairwise(path)]
        for (series, _, horizon), change in zip(path[1:], changes):
            size[series, horizon] += np.nan_to_num(abs(change))
        pairs += [pair for pair in pairwise(changes) if not np.isnan(pair).any()]
    np.testing.assert_allclose(sum_revisions(forecasts, revisions, "o")["size"], size)
    assert revisions.follows.sum() == len(pairs)
    expected = np.corrcoef(*zip(*pairs))[0, 1]
    assert lag_autocorrelation(forecasts, revisions) == pytest.approx(expected)


@given(st.tuples(*[st.integers(1, n) for n in (3, 5, 19)]), st.integers(0, 99))
def test_every_figure_matches_a_loop_over_any_axes(shape, seed):
    rng = np.random.default_rng(seed)
    forecasts, cells = rng.integers(-3, 4, (2, *shape)) / 2, rng.random(shape) > 0.2
    truth = np.where(rng.random(shape) > 0.2, truths(rng, shape), np.nan)
    forecasts[:, ~cells], levels = np.nan, np.array([[0.2], [0.7]])
    expected = {name: np.zeros(forecasts.shape) for name in FIGURES}
    for path in targets(shape):
        for (before, cell), row in product(zip([None, *path], path), range(2)):
            new, y, at = forecasts[row][cell], truth[cell], (row, *cell)
            if cells[cell] and not np.isnan(y):
                expected["loss"][at] = 2 * quantile_loss(y, new, levels[row, 0])
            if before is None or not (cells[cell] and cells[before]):
                continue
            old = forecasts[row][before]
            expected["size"][at], expected["squared"][at] = abs(new - old), (new - old) ** 2
            expected["change"][at] = abs(new - old) / (abs(new) + abs(old) or 1)
            if not np.isnan(y):
                excess = expected["excess"][at] = max(0, new - max(old, y), min(old, y) - new)
                expected["overshoot"][at] = excess * (min(old, new) < y < max(old, new))
    revisions = Revisions(cells, layout(shape)[0], truth)
    for axes in ("", "h", "o", "oh", "so", "soh"):
        summed = tuple(1 + "soh".index(axis) for axis in axes)
        for name, sums in sum_revisions(forecasts, revisions, axes, levels).items():
            whole = expected[name].sum(summed)
            np.testing.assert_allclose(sums, whole[:, None] if "s" in axes else whole, atol=1e-12)


def test_constant_revisions_have_no_autocorrelation():
    shape = (1, 9, 4)
    revisions = Revisions(np.ones(shape, bool), layout(shape)[0], np.zeros(shape))
    forecasts = np.broadcast_to(0.1 * np.arange(9)[:, None], shape)
    assert np.isnan(lag_autocorrelation(forecasts, revisions))


def test_flip_flop_ignores_padding_and_one_way_moves():
    paths = np.array([[1.0, 4, 2, 2], [1, 2, 5, 9], [0, 3, 0, 3]]).T
    assert flip_flop(paths, np.array([3, 4, 4])).tolist() == [2, 0, 3]
