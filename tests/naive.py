"""The definitions of the distances and statistics, as plain loops."""

from itertools import combinations, pairwise
from math import ceil, sqrt

import numpy as np

ZETA = 1e-8


def flat(u):
    return np.std(u) <= ZETA


def unit(u):
    centred = u - u.mean()
    return 0 * u if flat(u) else centred / np.linalg.norm(centred)


def sign(move):
    return 0 if abs(move) <= ZETA else np.sign(move)


def timing(u, v):
    n = len(u)
    limit = n - max(2, ceil(n / 2))
    if limit == 0:
        return 0.0

    def score(a, b, k):
        late, early = a[k:], b[: n - k]
        if flat(a) or flat(b):
            return float(flat(late) and flat(early))
        norms = np.linalg.norm(a - a.mean()) * np.linalg.norm(b - b.mean())
        return np.sum((late - late.mean()) * (early - early.mean())) / norms

    scores = [max(score(u, v, k), score(v, u, k)) for k in range(limit + 1)]
    return next(k for k, s in enumerate(scores) if s >= max(scores) - 1e-9) / limit


def distances(u, v):
    found = {"magnitude": sqrt(np.mean((u - v) ** 2))}
    if len(u) == 1:
        return found
    du, dv = ([b - a for a, b in pairwise(x)] for x in (u, v))
    rho = float(flat(u) and flat(v)) if flat(u) or flat(v) else np.corrcoef(u, v)[0, 1]
    spectra = [np.abs(np.fft.fft(unit(x), norm="ortho")) for x in (u, v)]
    return found | {
        "increment": sqrt(np.mean([(a - b) ** 2 for a, b in zip(du, dv)])),
        "volatility": abs(np.mean(np.abs(du)) - np.mean(np.abs(dv))),
        "direction": np.mean([sign(a) != sign(b) for a, b in zip(du, dv)]),
        "shape": (1 - rho) / 2,
        "spectral": np.linalg.norm(spectra[0] - spectra[1]) / sqrt(2),
        "timing": timing(u, v),
    }


def pair_distances(paths):
    """From (model, trajectory, step), each distance as (pair, trajectory)."""
    table = [[distances(u, v) for u, v in zip(a, b)] for a, b in combinations(paths, 2)]
    return {name: np.array([[d[name] for d in row] for row in table]) for name in table[0][0]}


def statistics(d, tau):
    above = d > tau + 1e-9
    return d.max(0).mean(), d.mean(1).max(), above.any(0).mean(), above.mean(1).max()
