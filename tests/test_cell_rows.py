import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from fmx.archive.cell_rows import CellRows

KEYS = st.tuples(st.integers(0, 2), st.integers(-3, 4))


def rows(keys, unit):
    series, time = np.array(keys, np.int64).reshape(-1, 2).T
    return CellRows(series.astype(np.int32), time=time * unit + 5, truth=series * 10.0 + time)


@given(st.lists(KEYS), st.lists(KEYS, min_size=1), st.booleans(), st.sampled_from([1, 7, 10**11]))
def test_a_target_is_located_at_its_own_truth_or_not_at_all(given, targets, in_order, unit):
    given, targets = sorted(set(given)) if in_order else given, sorted(targets)
    found = rows(given, unit).locate(rows(targets, unit))
    assert found is None or (given == sorted(set(given)) and [given[at] for at in found] == targets)


@given(st.lists(KEYS, min_size=1), st.sampled_from([1, 7, 10**11]))
def test_an_evenly_spaced_history_locates_targets_unless_a_truth_differs(keys, unit):
    given = [(series, time) for series in range(3) for time in range(-3 - series, 5)]
    history, targets = rows(given, unit), rows(sorted(keys), unit)
    assert history.locate(targets).tolist() == [given.index(key) for key in sorted(keys)]
    targets.truth[-1] += 1e-9
    assert history.locate(targets) is None
