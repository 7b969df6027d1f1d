import re

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from nucleiflow.features.legend import legend_for
from nucleiflow.features.summary import Summary

WORDS = ["a", "A", " ", "_", "+", "-", "=", "é", "pos", "nuclei", "percent", "per_mm2", "in", "b"]
NAMES = st.lists(st.sampled_from(WORDS), min_size=1, max_size=5).map("".join) | st.text(min_size=1)


def legend(names):
    return legend_for(names, [(0, 0, 0)] * len(names))


@pytest.mark.parametrize(
    ("name", "prefix"),
    [
        ("lymphocyte", "type_lymphocyte"),
        ("Tumor: Positive", "type_tumor_positive"),
        ("CD8+ T-cell", "type_cd8_pos_t_cell"),
        ("CD8-", "type_cd8_neg"),
        ('=Nécrose, "x"\n', "type_nécrose_x"),
        ("腫瘍", "type_腫瘍"),
    ],
)
def test_a_name_gives_plain_words(name, prefix):
    assert legend([name, "other"])[0].prefix == prefix


@settings(max_examples=150, derandomize=True, database=None, deadline=None)
@given(st.lists(NAMES, min_size=2, max_size=12, unique=True))
@example(["a b", "A b", "a_b", "?", "!"])
@example(["a", "a nuclei per mm2 in b"])
def test_columns_are_plain_and_distinct_whatever_the_names_and_their_order(names):
    assert legend(names) == legend(names[::-1])[::-1]
    assert all(re.fullmatch(r"type_\w+", one.prefix) for one in legend(names))

    def columns(names):
        return len(Summary(legend(names)).row(1, {"b": 1, "b_percent": 1, "b_nuclei": 1}))

    assert columns(names) == columns([]) + len(names) * (columns(["x"]) - columns([]))
