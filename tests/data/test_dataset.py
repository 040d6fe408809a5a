"""The source locations and the digest of a dataset's rows."""

import csv
import hashlib
import io

from textlathe.data.dataset_reading import read_dataset
from textlathe.data.frames import convert_to_dataset


def test_label_errors_name_the_file_of_every_shard(run_cli, make_dataset, write_csv, tmp_path):
    paths = []
    for seed, name in enumerate(["a.csv", "b.csv"]):
        texts, labels = make_dataset(150, seed=seed)
        labels[3] = "technical"
        paths.append(write_csv(name, ["text", "label"], texts, labels))
    run_cli("train", *paths, "--model", "ngram", "--out", tmp_path / "model")
    output = run_cli("label-errors", tmp_path / "model", *paths).out
    errors = list(csv.DictReader(io.StringIO(output)))
    assert {error["place"] for error in errors[:2]} == {"a.csv, line 5", "b.csv, line 5"}


def test_location_includes_directory_when_file_names_collide(write_csv, tmp_path):
    paths = []
    for directory in ("may", "june"):
        (tmp_path / directory).mkdir()
        path = write_csv(f"{directory}/a.csv", ["text", "label"], ["x", "y"], ["", directory])
        paths.append(str(path))
    dataset = read_dataset(paths)
    locations = [dataset.format_location(row_index) for row_index in (0, 1)]
    assert locations == [f"{path}, line 3" for path in paths]


def test_digest_matches_that_of_saved_runs():
    dataset = convert_to_dataset([("a", "b"), ("c", "d")], [["x", "y"], []])
    assert dataset.digest == hashlib.sha256(b"a\0b\0x\0y\0\nc\0d\0\n").hexdigest()
