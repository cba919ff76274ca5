from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import brentq
from scipy.stats import wasserstein_distance

from fmx.measures import stretching
from fmx.measures.realism import mse_and_w1


def calibrated(seed, origins=200):
    """The conditional mean [1, horizon, origin], which varies too little, and its truths."""
    signal, noise = np.random.default_rng(seed).normal(size=(2, 3, origins))
    return signal[None], signal + noise, np.ones(signal.shape, bool)


def revisions(forecasts):
    """Stand-ins, which depend on no later origin."""
    return np.nan_to_num(np.diff(forecasts, prepend=forecasts[..., :1]))


def fit(forecasts, truths, mask, eps):
    return stretching.fit(forecasts, revisions(forecasts), truths, mask, eps)


def fit_unrevised(forecasts, truths, mask, eps):
    return stretching.fit(forecasts, np.zeros_like(forecasts), truths, mask, eps)


def stretched(forecasts, stretch):
    away, drift, _ = stretching.signals(forecasts, revisions(forecasts), stretch)
    return stretching.stretched(forecasts, away, drift, stretch)


@given(st.integers(0, 999), st.sampled_from([0, 0.05, 0.3]))
def test_a_fit_keeps_its_promises_on_the_cells_it_saw(seed, eps):
    forecasts, truths, mask = calibrated(seed, 40)
    mask[1, ::3] = False
    stretch = fit(forecasts, truths, mask, eps)
    before, after = (
        mse_and_w1(truths, mask)(f) for f in (forecasts, stretched(forecasts, stretch))
    )
    assert (stretch.factor >= 1).all()
    assert (after[0] <= (1 + eps + 1e-9) * before[0]).all()
    assert (after[1] <= (1.05 + 1e-9) * before[1]).all()


def fit_by_loops(f, revised, y, eps):
    """The factor and the pull of one front, and the conditions that cut them."""
    n, errors = len(f), f - y
    memory, trust, mse = max(n / 4, 10), n / (n + 20), np.mean(errors**2)
    weights = (1 - 1 / memory) ** np.arange(n)[::-1]
    away = f - [np.average(f[: i + 1], weights=weights[n - i - 1 :]) for i in range(n)]
    drift = np.array([revised[: i + 1] @ weights[n - i - 1 :] / memory for i in range(n)])

    def share(d, eps, doubt):
        if not d.any():
            return 0
        r = max(np.prod([v[1:] @ v[:-1] / (v @ v) for v in (errors, d)]), 0)
        error = np.sqrt(mse * np.mean(d**2) / (n * (1 - r) / (1 + r)))

        def excess(x):
            expected = np.mean((x * d) ** 2 + x * d * errors) + 2 * doubt * x * error
            return max(expected, np.mean((errors + x * d) ** 2) - mse) - eps * mse

        return brentq(excess, 0, 1, xtol=1e-13) if excess(1) > 0 else 1

    extra, unit = trust * max(y.std() / f.std() - 1, 0), np.sqrt(eps * mse)
    widening = np.clip(extra * away, -2 * unit, 2 * unit)
    wide = share(widening, 1.5 * eps, 3)
    both = wide * widening + np.clip(trust / 2 * drift, -4 * unit, 4 * unit)
    x = share(both, eps, 0.25)
    new = np.maximum(f + x * both, np.minimum(f, 0) if y.min() >= 0 else -np.inf)
    if wasserstein_distance(new, y) > 1.05 * wasserstein_distance(f, y):
        return (1, 0), "w1"
    cause = "both" if x < 1 else "widening" if 0 < wide < 1 else "none"
    return (1 + x * wide * extra, x * trust / 2), cause


def test_a_fit_matches_plain_loops():
    rng = np.random.default_rng(0)
    signal, noise, revised = rng.normal(size=(3, 120, 130))
    signal[:30], noise[:30] = signal[:30].cumsum(1), noise[:30].cumsum(1) + 20
    forecasts = signal * rng.uniform(0.2, 1.3, (120, 1)) + rng.normal(0, 0.3, (120, 1))
    truths = signal + noise * rng.uniform(0.1, 1, (120, 1))
    revised *= rng.uniform(0, 5, (120, 1))
    mask = rng.random(signal.shape) < rng.uniform(0.15, 1, (120, 1))
    forecasts[~mask] = np.nan
    fronts = zip(forecasts, revised, truths, mask)
    expected, causes = zip(*(fit_by_loops(f[m], r[m], y[m], 0.05) for f, r, y, m in fronts))
    assert set(causes) == {"none", "widening", "both", "w1"}
    stretch = stretching.fit(forecasts[None], revised[None], truths, mask, 0.05)
    assert np.c_[stretch.factor[0], stretch.pull[0]] == pytest.approx(np.array(expected))


