from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from revision_layouts import layout, targets, truths

from fmx.measures import tuning
from fmx.measures.revisions import Revisions, sum_revisions
from fmx.measures.smoothing import METHODS, smooth

SHAPE = (2, 9, 5)
CHAINS = layout(SHAPE)[1]
seeds, alphas = st.integers(0, 10_000), st.floats(0.01, 1)
every_method = pytest.mark.parametrize("method", METHODS)


def forecasts_with_gaps(seed, share=0.2):
    rng = np.random.default_rng(seed)
    return np.where(rng.random((2, *SHAPE)) < share, np.nan, rng.normal(size=(2, *SHAPE)))


def smooth_by_loop(forecasts, method, alpha, window, stride):
    result = np.full(SHAPE, np.nan)
    for path in targets(SHAPE, stride):
        seen, blend = [], None
        for cell in (cell for cell in path if not np.isnan(forecasts[cell])):
            new, weight = forecasts[cell], alpha[cell[2]]
            before, blend = (seen[-1], blend) if seen else (new, new)
            seen.append(new)
            result[cell] = blend = {
                "ewm": weight * new + (1 - weight) * blend,
                "partial": weight * new + (1 - weight) * before,
                "mean": np.mean(seen[-window:]),
                "median": np.median(seen[-window:]),
                "cumulative": np.mean(seen),
            }[method]
    return result


@every_method
@pytest.mark.parametrize(("gaps", "stride", "window"), [(0, 1, 3), (0.3, 1, 4), (0.2, 2, 9)])
def test_methods_match_a_loop(method, gaps, stride, window):
    forecasts, alpha = forecasts_with_gaps(0, gaps), np.linspace(0.9, 0.2, 5)
    result = smooth(forecasts, layout(SHAPE, stride)[1], method, alpha, window)
    expected = [smooth_by_loop(model, method, alpha, window, stride) for model in forecasts]
    np.testing.assert_allclose(result, expected, atol=1e-12)


@pytest.mark.parametrize("method", ["ewm", "partial"])
@given(seeds)
def test_alpha_one_changes_nothing(method, seed):
    forecasts = forecasts_with_gaps(seed)
    np.testing.assert_array_equal(smooth(forecasts, CHAINS, method, 1.0), forecasts)


@every_method
@given(seeds, alphas, st.integers(1, 8))
def test_a_later_origin_never_changes_an_earlier_output(method, seed, alpha, origin):
    forecasts = forecasts_with_gaps(seed)
    changed = forecasts.copy()
    changed[:, :, origin:] = forecasts_with_gaps(seed + 1)[:, :, origin:]
    before, after = (smooth(f, CHAINS, method, alpha)[:, :, :origin] for f in (forecasts, changed))
    np.testing.assert_array_equal(before, after)


@every_method
@given(seeds, alphas)
def test_ordered_quantiles_stay_ordered_even_one_rounding_step_apart(method, seed, alpha):
    low = forecasts_with_gaps(seed, 0)[0]
    quantiles = np.stack([low, np.nextafter(low, np.inf), low + 1])
    assert (np.diff(smooth(quantiles, CHAINS, method, alpha), axis=0) >= 0).all()


@every_method
@given(st.sampled_from([0.1, 3.0, 6.0, -7.7]), alphas)
def test_a_forecast_that_is_never_revised_stays_exactly_as_it_is(method, value, alpha):
    """Or a count that lies on an interval's end would fall out of it."""
    assert (smooth(np.full(SHAPE, value), CHAINS, method, alpha) == value).all()


@every_method
@given(seeds, alphas)
def test_no_forecast_is_lost_or_invented(method, seed, alpha):
    forecasts = forecasts_with_gaps(seed)
    assert (np.isnan(smooth(forecasts, CHAINS, method, alpha)) == np.isnan(forecasts)).all()


def bartlett(values, width):
    lags = np.abs(np.subtract.outer(np.arange(len(values)), np.arange(len(values))))
    return np.sqrt(values @ np.maximum(0, 1 - lags / width) @ values)


def test_long_run_spread_is_the_bartlett_sum():
    values, widths = np.random.default_rng(0).normal(size=(1, 2, 11, 3)), np.array([1, 4])
    expected = [[bartlett(v, width) for v in fit.T] for fit, width in zip(values[0], widths)]
    np.testing.assert_allclose(tuning.long_run_spread(values, widths)[0], expected)


