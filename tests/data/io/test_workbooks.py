"""Excel and OpenDocument workbooks: sheet selection, and stray, merged and error cells."""

import random
import zipfile

import pytest
import xlsxwriter

from textlathe.data.dataset_reading import read_dataset
from textlathe.data.prediction_input import open_prediction_input
from textlathe.data.schema.columns import Columns
from textlathe.errors import InputError

ROWS = [["text", "label"], ["one", "a"], ["two", "b"], ["three", "a"]]
TEXTS = ["one", "two", "three"]
LAST_ROW_INDEX = 1_048_575


@pytest.fixture
def workbook_path(tmp_path):
    return str(tmp_path / "a.xlsx")


def add_table(workbook, title=None, rows=ROWS):
    sheet = workbook.add_worksheet(title)
    for row_index, row in enumerate(rows):
        sheet.write_row(row_index, 0, row)
    return sheet


def read_rows(workbook_path):
    return [
        row
        for rows, _ in open_prediction_input([workbook_path], Columns(("text",)))
        for row in rows
    ]


def test_sheet_option_selects_among_sheets_with_data(workbook_path):
    with xlsxwriter.Workbook(workbook_path) as workbook:
        workbook.add_worksheet("Empty")
        workbook.add_worksheet("Notes").write_row(0, 0, ["Read me"])
        sheet = workbook.add_worksheet("Data")
        rows = [["Survey"], ["Text", "Label"], ["a", 1.0], [42, 2.5]]
        for row_index, cells in enumerate(rows, 2):
            sheet.write_row(row_index, 1, cells)
    dataset = read_dataset([workbook_path], sheet="data")
    assert dataset.inputs.first == ["a", "42"]
    assert repr(dataset.targets) == "[1, 2.5]"  # repr distinguishes 1 from 1.0
    with pytest.raises(InputError, match=r"'Notes', 'Data'\. Choose one with --sheet"):
        read_dataset([workbook_path])
    with pytest.raises(InputError, match="no sheet named 'Other'"):
        read_dataset([workbook_path], sheet="Other")


@pytest.mark.parametrize("seed", range(12))
def test_stray_cell_adds_no_rows(seed, workbook_path):
    rng = random.Random(seed)
    with xlsxwriter.Workbook(workbook_path) as workbook:
        row_index = rng.choice([500, 50_000, LAST_ROW_INDEX])
        add_table(workbook).write(row_index, rng.randrange(4), rng.choice([" ", "x", 0]))
    assert read_rows(workbook_path) == ROWS[1:]


def test_skipped_stray_cell_is_reported(workbook_path):
    with xlsxwriter.Workbook(workbook_path) as workbook:
        add_table(workbook).write("A9000", "x")
    (warning,) = read_dataset([workbook_path]).warnings
    assert warning.endswith("Skipped 1 stray cell far below the table: 'A9000'.")


def test_rows_after_a_long_gap_are_read(workbook_path):
    with xlsxwriter.Workbook(workbook_path) as workbook:
        add_table(workbook).write_row(9000, 0, ["four", "b"])
    assert read_rows(workbook_path) == [*ROWS[1:], ["four", "b"]]


def test_stray_cell_far_right_adds_one_column(workbook_path):
    with xlsxwriter.Workbook(workbook_path) as workbook:
        add_table(workbook).write("XFD2", "x")
    assert read_rows(workbook_path)[0] == ["one", "a", "x"]


def test_far_corner_cell_is_rejected_in_its_own_sheet_only(workbook_path):
    with xlsxwriter.Workbook(workbook_path) as workbook:
        add_table(workbook, "R&D").write("XFD1048576", "x")
        bold = workbook.add_format({"bold": True})
        add_table(workbook, "Clean").write_blank("XFD1048576", None, bold)
    with pytest.raises(InputError, match=r"stray cell .*'R&D' to XFD1048576"):
        read_dataset([workbook_path], sheet="R&D")
    assert read_dataset([workbook_path], sheet="Clean").inputs.first == TEXTS


def test_error_cells_are_blank_and_reported(workbook_path):
    with xlsxwriter.Workbook(workbook_path) as workbook:
        sheet = add_table(workbook)
        sheet.write_formula("A2", "=-late", None, "#NAME?")
        sheet.write_formula("B3", "=NA()", None, "#N/A")
    dataset = read_dataset([workbook_path])
    assert dataset.inputs.first == ["", "three"]
    assert dataset.unlabeled_row_count == 1
    assert "2 error cells as blank: '#NAME? in A2', '#N/A in B3'" in dataset.warnings[0]


def test_merged_label_applies_to_each_of_its_rows(workbook_path):
    with xlsxwriter.Workbook(workbook_path) as workbook:
        sheet = add_table(workbook, rows=[[], *ROWS])
        sheet.merge_range("A1:B1", "Tickets")
        sheet.merge_range("B4:B20", "c")
    assert read_rows(workbook_path) == [["one", "a"], ["two", "c"], ["three", "c"]]


def write_ods(workbook_path, rows_xml):
    namespaces = " ".join(
        f'xmlns:{name}="urn:oasis:names:tc:opendocument:xmlns:{name}:1.0"'
        for name in ("office", "table", "text")
    )
    with zipfile.ZipFile(workbook_path, "w") as archive:
        archive.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        archive.writestr("META-INF/manifest.xml", "<manifest/>")
        archive.writestr(
            "content.xml",
            f"<office:document-content {namespaces}><office:body><office:spreadsheet>"
            f'<table:table table:name="Data">{rows_xml}</table:table>'
            "</office:spreadsheet></office:body></office:document-content>",
        )


def format_ods_row(*cells):
    return f"<table:table-row>{''.join(cells)}</table:table-row>"


def format_ods_cell(text, attributes=""):
    return (
        f'<table:table-cell office:value-type="string" {attributes}>'
        f"<text:p>{text}</text:p></table:table-cell>"
    )


def test_opendocument_merged_cell_is_filled_and_far_stray_cell_is_rejected(tmp_path):
    workbook_path = str(tmp_path / "a.ods")
    merged_cell = format_ods_cell("a", 'table:number-rows-spanned="2"')
    rows_xml = (
        format_ods_row(format_ods_cell("text"), format_ods_cell("label"))
        + format_ods_row(format_ods_cell("one"), merged_cell)
        + format_ods_row(format_ods_cell("two"), "<table:covered-table-cell/>")
        + '<table:table-row table:number-rows-repeated="999996"><table:table-cell/>'
        + "</table:table-row>"
    )
    write_ods(workbook_path, rows_xml)
    assert read_rows(workbook_path) == [["one", "a"], ["two", "a"]]
    gap = '<table:table-cell table:number-columns-repeated="90"/>'
    write_ods(workbook_path, rows_xml + format_ods_row(gap, format_ods_cell("x")))
    with pytest.raises(InputError, match=r"stray cell .* to CM1000000"):
        read_rows(workbook_path)
