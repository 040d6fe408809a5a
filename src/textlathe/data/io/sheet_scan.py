"""Scan a workbook's XML as a stream, to measure each sheet before calamine loads it.

calamine allocates the whole rectangle that a sheet's cells span, and aborts the process if that
fails. One stray cell can make that rectangle billions of cells large.
"""

import posixpath
import re
import zipfile
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import IO
from xml.etree import ElementTree

from textlathe.errors import InputError

type CellIndex = tuple[int, int]  # zero-based row and column
type CellRange = tuple[CellIndex, CellIndex]  # first and last cell, inclusive

_MAX_SPARSE_AREA = 10_000_000  # cells; calamine takes 32 bytes for each
_MIN_DENSITY = 0.02
_BLOCK_BYTES = 1 << 20
# The reference of a cell that has a child element. A cell with only a style has none.
_XLSX_CELL = re.compile(
    rb"""<(?:\w+:)?c\s(?:[^>]*?\s)?r=["']([A-Z]+)(\d+)["'][^>]*(?<!/)>\s*<(?!/)"""
)
_ODS_TABLE = "{urn:oasis:names:tc:opendocument:xmlns:table:1.0}"
_ODS_VALUE_TYPE = "{urn:oasis:names:tc:opendocument:xmlns:office:1.0}value-type"


@dataclass
class SheetScan:
    """The number and the extent of a sheet's non-empty cells. Indices are zero-based."""

    title: str
    cell_count: int = 0
    last_row: int = 0
    last_column: int = 0
    merged_ranges: list[CellRange] = field(default_factory=list)  # for OpenDocument only

    def add_cells(self, cell_count: int, last_row: int, last_column: int) -> None:
        self.cell_count += cell_count
        self.last_row = max(self.last_row, last_row)
        self.last_column = max(self.last_column, last_column)

    def check_density(self, name: str) -> None:
        """Raise InputError if the cells span a large and almost empty rectangle."""
        area = (self.last_row + 1) * (self.last_column + 1)
        if area > _MAX_SPARSE_AREA and self.cell_count < _MIN_DENSITY * area:
            corner = format_cell_reference(self.last_row, self.last_column)
            raise InputError(
                f"{name}: a stray cell far outside the table extends sheet {self.title!r} to "
                f"{corner}, which is too large to load. Delete the rows and columns beyond the "
                "table, or copy the table to a new workbook."
            )


def format_cell_reference(row: int, column: int) -> str:
    """Return the A1 reference of a zero-based row and column."""
    letters = ""
    remaining = column + 1
    while remaining:
        remaining, letter_index = divmod(remaining - 1, 26)
        letters = chr(ord("A") + letter_index) + letters
    return f"{letters}{row + 1}"


def scan_xlsx_sheet(archive: zipfile.ZipFile, title: str) -> SheetScan:
    """Scan the sheet with a regular expression, without building its XML elements."""
    scan = SheetScan(title)
    with archive.open(_find_xlsx_member(archive, title)) as member:
        for block in _iterate_xml_blocks(member):
            references = _XLSX_CELL.findall(block)
            if references:
                last_row = max(int(row) for _, row in references) - 1
                last_column = max(map(_parse_column, {letters for letters, _ in references}))
                scan.add_cells(len(references), last_row, last_column)
    return scan


def scan_ods_sheets(archive: zipfile.ZipFile) -> dict[str, SheetScan]:
    """Return the scan of every sheet by title, since calamine loads them all at once."""
    scans: dict[str, SheetScan] = {}
    scan = SheetScan("")
    row = 0
    with archive.open("content.xml") as member:
        for event, element in ElementTree.iterparse(member, ("start", "end")):
            if event == "start" and element.tag == f"{_ODS_TABLE}table":
                scan = SheetScan(element.get(f"{_ODS_TABLE}name", ""))
                scans[scan.title] = scan
                row = 0
            elif event == "end" and element.tag == f"{_ODS_TABLE}table-row":
                _scan_ods_row(element, row, scan)
                row += _get_ods_count(element, "rows-repeated")
                element.clear()
    return scans


def _scan_ods_row(element: ElementTree.Element, row: int, scan: SheetScan) -> None:
    last_row = row + _get_ods_count(element, "rows-repeated") - 1
    column = 0
    for cell in element:
        repeat_count = _get_ods_count(cell, "columns-repeated")
        if _ODS_VALUE_TYPE in cell.attrib:
            scan.add_cells(repeat_count, last_row, column + repeat_count - 1)
        row_span = _get_ods_count(cell, "rows-spanned")
        if row_span > 1:
            scan.merged_ranges.append(((row, column), (row + row_span - 1, column)))
        column += repeat_count


def _get_ods_count(element: ElementTree.Element, attribute: str) -> int:
    return int(element.get(f"{_ODS_TABLE}number-{attribute}", 1))


def _find_xlsx_member(archive: zipfile.ZipFile, title: str) -> str:
    """Return the name of the archive member that holds the sheet, matched without case."""
    members = {member.lower().replace("\\", "/"): member for member in archive.namelist()}
    workbook = ElementTree.fromstring(archive.read(members["xl/workbook.xml"]))
    relationships = ElementTree.fromstring(archive.read(members["xl/_rels/workbook.xml.rels"]))
    targets = {entry.get("Id"): entry.get("Target", "") for entry in relationships}
    sheets = {sheet.get("name"): sheet for sheet in workbook.iterfind(".//{*}sheet")}
    attributes = {key.rpartition("}")[2]: value for key, value in sheets[title].items()}
    target = targets[attributes["id"]].lower()
    return members[posixpath.normpath(posixpath.join("/xl", target)).lstrip("/")]


def _iterate_xml_blocks(member: IO[bytes]) -> Iterator[bytes]:
    """Yield blocks that end after a row, so that no cell's tags are split."""
    remainder = b""
    while block := member.read(_BLOCK_BYTES):
        complete_rows, row_end, remainder = (remainder + block).rpartition(b"row>")
        yield complete_rows + row_end


def _parse_column(letters: bytes) -> int:
    """Return the zero-based index of a column, such as 26 for b"AA"."""
    number = 0
    for letter in letters:
        number = 26 * number + letter - ord("A") + 1
    return number - 1
