"""The streaming table that every reader returns."""

from collections.abc import Iterator
from dataclasses import KW_ONLY, dataclass, field
from itertools import chain, islice
from typing import TYPE_CHECKING

from textlathe.data.io.cells import Cell

if TYPE_CHECKING:
    import pyarrow

type NumberedRow = tuple[int, list[Cell]]  # the row's number in its source, and its cells


@dataclass
class Table:
    """A header and a single-pass iterator over the rows below it.

    Attributes:
        name: The source, as messages refer to it.
        header: The column names, which can be blank or repeated.
        rows: The data rows, each with as many cells as header.
        location_unit: What a row's number counts: "line", "row", "record" or "file".
        has_header: False if the format has no column names, so that the reader supplied them.
        has_keyed_columns: Whether header comes from keys or a schema, and so cannot be a data row.
        schema: The column types of a Parquet file.
        uses_semicolons: Whether the source is delimited by semicolons. The spreadsheet program
            that wrote such a file would not split an output file at commas.
        annotation_columns: The columns that the format itself marks as labels.
        warnings: What the reader skipped or changed. The list can grow until rows is exhausted.
            Quote a cell's value with repr, which is how inference.label_redaction finds it and
            keeps it out of a model directory.
    """

    name: str
    header: list[str]
    rows: Iterator[NumberedRow]
    location_unit: str = "line"
    _: KW_ONLY
    has_header: bool = True
    has_keyed_columns: bool = False
    schema: pyarrow.Schema | None = None
    uses_semicolons: bool = False
    annotation_columns: tuple[str, ...] = ()
    warnings: list[str] = field(default_factory=list)

    def peek_rows(self, row_count: int) -> list[list[Cell]]:
        """Return the cells of up to row_count next rows, without consuming those rows."""
        next_rows = list(islice(self.rows, row_count))
        self.rows = chain(next_rows, self.rows)
        return [cells for _, cells in next_rows]

    def format_warnings(self) -> list[str]:
        """Return the warnings so far, each prefixed with the table's name."""
        return [f"{self.name}: {warning}" for warning in self.warnings]

    def format_location(self, row_number: int) -> str:
        """Return a row's location for a message, such as "train.csv, line 7"."""
        return f"{self.name}, {self.location_unit} {row_number}"
