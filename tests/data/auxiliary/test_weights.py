"""Weights in the number formats of several locales."""

import random
from decimal import Decimal

import pytest

from textlathe.data.auxiliary.weights import parse_weights
from textlathe.errors import InputError


@pytest.mark.parametrize("thousands", ["", "other", " ", "\u202f", "'"])
@pytest.mark.parametrize("decimal", [".", ","])
def test_random_weights_round_trip(make_column, decimal, thousands):
    rng = random.Random(decimal + thousands)
    if thousands == "other":
        thousands = "," if decimal == "." else "."
    separators = str.maketrans({",": thousands, ".": decimal})
    cells = [f"{10 ** rng.uniform(-2, 7):,.{rng.randrange(5)}f}" for _ in range(300)]
    weights = parse_weights(make_column(cell.translate(separators) for cell in cells))
    assert weights.tolist() == [float(cell.replace(",", "")) for cell in cells]


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        ([1, 2.5, Decimal("0.5"), True, b"3"], [1, 2.5, 0.5, 1, 3]),
        (["1e-3", "2,5E+1", " .5 ", "50 %", "+2", "FALSE"], [0.001, 25, 0.5, 0.5, 2, 0]),
        (["1.125", "2"], [1.125, 2]),
        (["1.250", "2.000"], [1.25, 2]),
        (["1,250", "0,5"], [1.25, 0.5]),
        (["1,250", "0.5"], [1250, 0.5]),
    ],
)
def test_number_forms(make_column, cells, expected):
    assert parse_weights(make_column(cells)).tolist() == expected


@pytest.mark.parametrize(
    ("cell", "problem"),
    [
        ("-1", "is negative"),
        (-0.5, "is negative"),
        ("inf", "is infinite"),
        ("1e999", "is infinite"),
        ("high", "is not a number"),
        ("1.2.3", "is not a number"),
        ("1,250", "thousands or decimals"),
        ("1.250", "thousands or decimals"),
    ],
)
def test_invalid_weight_names_its_line(make_column, cell, problem):
    with pytest.raises(InputError, match=f"line 3: column 'x' has '{cell}', .*{problem}"):
        parse_weights(make_column(["2", cell]))
