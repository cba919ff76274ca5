from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from revision_layouts import layout, targets, truths

from fmx.measures.revisions import Moves, Revisions, autocorrelation, flip_flop, lag_moments, total

values = st.one_of(st.integers(-3, 3).map(float), st.floats(-1e6, 1e6))


def one_revision(old, new, truth):
    previous, _ = layout((1, 2, 2))
    revisions = Revisions(np.ones((1, 2, 2), bool), previous, np.full((1, 2, 2), float(truth)))
    return Moves(np.array([[[0.0, old], [new, 0.0]]]), revisions)


def quantile_loss(a, b, level):
    return level * max(a - b, 0) + (1 - level) * max(b - a, 0)


@given(st.lists(st.tuples(values, values, values), min_size=8), st.floats(0.01, 0.99))
def test_excess_is_never_negative_and_equals_its_quantile_loss_form(triples, level):
    for old, new, y in triples:
        excess = one_revision(old, new, y).excess().sum()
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
    moves = one_revision(old, new, truth=10)
    assert moves.excess().sum() == excess
    assert (moves.excess() * moves.overshoots()).sum() == overshoot


@pytest.mark.parametrize(("old", "new", "change"), [(0, 0, 0), (0, 5, 1), (-1, 1, 1), (3, 1, 0.5)])
def test_relative_change(old, new, change):
    assert one_revision(old, new, 0).relative_change().sum() == change


@pytest.mark.parametrize("stride", [1, 2])
def test_sums_match_a_loop_and_never_bridge_a_dropped_cell(stride):
    rng, shape = np.random.default_rng(stride), (2, 12, 7)
    forecasts, cells = rng.normal(size=shape), rng.random(shape) > 0.15
    forecasts[~cells] = np.nan
    revisions = Revisions(cells, layout(shape, stride)[0], truths(rng, shape, stride))
    moves = Moves(forecasts, revisions)
    size, pairs = np.zeros((2, 7)), []
    for path in targets(shape, stride):
        changes = [forecasts[new] - forecasts[old] for old, new in pairwise(path)]
        for (series, _, horizon), change in zip(path[1:], changes):
            size[series, horizon] += np.nan_to_num(abs(change))
        pairs += [pair for pair in pairwise(changes) if not np.isnan(pair).any()]
    np.testing.assert_allclose(total(moves.size, by_horizon=True), size)
    assert revisions.follows.sum() == len(pairs)
    moments = lag_moments(moves.change(), revisions).sum(-1)
    assert autocorrelation(moments, len(pairs)) == pytest.approx(np.corrcoef(*zip(*pairs))[0, 1])


def test_constant_revisions_have_no_autocorrelation():
    shape = (1, 9, 4)
    revisions = Revisions(np.ones(shape, bool), layout(shape)[0], np.zeros(shape))
    moves = Moves(np.broadcast_to(0.1 * np.arange(9)[:, None], shape), revisions)
    moments = lag_moments(moves.change(), revisions)
    assert np.isnan(autocorrelation(moments, revisions.follows.sum())).all()


def test_flip_flop_ignores_padding_and_one_way_moves():
    paths = np.array([[1.0, 4, 2, 2], [1, 2, 5, 9], [0, 3, 0, 3]]).T
    assert flip_flop(paths, np.array([3, 4, 4])).tolist() == [2, 0, 3]
