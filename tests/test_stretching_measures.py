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


def stretched(forecasts, stretch):
    return stretching.widened(forecasts, stretching.deviations(forecasts, stretch)[0], stretch)


@given(st.integers(0, 999), st.sampled_from([0, 0.05, 0.3]))
def test_a_fit_keeps_its_promises_on_the_cells_it_saw(seed, eps):
    forecasts, truths, mask = calibrated(seed, 40)
    mask[1, ::3] = False
    stretch = stretching.fit(forecasts, truths, mask, eps)
    before, after = (
        mse_and_w1(truths, mask)(f) for f in (forecasts, stretched(forecasts, stretch))
    )
    assert (stretch.factor >= 1).all()
    assert (after[0] <= (1 + eps + 1e-9) * before[0]).all()
    assert (after[1] <= before[1]).all()


def factor_by_loops(f, y, eps):
    """The factor of one front, and which condition settled it."""
    n = len(f)
    weights = (1 - 1 / max(n / 8, 10)) ** np.arange(n)[::-1]
    away = f - [np.average(f[: i + 1], weights=weights[n - i - 1 :]) for i in range(n)]
    blocks = [np.arange(n) * 4 // n == b for b in range(4)]
    mse = np.mean((f - y) ** 2)

    def widest(excess):
        return brentq(excess, 0, 1e9, xtol=1e-13) if excess(0) < 0 else 0

    def matching(part):
        return widest(lambda x: (f + x * away)[part].var() - y[part].var())

    r = max(np.prod([v[1:] @ v[:-1] / (v @ v) for v in (f - y, away)]), 0)
    independent = n * (1 - r) / (1 + r)
    if independent < 6:
        return 1, "dependence"
    doubt = 2 * np.sqrt(mse * np.mean(away**2) / independent)
    bounds = {
        "mse": widest(lambda x: np.mean((f + x * away - y) ** 2) + x * doubt - (1 + eps) * mse),
        "variance": matching(slice(None)),
        "blocks": sorted(map(matching, blocks))[int(n >= 40)],
    }
    cause = min(bounds, key=bounds.get)
    limit = 1.25 * np.sqrt(eps * mse)
    new = f + np.clip(bounds[cause] * away, -limit, limit)
    if y.min() >= 0:
        new = np.maximum(new, np.minimum(f, 0))
    closer = wasserstein_distance(new, y) < wasserstein_distance(f, y)
    if bounds[cause] and not (closer and np.mean((new - y) ** 2) <= (1 + eps) * mse):
        return 1, "check"
    return 1 + bounds[cause], cause


def test_the_factor_matches_plain_loops():
    rng = np.random.default_rng(0)
    signal, noise = rng.normal(size=(2, 120, 130))
    signal[:30], noise[:30] = signal[:30].cumsum(1), noise[:30].cumsum(1) + 20
    forecasts = signal * rng.uniform(0.2, 1.3, (120, 1)) + rng.normal(0, 0.3, (120, 1))
    truths = signal + noise * rng.uniform(0.1, 1, (120, 1))
    mask = rng.random(signal.shape) < rng.uniform(0.15, 1, (120, 1))
    forecasts[~mask] = np.nan
    expected, causes = zip(
        *(factor_by_loops(f[m], y[m], 0.05) for f, y, m in zip(forecasts, truths, mask))
    )
    assert set(causes) == {"mse", "variance", "blocks", "check", "dependence"}
    assert stretching.fit(forecasts[None], truths, mask, 0.05).factor[0] == pytest.approx(expected)


@pytest.mark.parametrize("spread", [1, 0.02])
def test_a_conditional_mean_is_widened_as_theory_says(spread):
    # Its error is 1, so a factor k adds (spread x (k - 1))^2 of the mse.
    signal, truths, mask = calibrated(0, 20_000)
    stretch = stretching.fit(spread * signal, truths + (spread - 1) * signal[0], mask, 0.05)
    assert spread * (stretch.factor - 1) == pytest.approx(0.05**0.5, abs=0.03)


def test_a_model_as_wide_as_the_truths_is_left_alone_however_biased():
    _, truths, mask = calibrated(6)
    assert (stretching.fit(1.01 * truths[None] + 5, truths, mask, 0.05).factor == 1).all()


def test_one_slow_swing_is_no_evidence_however_many_origins_it_spans():
    slow = np.sin(np.linspace(0, 4, 400))[None]
    quick = np.random.default_rng(0).permuted(slow, axis=1)
    factors = [stretching.fit(0.3 * y[None], y, y > -2, 0.05).factor.item() for y in (slow, quick)]
    assert factors[0] == 1 and factors[1] > 1.5


def test_a_jump_in_level_moves_no_forecast_past_the_limit_and_is_forgotten():
    forecasts, truths, mask = calibrated(7, 600)
    mask[:, 200:] = False
    stretch = stretching.fit(forecasts, truths, mask, 0.05)
    calm = stretched(forecasts, stretch) - forecasts
    forecasts[..., 200:] += 1000
    change = stretched(forecasts, stretch) - forecasts
    assert abs(change).max(-1) == pytest.approx(stretch.limit)
    assert change[..., -1] == pytest.approx(calm[..., -1], abs=1e-3)


def test_the_units_do_not_matter():
    forecasts, truths, mask = calibrated(8)
    moved = stretching.fit(1e9 + 7 * forecasts, 1e9 + 7 * truths, mask, 0.05)
    assert moved.factor == pytest.approx(stretching.fit(forecasts, truths, mask, 0.05).factor)


def test_the_running_centre_matches_a_loop_and_resumes():
    forecasts, truths, mask = calibrated(1)
    stretch = stretching.fit(forecasts, truths, mask, 0.05)
    forecasts[0, 0, [0, 7, 120]] = np.nan
    seen, expected = [], []
    for f in forecasts[0, 0]:
        seen += [] if np.isnan(f) else [f]
        c = np.average(seen, weights=0.96 ** np.arange(len(seen))[::-1]) if seen else np.nan
        limit = stretch.limit[0, 0]
        expected.append(np.clip(c + stretch.factor[0, 0] * (f - c), f - limit, f + limit))
    whole = stretched(forecasts, stretch)
    assert stretch.factor[0, 0] > 1
    assert whole[0, 0] == pytest.approx(expected, nan_ok=True)
    _, resumed = stretching.deviations(forecasts[..., :90], stretch)
    assert stretched(forecasts[..., 90:], resumed) == pytest.approx(whole[..., 90:], nan_ok=True)


def test_nothing_after_the_mask_changes_a_fit():
    forecasts, truths, mask = calibrated(3)
    mask[:, 100:] = False
    first = stretching.fit(forecasts, truths, mask, 0.05)
    forecasts[..., 100:], truths[..., 100:] = 50, -50
    for name, values in vars(stretching.fit(forecasts, truths, mask, 0.05)).items():
        np.testing.assert_array_equal(values, getattr(first, name))


def test_a_perfect_model_and_an_empty_front_are_left_alone():
    _, truths, mask = calibrated(4)
    mask[2] = False
    stretch = stretching.fit(truths[None], truths, mask, 0.05)
    np.testing.assert_array_equal(stretched(truths[None], stretch)[0], truths)


def test_a_series_that_is_never_negative_is_not_stretched_below_zero():
    forecasts, truths, mask = calibrated(5)
    forecasts, truths = forecasts.clip(0), truths.clip(0)
    stretch = stretching.fit(forecasts, truths, mask, 0.2)
    assert stretched(forecasts, stretch).min() == 0
    assert stretched(forecasts, replace(stretch, floor=stretch.floor * np.nan)).min() < 0
