from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fmx.measures import stretching
from fmx.measures.realism import mse_and_w1


def calibrated(seed, origins=200):
    """The conditional mean [1, horizon, origin], which varies too little, and its truths."""
    signal, noise = np.random.default_rng(seed).normal(size=(2, 3, origins))
    return signal[None], signal + noise, np.ones(signal.shape, bool)


def stretched(forecasts, stretch):
    change, _ = stretching.changes(forecasts, stretch)
    return stretching.move(forecasts, change, stretch.floor[..., None])


@given(st.integers(0, 999), st.sampled_from([0, 0.05, 0.3]), st.booleans())
def test_a_fit_keeps_its_promises_on_the_cells_it_saw(seed, eps, plain):
    forecasts, truths, mask = calibrated(seed, 40)
    mask[1, ::3] = False
    stretch = stretching.fit(forecasts, truths, mask, eps, plain)
    before, after = (
        mse_and_w1(truths, mask)(f) for f in (forecasts, stretched(forecasts, stretch))
    )
    assert (stretch.factor >= 1).all()
    assert (after[0] <= (1 + eps + 1e-9) * before[0]).all()
    assert (after[1] <= before[1]).all()


@pytest.mark.parametrize("plain", [False, True])
def test_a_conditional_mean_is_widened_as_theory_says(plain):
    # Its spread equals its error, so a factor k adds (k - 1)^2 of the mse.
    stretch = stretching.fit(*calibrated(0, 80_000), 0.05, plain)
    assert stretch.factor == pytest.approx(1 + 0.05**0.5, abs=0.03)


def test_the_running_centre_matches_a_loop_and_resumes():
    forecasts, truths, mask = calibrated(1)
    stretch = stretching.fit(forecasts, truths, mask, 0.05)
    forecasts[0, 0, [0, 7, 120]] = np.nan
    seen, expected = [], []
    for f in forecasts[0, 0]:
        seen += [] if np.isnan(f) else [f]
        c = np.average(seen, weights=0.99 ** np.arange(len(seen))[::-1]) if seen else np.nan
        expected.append(c + stretch.factor[0, 0] * (f - c) + stretch.shift[0, 0])
    whole = stretched(forecasts, stretch)
    assert stretch.factor[0, 0] > 1
    assert whole[0, 0] == pytest.approx(expected, nan_ok=True)
    _, resumed = stretching.changes(forecasts[..., :90], stretch)
    assert stretched(forecasts[..., 90:], resumed) == pytest.approx(whole[..., 90:], nan_ok=True)


def test_the_plain_form_is_a_line_through_the_mean():
    forecasts, truths, mask = calibrated(2)
    stretch = stretching.fit(forecasts, truths, mask, 0.05, plain=True)
    c = forecasts.mean(-1, keepdims=True)
    assert stretched(forecasts, stretch) == pytest.approx(
        c + stretch.factor[..., None] * (forecasts - c)
    )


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
