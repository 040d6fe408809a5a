"""Reading the documents of a corpus from files, tables, directories and Python objects."""

import gzip
import json
import shutil
import zipfile

import pandas as pd
import pytest

from textlathe import InputError
from textlathe.data.corpus.reading import convert_to_corpus, read_corpus

TEXT = "Café crème, s'il vous plaît; déjà vu à l'hôtel.\n\nSecond, short line\n" * 30
ENCODED_FILES = {
    "plain.txt": TEXT.encode(),
    "windows.txt": TEXT.replace("\n", "\r\n").encode("cp1252"),
    "mac.txt": TEXT.replace("\n", "\r").encode(),
    "bom.md": TEXT.encode("utf-8-sig"),
    "notepad.txt": TEXT.encode("utf-16"),
    "compressed.txt.gz": gzip.compress(TEXT.encode()),
    "no-suffix": TEXT.encode(),
}
USER_MESSAGE = {"role": "user", "content": "Why?"}
ASSISTANT_MESSAGE = {"role": "assistant", "content": [{"type": "text", "text": "Because."}]}


@pytest.fixture
def read_documents(list_documents):
    def read_documents(source, log=print, **options):
        return list_documents(read_corpus([str(source)], log, **options))

    return read_documents


@pytest.mark.parametrize("file_name", ENCODED_FILES)
def test_text_file_is_one_document_in_any_encoding(read_documents, write_file, file_name):
    assert read_documents(write_file(file_name, ENCODED_FILES[file_name])) == [TEXT]


def test_each_row_of_a_table_is_a_document(read_documents, write_csv, write_file):
    texts = ["first\r\nrow", " ", "third, row"]
    csv_path = write_csv("rows.csv", ["id", "text", "title"], [1, 2, 3], texts, "abc")
    jsonl_path = write_file("records", "".join(json.dumps({"text": text}) + "\n" for text in texts))
    assert read_documents(csv_path) == read_documents(jsonl_path) == ["first\nrow", "third, row"]
    assert read_documents(csv_path, text_columns=["title", "text"])[-1] == "c\nthird, row"


@pytest.mark.parametrize(
    "record",
    [
        {"completion": "Because.", "prompt": "Why?", "id": 7},
        {"instruction": "Why?", "input": "", "output": "Because."},
        {"Question": "Why?", "Answer": "Because."},
        {"prompt": [USER_MESSAGE], "completion": [ASSISTANT_MESSAGE]},
        {"messages": [USER_MESSAGE, ASSISTANT_MESSAGE]},
        {"conversations": [{"from": "human", "value": "Why?"}, {"value": "Because."}]},
        {"prompt": "Why?", "completion": "Because.", "text": "Why?\nBecause."},
    ],
)
def test_prompt_and_completion_are_one_document(read_documents, list_documents, write_file, record):
    expected = ["Why?\nBecause."]
    assert read_documents(write_file("a.jsonl", json.dumps(record))) == expected
    assert list_documents(convert_to_corpus(pd.DataFrame([record]), print)) == expected


def test_text_option_overrides_dialogue_columns(read_documents, write_csv):
    path = write_csv("a.csv", ["prompt", "completion"], ["Why?"], ["Because."])
    assert read_documents(path) == ["Why?\nBecause."]
    assert read_documents(path, text_columns=["completion"]) == ["Because."]


def test_unread_text_column_is_reported(read_documents, write_csv):
    path = write_csv("a.csv", ["text", "reply"], ["a b", "c d"], ["one two", "three four"])
    messages = []
    assert read_documents(path, log=messages.append) == ["a b", "c d"]
    assert "The text in 'reply' is not read" in messages[-1]


@pytest.mark.parametrize(("member_name", "content"), [("a.txt", "one"), ("a.csv", "text\none\n")])
def test_zip_member_is_read_by_its_suffix(read_documents, tmp_path, member_name, content):
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
        archive.writestr(member_name, content)
    assert read_documents(tmp_path / "a.zip") == ["one"]


def test_directory_is_read_recursively_and_unreadable_files_are_reported(read_documents, tmp_path):
    directory = tmp_path / "notes"
    (directory / "deep").mkdir(parents=True)
    for name, text in {"a.txt": "one", "deep/b.rst": "two", ".hidden": "x", "empty": ""}.items():
        (directory / name).write_text(text)
    (directory / "photo.png").write_bytes(b"\x89PNG\r\n\x1a\n" + bytes(range(256)) * 9)
    messages = []
    assert read_documents(directory, log=messages.append) == ["one", "two"]
    assert len(messages) == 1
    assert "photo.png" in messages[0]


def test_nested_model_directory_is_skipped(read_documents, language_model_directory, tmp_path):
    shutil.copytree(language_model_directory, tmp_path / "notes/runs/last")
    (tmp_path / "notes/a.txt").write_text("one")
    assert read_documents(tmp_path / "notes") == ["one"]


@pytest.mark.parametrize("documents", [[], ["", " \n"], "one string", iter([b"bytes"]), 7])
def test_invalid_documents_raise_input_error(documents):
    with pytest.raises(InputError):
        convert_to_corpus(documents, print)


def test_rows_of_a_line_dataset_form_one_document(read_documents, monkeypatch):
    datasets = pytest.importorskip("datasets")

    def load_dataset(path, name, *, split):
        assert (path, name, split) == ("Salesforce/wikitext", "wikitext-2-raw-v1", "test")
        return datasets.Dataset.from_dict({"text": [" = Title = \n", "", " Words .\n"]})

    monkeypatch.setattr(datasets, "load_dataset", load_dataset)
    assert read_documents("wikitext2:test") == [" = Title = \n\n Words .\n"]
