import pytest

from textlathe.data.auxiliary.cell_column import CellColumn


@pytest.fixture
def make_column():
    def make_column(cells):
        return CellColumn("column 'x'", list(cells), lambda index: f"a.csv, line {index + 2}")

    return make_column
