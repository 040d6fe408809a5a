"""Percentages are accepted as fractions, and a list of columns gets a hint."""

import pytest
from typer import BadParameter

from textlathe.cli.flags import parse_fraction
from textlathe.data.dataset_reading import read_dataset
from textlathe.data.schema.columns import Columns
from textlathe.errors import InputError


@pytest.mark.parametrize(("text", "expected"), [("0.9", 0.9), ("90%", 0.9), ("99.9%", 0.999)])
def test_fraction_is_parsed(text, expected):
    assert parse_fraction(text) == expected


@pytest.mark.parametrize("text", ["", "%", "high", "high%"])
def test_invalid_fraction_is_rejected(text):
    with pytest.raises(BadParameter, match="is not a fraction"):
        parse_fraction(text)


def test_comma_separated_columns_suggest_repeating_the_option(write_csv):
    path = write_csv("data.csv", ["subject", "body", "label"], ["a"], ["b"], ["c"])
    with pytest.raises(InputError, match="repeat the option"):
        read_dataset([str(path)], Columns(text=("subject,body",)))
