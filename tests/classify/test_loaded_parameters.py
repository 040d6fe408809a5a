"""A loaded classifier has the column parameters with which it was trained."""

import pytest
from sklearn.base import clone

from textlathe import InputError, load


def test_clone_keeps_the_group_column(make_dataset, write_csv, run_cli, tmp_path):
    texts, labels = make_dataset(120)
    customers = [f"C{index // 3}" for index in range(120)]
    path = write_csv("data.csv", ["text", "label", "customer"], texts, labels, customers)
    directory = tmp_path / "model"
    run_cli("train", path, "--model", "ngram", "--group-column", "customer", "--out", directory)
    classifier = clone(load(directory))
    assert (classifier.group_column, classifier.date_column) == ("customer", None)
    with pytest.raises(InputError, match=r"set_params\(group_column=None\)"):
        classifier.fit(texts, labels)
