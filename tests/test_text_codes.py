"""Numbering texts, against a dictionary."""

import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fmx.measures.kernels.texts import _MIXER
from fmx.readers.text_codes import TextCodes

# Few letters, so that texts repeat and differ in one place, at lengths around Arrow's limits.
texts = st.none() | st.text("a\0é", max_size=3)
padded = st.builds(
    lambda before, text, after: text and "x" * before + text + "x" * after,
    st.sampled_from([0, 3, 4, 11, 12, 20]),
    texts,
    st.sampled_from([0, 1, 7, 8, 9]),
)


def assert_numbers(batches):
    coder, numbers = TextCodes(), {}
    for batch in batches:
        expected = [None if t is None else numbers.setdefault(t, len(numbers)) for t in batch]
        assert coder.of(batch).to_list() == expected
    assert coder.texts.to_list() == list(numbers)


@settings(max_examples=200)
@given(st.lists(st.lists(st.lists(padded, max_size=30), min_size=1, max_size=3), max_size=4))
def test_texts_are_numbered_as_they_are_met(batches):
    chunked = [[pl.Series(chunk, dtype=pl.String) for chunk in batch] for batch in batches]
    assert_numbers([pl.concat(chunks, rechunk=False)[1:] for chunks in chunked])


@pytest.mark.parametrize("pattern", ["{}", "FOODS_3_{}_CA_3_validation"])
def test_many_texts_keep_their_numbers_as_the_table_grows(pattern):
    names = pl.select(pl.format(pattern, pl.int_range(140_000) * 7919 % 70_000)).to_series()
    assert_numbers([names[start : start + 10_000] for start in range(0, len(names), 10_000)])


def test_texts_that_overlap_in_memory_all_fit():
    whole = pl.Series(["".join(map(str, range(400)))]).new_from_index(0, 900)
    assert_numbers([whole.str.slice(pl.int_range(900))])


def test_long_texts_with_one_digest_are_told_apart():
    def with_ending(number):
        last = f"{number:08}".encode()[::-1]
        cancelling = (int.from_bytes(last, "little") * _MIXER % 2**64).to_bytes(8, "little")
        return b"same" + cancelling + last

    twins = [text.decode() for text in map(with_ending, range(20_000)) if text.isascii()]
    assert len(twins) > 1
    assert_numbers([pl.Series(twins * 2)])
