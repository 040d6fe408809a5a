"""Format detection: one table in every supported format, and files that cannot be read."""

import gzip
import json

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from textlathe.data.dataset_reading import read_dataset
from textlathe.errors import InputError

TEXTS = ["The crème brûlée was cold", "Lovely staff, and it’s only £9", 'A 12" pizza for two']
LABELS = ["bad", "good", "good"]
RECORDS = [{"text": text, "label": label} for text, label in zip(TEXTS, LABELS, strict=True)]
CSV_CONTENT = f'text,label\n{TEXTS[0]},bad\n"{TEXTS[1]}",good\n"A 12"" pizza for two",good\n'


def format_lines(template):
    return "".join(template.format(**record) + "\n" for record in RECORDS)


CONTENT_BY_FILE_NAME = {
    "plain.csv": CSV_CONTENT,
    "windows.csv": CSV_CONTENT.replace("\n", "\r\n").encode("utf-8-sig"),
    "legacy.csv": CSV_CONTENT.encode("cp1252"),
    "old_mac.csv": CSV_CONTENT.replace("\n", "\r"),
    "packed.csv.gz": gzip.compress(CSV_CONTENT.encode()),
    "title.csv": "Feedback,\nExported,Monday\n\n" + CSV_CONTENT + ",\n\n",
    "joined.csv": CSV_CONTENT.replace("bad\n", "bad\ntext,label\n"),
    "spaced.csv": CSV_CONTENT.replace("text,label", "text, label").replace(",good", ', "good"'),
    "semicolons.csv": "sep=;\n LABEL ;Text;\n" + format_lines("{label};{text};"),
    "unicode.txt": ("text\tlabel\n" + format_lines("{text}\t{label}")).encode("utf-16"),
    "fasttext.train": format_lines("__label__{label} {text}"),
    "lines.jsonl": "\n\n".join(map(json.dumps, RECORDS)),
    "lines.json": "\n".join(map(json.dumps, RECORDS)),
    "array.json": json.dumps(RECORDS, indent=2),
    "wrapped.json": json.dumps({"version": 1, "data": RECORDS}),
    "columns.json": json.dumps({"text": TEXTS, "label": LABELS}),
    "pandas.json": json.dumps({"text": dict(enumerate(TEXTS)), "label": dict(enumerate(LABELS))}),
}


@pytest.mark.parametrize("name", CONTENT_BY_FILE_NAME)
def test_every_format_yields_the_same_dataset(write_file, name):
    dataset = read_dataset([write_file(name, CONTENT_BY_FILE_NAME[name])])
    assert dataset.inputs.first == TEXTS
    assert dataset.targets == LABELS
    assert dataset.unlabeled_row_count == 0


SHORT_TABLE_BY_FILE_NAME = {
    "table.md": "|text|label|\n|:---|---|\n|one|a|\n|two|b|\n",
    "split.json": json.dumps({"columns": ["text", "label"], "data": [["one", "a"], ["two", "b"]]}),
}


@pytest.mark.parametrize("name", SHORT_TABLE_BY_FILE_NAME)
def test_markdown_table_and_pandas_split_layout_are_read(write_file, name):
    dataset = read_dataset([write_file(name, SHORT_TABLE_BY_FILE_NAME[name])])
    assert dataset.inputs.first == ["one", "two"]
    assert dataset.targets == ["a", "b"]


@pytest.mark.parametrize(
    "text", ["<meta charset=koi8-r> déjà vu", "a +AGE- b ~{x~}", "a\x1b[0m\0b"]
)
def test_markup_and_escapes_in_a_cell_do_not_change_the_encoding(write_file, text):
    path = write_file("a.csv", f"{CSV_CONTENT}{text},bad\n")
    assert read_dataset([path]).inputs.first == [*TEXTS, text]


# The content of each file, and a pattern for the cause in its error message.
INVALID_FILES = {
    "empty.csv": ("", "the file is empty"),
    "blank.csv": ("\ufeff\n \n", "the file is empty"),
    "header.csv": ("text,label\n", "no data rows"),
    "headless.csv": ("so good,a\nso bad,b\nall fine,a\n", "no header row with the text and label"),
    "single.csv": ("text\nwell, well\nso, so\n", "no label column"),
    "unlabeled.csv": ("text,label\none,\n", "no row has a label"),
    "long.csv": ('text,label\n"a\nb",c\nd,e,f\n', "line 4: 3 cells where the header has 2"),
    "short.csv": ("Title\ntext,label\na,b\nc\n", "line 4: 1 cell where the header has 2"),
    "quote.csv": ('text,label\na,b\n"c,d\ne,f\n', "line 3: a quote is never closed"),
    "mixed.csv": (
        (CSV_CONTENT + "a,b\n" * 60_000).encode() + b"\xe9,b\n",
        "line 60005: not valid utf-8",
    ),
    "junk.csv": (bytes(range(256)) * 4, "not a text file"),
    "cut.csv.gz": (gzip.compress(CSV_CONTENT.encode())[:30], "cannot be read"),
    "cut.jsonl": ('{"text": "a", "label": 1}\n{"text": "b', "line 2: not valid JSON"),
    "first.jsonl": ('{"text": "a", "lab\n{"text": "b"}\n', "line 1: not valid JSON"),
    "half.json": ('[\n{"text": "\\ud83d\\ude00"},\n{"text": "\\ud83d"}]', "line 3: .*surrogate"),
    "deep.json": ("[" * 100_000, "nested too deeply"),
    "numbers.json": ("[1, 2]", "record 1: expected an object"),
    "nested.json": ('[{"text": ["a"], "label": 1}]', "record 1: column 'text' holds a list"),
    "broken.xlsx": (b"PK\x03\x04 and no more", "not a readable Excel workbook"),
    "broken.parquet": (b"PAR1 and no more", "not a readable Parquet file"),
    "a.pdf": (b"%PDF-1.7\n\xe2\xe3\x00\x01", "application/pdf"),
    "fenced.csv": ("```csv\ntext,label\none,a\ntwo,b\n```\n", "Markdown code fence"),
    "a.spacy": (b"x\x9c\x00", "DocBin"),
    "splits.json": (json.dumps({"train": [{"text": "a"}], "test": [{"text": "b"}]}), "are splits"),
    "glued.txt": ("__label__a,one text\n__label__b,two\n", "line 1: no space after the label"),
    "once.txt": ("__label__a one\n__label__a,two words\n", "line 2: no space after the label"),
    "unspaced.txt": ("__label__a你好\n__label__b再见\n", "line 1: no space after the label"),
}


@pytest.mark.parametrize("name", INVALID_FILES)
def test_invalid_file_error_names_the_file_and_the_cause(write_file, name):
    content, cause = INVALID_FILES[name]
    with pytest.raises(InputError, match=f"{name}.*{cause}"):
        read_dataset([write_file(name, content)])


def test_pattern_reads_shards_of_different_formats(tmp_path):
    pq.write_table(pa.table({"text": ["a", "b"], "label": [0, 1]}), tmp_path / "part0.parquet")
    (tmp_path / "part1.csv").write_text("Label,Text\n1,c\n")
    (tmp_path / "part2.csv").write_text("label,text\n")
    dataset = read_dataset([str(tmp_path / "part*")])
    assert dataset.inputs.first == ["a", "b", "c"]
    assert dataset.targets == [0, 1, 1]
