import polars as pl
from hypothesis import given
from hypothesis import strategies as st

from fmx.archive.lookup import Lookup

NAMES = st.text("ab\x1fé", max_size=14)


@given(st.lists(NAMES, min_size=1, max_size=300, unique=True), st.lists(st.none() | NAMES))
def test_names_get_their_places_and_others_get_none(known, others):
    lookup, asked = Lookup(pl.Series(known)), [*others, *reversed(known)]
    expected = [known.index(name) if name in known else -1 for name in asked]
    assert lookup.of_any(pl.Series(asked, dtype=pl.String)).tolist() == expected
    assert lookup.of_known(pl.Series(known)).tolist() == list(range(len(known)))