def test_the_signs_match_a_loop():
    rng, levels = np.random.default_rng(1), [0.2, 0.7]
    shape = (_, origins, horizons) = (2, 15, 4)
    previous, chains = layout(shape)
    truth, forecasts = truths(rng, shape), rng.normal(size=(1, 2, *shape))
    truth[0, 3, 1] = np.nan
    loss, rise, removed, size, before, after = sums = np.zeros((6, origins, horizons))

    def pinball(forecast, y, q):
        return max(q * (y - forecast), (q - 1) * (y - forecast))

    def excess(new, old, y):
        return max(min(old, y) - new, new - max(old, y), 0)

    for raw, q in zip(forecasts[0], levels):
        for path in targets(shape, 1):
            blend = raw[path[0]]
            for earlier, cell in pairwise(path):
                y, new, old = truth[cell], raw[cell], raw[earlier]
                held, blend = blend, (blend + new) / 2
                if not np.isnan(y):
                    sums[:, cell[1], cell[2]] += [
                        pinball(new, y, q),
                        pinball(blend, y, q) - pinball(new, y, q),
                        pinball(old, y, q) - pinball(new, y, q),
                        2 * q * (1 - q) * abs(new - old),
                        excess(new, old, y),
                        excess(blend, held, y),
                    ]
    revisions = Revisions(np.ones(shape, bool), previous, truth)
    signs = tuning.Validation(forecasts, np.c_[levels, levels], revisions, chains, True).signs()
    assert signs.left.item() == pytest.approx(after.sum() / before.sum())
    for h in range(horizons - 1):
        own, more = loss[:, h], rise[:, h]
        middle = own.sum() + more.sum() / 2
        error = bartlett(more - own * more.sum() / own.sum(), origins // 5)
        assert [sign[0, 0, h] for sign in signs[:5]] == pytest.approx(
            [
                removed[:, h].sum() / size[:, h].sum(),
                removed[:, : h + 1].sum() / size[:, : h + 1].sum(),
                np.arcsinh(more.sum() / middle / 0.02),
                np.log(error / middle + 0.005),
                np.clip(-more.sum() / error, 0, 8),
            ]
        )


def noisy_and_efficient(shape):
    """Forecasts of a random walk: one adds fresh noise at each origin, one is the best possible."""
    rng, (series, origins, horizons) = np.random.default_rng(2), shape
    walk = rng.normal(size=(series, origins + horizons)).cumsum(-1)
    truth = np.lib.stride_tricks.sliding_window_view(walk[:, 1:], horizons, axis=1)
    efficient = np.broadcast_to(walk[:, :origins, None], shape)
    return np.stack([efficient + 4 * rng.normal(size=shape), efficient])[:, None], truth


@pytest.mark.parametrize("budget", [0, 0.001, 0.03])
def test_the_fit_smooths_noise_and_keeps_the_budget(budget):
    shape = (8, 80, 6)
    forecasts, truth = noisy_and_efficient(shape)
    previous, chains = layout(shape)
    revisions = Revisions(np.ones(shape, bool), previous, truth)
    fitted = tuning.fit_alphas(forecasts, np.full((1, 8), 0.5), revisions, chains, budget)
    smoothed = smooth(forecasts, chains, "ewm", fitted[:, None, :, None])
    before, after = (sum_revisions(own[:, 0], revisions, "soh") for own in (forecasts, smoothed))
    assert after["excess"][0] < 0.4 * before["excess"][0]
    assert (after["loss"] <= (1 + budget + 1e-12) * before["loss"]).all()
    assert (fitted[..., -1] == 1).all()  # the farthest horizon revises nothing
    if budget == 0.03:
        assert after["excess"][1] < 0.9 * before["excess"][1]


def fit(forecasts, truth, budget=0.001, pooled=True):
    previous, chains = layout(truth.shape)
    revisions = Revisions(np.ones(truth.shape, bool), previous, truth)
    levels = np.full((1, len(truth)), 0.5)
    return tuning.fit_alphas(forecasts, levels, revisions, chains, budget, pooled)


def test_a_budget_binds_each_series_alone_and_is_then_spent():
    forecasts, truth = noisy_and_efficient((3, 400, 6))
    fitted = fit(forecasts[1:], truth, 0.003, pooled=False)
    after = smooth(forecasts[1:], layout(truth.shape)[1], "ewm", fitted[:, None, :, None])
    cost = np.abs(after - truth).sum((-2, -1)) / np.abs(forecasts[1:] - truth).sum((-2, -1)) - 1
    assert ((cost > 0.0028) & (cost <= 0.003)).all()


def test_a_larger_budget_smooths_more():
    forecasts, truth = noisy_and_efficient((8, 80, 6))
    fits = [fit(forecasts, truth, budget)[..., :-1] for budget in (0, 0.001, 0.01, 0.1)]
    assert (np.diff(fits, axis=0) < 0).all()


def test_alphas_depend_on_neither_the_units_nor_other_models():
    forecasts, truth = noisy_and_efficient((2, 40, 6))
    together = fit(forecasts, truth)
    np.testing.assert_allclose(fit(1e-9 * (forecasts + 7), 1e-9 * (truth + 7)), together)
    for model in range(2):
        np.testing.assert_array_equal(fit(forecasts[[model]], truth)[0], together[model])


def test_a_model_with_no_harmful_revision_is_left_alone():
    _, truth = noisy_and_efficient((2, 40, 6))
    steady = np.stack([truth, np.zeros_like(truth), truth + np.arange(6)])[:, None]
    assert (fit(steady, truth, 0.5) == 1).all()
