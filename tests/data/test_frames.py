"""Conversion of the Python API's X and y."""

import numpy as np
import pandas as pd
import polars as pl
import pytest

from textlathe.data.frames import convert_to_inputs, convert_to_targets
from textlathe.data.inputs import InputBatch
from textlathe.data.schema.columns import Columns
from textlathe.errors import InputError

SINGLE_TEXT_COLUMNS = Columns(text=("text",))
PAIR_COLUMNS = Columns(text=("text",), pair="pair")
JOINED_COLUMNS = Columns(text=("subject", "body"))


@pytest.mark.parametrize(
    "X",
    [
        ["a", None],
        iter(("a", float("nan"))),
        np.array(["a", ""]),
        np.array([["a"], [None]]),
        pd.Series(["a", pd.NA], dtype="string", index=[5, 3]),
        pl.Series(["a", None]),
    ],
)
def test_one_value_per_row_gives_single_texts(X):
    assert convert_to_inputs(X) == (InputBatch(["a", ""]), SINGLE_TEXT_COLUMNS)


@pytest.mark.parametrize("X", [[("a", "b"), ("c", None)], np.array([["a", "b"], ["c", ""]])])
def test_two_values_per_row_give_pairs(X):
    assert convert_to_inputs(X) == (InputBatch(["a", "c"], ["b", ""]), PAIR_COLUMNS)


@pytest.mark.parametrize("frame_class", [pd.DataFrame, pl.DataFrame])
def test_named_frame_columns_are_joined(frame_class):
    frame = frame_class({"subject": ["s", None], "body": ["b", "c"]})
    expected = InputBatch(["s\nb", "c"])
    assert convert_to_inputs(frame, JOINED_COLUMNS) == (expected, JOINED_COLUMNS)
    assert convert_to_inputs(frame, model_columns=JOINED_COLUMNS)[0] == expected


@pytest.mark.parametrize("frame_class", [pd.DataFrame, pl.DataFrame])
def test_frame_columns_are_inferred(frame_class):
    single_column_frame = frame_class({"tag": ["a"]})
    assert convert_to_inputs(single_column_frame) == (InputBatch(["a"]), Columns(text=("tag",)))
    pair_inputs, _ = convert_to_inputs(frame_class({"premise": ["a"], "hypothesis": ["b"]}))
    assert pair_inputs.second == ["b"]


def test_tuples_are_joined_for_a_model_of_joined_columns():
    inputs, _ = convert_to_inputs([("s", "b")], model_columns=JOINED_COLUMNS)
    assert inputs == InputBatch(["s\nb"])


@pytest.mark.parametrize(
    ("X", "model_columns", "message"),
    [
        ("one text", None, "single string"),
        ({"text": ["a"]}, None, "not dict"),
        (np.zeros((2, 2)), None, "float values"),
        ([("a", "b", "c")], None, "3 values per row"),
        (["a", ("b", "c")], None, r"X\[1\] has 2 values"),
        (["a"], PAIR_COLUMNS, "reads pairs"),
        ([("a", "b")], SINGLE_TEXT_COLUMNS, "reads single texts"),
    ],
)
def test_invalid_inputs_raise_input_error(X, model_columns, message):
    with pytest.raises(InputError, match=message):
        convert_to_inputs(X, model_columns=model_columns)


@pytest.mark.parametrize(
    ("y", "expected"),
    [
        (np.array([0, 1]), [0, 1]),
        (np.array([[0], [1]]), [0, 1]),
        ([np.str_("a"), "", float("nan"), np.True_], ["a", None, None, True]),
        (pd.Series([1, None], dtype="Int64"), [1, None]),
        (pd.Series(["a", None], dtype="category"), ["a", None]),
        (pl.DataFrame({"y": ["a", None]}), ["a", None]),
    ],
)
def test_targets_have_builtin_types(y, expected):
    targets, _ = convert_to_targets(y)
    assert repr(targets) == repr(expected)