@pytest.mark.parametrize("spread", [1, 0.02])
def test_a_conditional_mean_spends_the_tolerance_on_unseen_origins(spread):
    signal, truths, mask = calibrated(0, 20_000)
    forecasts, truths = spread * signal, truths + (spread - 1) * signal[0]
    mask[:, 10_000:] = False
    new = stretched(forecasts, fit_unrevised(forecasts, truths, mask, 0.05))
    before, after = map(mse_and_w1(truths, ~mask), (forecasts, new))
    assert after[0] / before[0] == pytest.approx(1.05, abs=0.012)
    assert (after[1] < 0.8 * before[1]).all()


def test_forecasts_that_were_never_revised_get_no_pull():
    assert not fit_unrevised(*calibrated(9), 0.05).pull.any()


def test_a_model_as_wide_as_the_truths_is_not_widened_however_biased():
    _, truths, mask = calibrated(6)
    assert (fit(1.01 * truths[None] + 5, truths, mask, 0.05).factor == 1).all()


def test_one_slow_swing_is_little_evidence_however_many_origins_it_spans():
    slow = np.sin(np.linspace(0, 4, 400))[None]
    quick = np.random.default_rng(0).permuted(slow, axis=1)
    factors = [fit_unrevised(0.3 * y[None], y, y > -2, 0.05).factor.item() for y in (slow, quick)]
    assert factors[0] < 1.1 and factors[1] > 1.5


def test_a_jump_in_level_moves_no_forecast_past_the_limit_and_is_forgotten():
    forecasts, truths, mask = calibrated(7, 1000)
    mask[:, 200:] = False
    stretch = fit(forecasts, truths, mask, 0.05)
    calm = stretched(forecasts, stretch) - forecasts
    forecasts[..., 200:] += 1000
    change = stretched(forecasts, stretch) - forecasts
    assert abs(change).max(-1) == pytest.approx(stretch.limit + stretch.pull_limit)
    assert change[..., -1] == pytest.approx(calm[..., -1], abs=1e-3)


def test_the_units_do_not_matter():
    forecasts, truths, mask = calibrated(8)
    moved = fit(1e9 + 7 * forecasts, 1e9 + 7 * truths, mask, 0.05)
    assert moved.factor == pytest.approx(fit(forecasts, truths, mask, 0.05).factor)


def test_the_running_centre_matches_a_loop_and_resumes():
    forecasts, truths, mask = calibrated(1)
    stretch = fit_unrevised(forecasts, truths, mask, 0.05)
    forecasts[0, 0, [0, 7, 120]] = np.nan
    seen, expected = [], []
    for f in forecasts[0, 0]:
        seen += [] if np.isnan(f) else [f]
        c = np.average(seen, weights=0.98 ** np.arange(len(seen))[::-1]) if seen else np.nan
        limit = stretch.limit[0, 0]
        expected.append(np.clip(c + stretch.factor[0, 0] * (f - c), f - limit, f + limit))
    whole = stretched(forecasts, stretch)
    assert stretch.factor[0, 0] > 1
    assert whole[0, 0] == pytest.approx(expected, nan_ok=True)
    *_, resumed = stretching.signals(forecasts[..., :90], np.zeros((1, 3, 90)), stretch)
    assert stretched(forecasts[..., 90:], resumed) == pytest.approx(whole[..., 90:], nan_ok=True)


def test_nothing_after_the_mask_changes_a_fit():
    forecasts, truths, mask = calibrated(3)
    mask[:, 100:] = False
    first = fit(forecasts, truths, mask, 0.05)
    forecasts[..., 100:], truths[..., 100:] = 50, -50
    for name, values in vars(fit(forecasts, truths, mask, 0.05)).items():
        np.testing.assert_array_equal(values, getattr(first, name))


def test_a_perfect_model_and_an_empty_front_are_left_alone():
    _, truths, mask = calibrated(4)
    mask[2] = False
    stretch = fit(truths[None], truths, mask, 0.05)
    np.testing.assert_array_equal(stretched(truths[None], stretch)[0], truths)


def test_a_series_that_is_never_negative_is_not_stretched_below_zero():
    forecasts, truths, mask = calibrated(5)
    forecasts, truths = forecasts.clip(0), truths.clip(0)
    stretch = fit(forecasts, truths, mask, 0.2)
    assert stretched(forecasts, stretch).min() == 0
    assert stretched(forecasts, replace(stretch, floor=stretch.floor * np.nan)).min() < 0
