"""Files that were concatenated, with a header and a byte order mark for each part."""

import pytest

from textlathe.data.dataset_reading import read_dataset

FIRST_PART = "text,label\nlate parcel,shipping\n"
EXPECTED_COLUMNS = (["late parcel", "double charge"], ["shipping", "billing"])


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize(
    ("second_part", "expected_warning"),
    [
        ("text,label\ndouble charge,billing\n", "Skipped 1 row equal to the header"),
        ('"Text","Label"\r\n"double charge","billing"\r\n', "Skipped 1 row equal to the header"),
        ("label,text\nbilling,double charge\n", "another column order (line 3)"),
    ],
)
def test_each_part_is_read_by_its_header(write_file, second_part, expected_warning, encoding):
    content = FIRST_PART.encode(encoding) + second_part.encode(encoding)
    dataset = read_dataset([write_file("a.csv", content)])
    assert (dataset.inputs.first, dataset.targets) == EXPECTED_COLUMNS
    assert expected_warning in dataset.warnings[0]


def test_column_order_is_restored_by_a_third_header(write_file):
    content = "id,text,label\n1,a,x\nid,label,text\n2,y,b\nid,text,label\n3,c,x\n"
    dataset = read_dataset([write_file("a.csv", content)])
    assert dataset.inputs.first == ["a", "b", "c"]
    assert dataset.targets == ["x", "y", "x"]


def test_header_with_other_names_is_reported(write_file):
    dataset = read_dataset([write_file("a.csv", f"{FIRST_PART}message,category\nhi,other\n")])
    assert "Read line 3 as data" in dataset.warnings[0]


def test_json_lines_with_bom_on_every_line_are_read(write_file):
    line = '\ufeff{{"text": "{}", "label": "{}"}}\n'
    content = "".join(map(line.format, *EXPECTED_COLUMNS, strict=True))
    dataset = read_dataset([write_file("a.jsonl", content)])
    assert (dataset.inputs.first, dataset.targets) == EXPECTED_COLUMNS
