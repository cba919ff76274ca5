import itertools
import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.lib.stride_tricks import sliding_window_view

from fmx.measures import confidence
from fmx.measures.confidence import batch_count, batch_losses, confidence_p_values, sign_flips

seeds = st.integers(0, 10_000)


def p_values(losses, overlap=1, seed=0):
    count = batch_count(losses.shape[1], overlap)
    return confidence_p_values(batch_losses(losses, count), sign_flips(count, seed))


def naive_elimination(batches, flips):
    alive, result, running = list(range(len(batches))), np.ones(len(batches)), 0.0
    while len(alive) > 1:
        observed, worst, drawn = -1.0, None, np.zeros(len(flips))
        for a, b in itertools.permutations(alive, 2):
            d = batches[a] - batches[b]
            norm = np.sqrt((d**2).sum()) or 1.0
            drawn = np.maximum(drawn, np.abs((flips * d).sum(axis=1)) / norm)
            if d.sum() / norm > observed:
                observed, worst = d.sum() / norm, a
        running = max(running, (1 + (drawn >= observed - 1e-9).sum()) / (1 + len(flips)))
        result[worst] = running
        alive.remove(worst)
    return result


def uneven_losses(seed, models, origins):
    rng = np.random.default_rng(seed)
    return rng.gamma(2, size=(models, origins)) * rng.uniform(0.5, 2, (models, 1))


@given(seeds, st.integers(1, 10), st.integers(5, 25))
def test_agrees_with_naive_elimination_on_the_same_draws(seed, models, count):
    batches, flips = uneven_losses(seed, models, count), sign_flips(count, seed, 300)
    assert np.array_equal(confidence_p_values(batches, flips), naive_elimination(batches, flips))


@given(seeds, st.integers(1, 6))
def test_groups_tested_together_agree_with_naive_elimination_of_each(seed, models):
    groups = uneven_losses(seed, 4 * models, 8).reshape(4, models, 8)
    flips = sign_flips(8, seed, 300)
    expected = [naive_elimination(batches, flips) for batches in groups]
    assert np.array_equal(confidence_p_values(groups, flips), expected)


@given(seeds)
def test_order_units_and_copies_change_no_p_value(seed):
    losses = uneven_losses(seed, 7, 60)
    expected = p_values(losses)
    chosen = np.random.default_rng(seed).permutation([*range(7), 0, 3, 3])
    assert np.array_equal(p_values(losses[chosen]), expected[chosen])
    assert np.array_equal(p_values(losses * 1e-7), expected)
    assert expected[losses.mean(axis=1).argmin()] == 1


@pytest.mark.parametrize("order", list(itertools.permutations(range(4))))
def test_exact_ties_stay_and_a_constant_gap_goes(order):
    a, b = np.tile([1.0, 2.0], 20), np.tile([2.0, 1.0], 20)
    found = p_values(np.array([a, b, a, a + 5])[list(order)])[np.argsort(order)]
    assert found[:3].tolist() == [1, 1, 1]
    assert found[3] < 0.01


def test_rounding_does_not_tell_models_apart():
    losses = uneven_losses(0, 1, 200)[0]
    assert p_values(np.array([losses, np.nextafter(losses, np.inf)])).tolist() == [1, 1]
    assert p_values(np.zeros((3, 20))).tolist() == [1, 1, 1]


@given(st.integers(10, 5000), st.integers(1, 50), st.sampled_from([0.01, 0.05, 0.1]))
def test_batches_span_twice_the_overlap_and_use_every_origin(origins, overlap, level):
    count = batch_count(origins, overlap)
    enough = origins >= confidence.origins_needed(overlap, level)
    assert (count >= confidence.fewest_batches(level)) == enough
    if enough:
        lengths = batch_losses(np.ones((1, origins)), count)
        assert lengths.min() >= 2 * overlap
        assert lengths.sum() == origins


@pytest.mark.parametrize(
    ("origins", "horizon", "power"), [(10, 1, 0.15), (100, 4, 0.95), (1000, 12, 0.99)]
)
def test_keeps_equal_models_and_drops_a_worse_one_when_windows_overlap(origins, horizon, power):
    rng = np.random.default_rng(origins)
    kept = []
    for run in range(300):
        shocks = rng.normal(size=origins + horizon - 1)
        shocks = shocks + 0.5 * rng.normal(size=(6, len(shocks)))
        losses = np.abs(sliding_window_view(shocks, horizon, axis=1).cumsum(axis=2)).mean(axis=2)
        losses[5] *= 2
        kept.append(p_values(losses, horizon, run) >= confidence.LEVEL)
    kept = np.array(kept)
    assert kept[:, :5].all(axis=1).mean() >= 0.85
    assert (~kept[:, 5]).mean() >= power


def test_500_models_need_little_memory():
    losses = uneven_losses(0, 500, 1000)
    tracemalloc.start()
    found = p_values(losses, overlap=12)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 50e6
    assert 1 <= (found >= confidence.LEVEL).sum() < 250
