"""Compressed files and zip archives."""

import bz2
import gzip
import io
import lzma
import zipfile
from compression import zstd

import pytest

from textlathe.data.dataset_reading import read_dataset
from textlathe.errors import InputError

CSV_CONTENT = "text,label\none,a\ntwo,b\n"


def make_zip(members):
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as archive:
        for name, text in members.items():
            archive.writestr(name, text)
    return content.getvalue()


CONTENT_BY_FILE_NAME = {
    "a.zip": make_zip({"d/a.csv": CSV_CONTENT, "__MACOSX/d/._a.csv": "x", "README.md": "About"}),
    "a.csv.bz2": bz2.compress(CSV_CONTENT.encode()),
    "a.csv.xz": lzma.compress(CSV_CONTENT.encode()),
    "a.csv.zst": zstd.compress(CSV_CONTENT.encode()),
    "compressed.csv": gzip.compress(CSV_CONTENT.encode()),
    "decompressed.csv.gz": CSV_CONTENT,
}


@pytest.mark.parametrize("name", CONTENT_BY_FILE_NAME)
def test_compression_is_detected_by_signature(write_file, name):
    dataset = read_dataset([write_file(name, CONTENT_BY_FILE_NAME[name])])
    assert dataset.inputs.first == ["one", "two"]
    assert dataset.targets == ["a", "b"]


INVALID_FILES = {
    "two.zip": (make_zip({"a.csv": CSV_CONTENT, "b.csv": CSV_CONTENT}), "2 files .*Extract it"),
    "a.docx": (make_zip({"[Content_Types].xml": "", "word/document.xml": ""}), "Word"),
    "cut.csv.xz": (lzma.compress(CSV_CONTENT.encode())[:40] + bytes(40), "decompression failed"),
}


@pytest.mark.parametrize("name", INVALID_FILES)
def test_invalid_archive_error_names_the_file_and_the_cause(write_file, name):
    content, cause = INVALID_FILES[name]
    with pytest.raises(InputError, match=f"{name}.*{cause}"):
        read_dataset([write_file(name, content)])


@pytest.fixture(scope="module")
def compressed_long_line():
    return gzip.compress(b"a" * 33_000_000, compresslevel=1)


@pytest.mark.parametrize("name", ["a.csv.gz", "a.txt.gz", "a.jsonl.gz"])
def test_decompressed_line_above_max_length_is_rejected(
    write_file, compressed_long_line, monkeypatch, name
):
    monkeypatch.setattr("textlathe.data.io.json_records._MAX_LINE_LENGTH", 1000)
    path = write_file(name, compressed_long_line)
    with pytest.raises(InputError, match="line 1: the line is longer than the limit"):
        read_dataset([path])
