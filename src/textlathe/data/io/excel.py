"""Open an Excel or OpenDocument workbook, and select the sheet to read."""

import zipfile
import zlib
from collections.abc import Callable
from typing import IO, TYPE_CHECKING
from xml.etree.ElementTree import ParseError

from textlathe.data.io.sheet_scan import SheetScan, scan_ods_sheets, scan_xlsx_sheet
from textlathe.data.io.table import Table
from textlathe.data.schema.column_names import normalize_column_name
from textlathe.errors import InputError
from textlathe.runtime.formatting import format_list

if TYPE_CHECKING:
    from python_calamine import CalamineSheet, CalamineWorkbook

# .xls is recognized only by its signature, because many files with that suffix are text.
SUFFIXES = (".xlsx", ".xlsm", ".xlsb", ".ods")
SIGNATURES = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")  # a zip archive, and an OLE compound file
_SCAN_ERRORS = (zipfile.BadZipFile, zlib.error, ParseError, KeyError)


class MultipleSheetsError(InputError):
    """More than one sheet of a workbook holds data, and no sheet was named."""


def read_secondary_source[T](read: Callable[..., T], training_sheet: str | None) -> T:
    """Return read(sheet=...). The training data's sheet applies only to choose among several."""
    try:
        return read(sheet=None)
    except MultipleSheetsError:
        return read(sheet=training_sheet)


def read_workbook(file: IO[bytes], name: str, sheet: str | None, expected_names: set[str]) -> Table:
    """Return the sheet with that title, or the only visible sheet with data if sheet is None."""
    import python_calamine as calamine

    from textlathe.data.io.sheet_cells import build_table

    try:
        sheets, ods_scans = _load_non_empty_sheets(file, name, sheet)
    except calamine.PasswordError as error:
        raise InputError(f"{name}: the workbook has a password. Save it without one.") from error
    except (calamine.CalamineError, *_SCAN_ERRORS) as error:
        raise InputError(
            f"{name}: not a readable Excel workbook: {error}. Open it in a spreadsheet program, "
            "and save it as .xlsx or CSV."
        ) from error
    if not sheets:
        raise InputError(f"{name}: the {'file' if sheet is None else 'sheet'} is empty.")
    if len(sheets) > 1:
        titles = [worksheet.name for worksheet in sheets]
        raise MultipleSheetsError(
            f"{name}: several sheets hold data: {format_list(titles)}. Choose one with --sheet."
        )
    (worksheet,) = sheets
    if ods_scans:  # calamine does not report the merged cells of OpenDocument
        merged_ranges = ods_scans[worksheet.name].merged_ranges
    else:
        merged_ranges = worksheet.merged_cell_ranges
    return build_table(worksheet, merged_ranges, name, expected_names)


def _load_non_empty_sheets(
    file: IO[bytes], name: str, sheet: str | None
) -> tuple[list[CalamineSheet], dict[str, SheetScan]]:
    """Return the selected sheets that have cells, and for OpenDocument the scans by title.

    Each sheet is scanned before calamine allocates it, which for OpenDocument happens as soon as
    the workbook is opened.
    """
    import python_calamine as calamine

    archive = zipfile.ZipFile(file) if zipfile.is_zipfile(file) else None
    member_names = archive.namelist() if archive else []
    _reject_other_documents(member_names, name)
    ods_scans = scan_ods_sheets(archive) if archive and "content.xml" in member_names else {}
    for scan in ods_scans.values():
        scan.check_density(name)
    file.seek(0)
    workbook = calamine.CalamineWorkbook.from_filelike(file)
    titles = _select_sheet_titles(workbook, sheet, name)
    if archive and "xl/workbook.xml" in member_names:
        for title in titles:
            scan_xlsx_sheet(archive, title).check_density(name)
    sheets = [
        workbook.get_sheet_by_name(title, load_merged_cells=not ods_scans) for title in titles
    ]
    return [worksheet for worksheet in sheets if worksheet.start], ods_scans


def _reject_other_documents(member_names: list[str], name: str) -> None:
    """Raise InputError for the Office formats that have the same signature as a workbook."""
    if "word/document.xml" in member_names or "ppt/presentation.xml" in member_names:
        raise InputError(
            f"{name}: a Word or PowerPoint document, not a workbook. Copy its table into a "
            "spreadsheet, or save it as plain text."
        )


def _select_sheet_titles(workbook: CalamineWorkbook, sheet: str | None, name: str) -> list[str]:
    """Return the title that sheet names, even if hidden, or those of all visible worksheets."""
    import python_calamine as calamine

    titles = [
        metadata.name
        for metadata in workbook.sheets_metadata
        if metadata.typ == calamine.SheetTypeEnum.WorkSheet
        and (sheet is not None or metadata.visible == calamine.SheetVisibleEnum.Visible)
    ]
    return titles if sheet is None else [_match_sheet_title(titles, sheet, name)]


def _match_sheet_title(titles: list[str], sheet: str, name: str) -> str:
    """Return the title that equals sheet, or else the first that equals it after normalization."""
    if sheet in titles:
        return sheet
    for title in titles:
        if normalize_column_name(title) == normalize_column_name(sheet):
            return title
    raise InputError(f"{name}: no sheet named {sheet!r}. --sheet takes {format_list(titles)}.")
