"""Download 20 Newsgroups through scikit-learn, as a fallback for the copy on the hub."""

from collections.abc import Iterator

from textlathe.data.io.table import NumberedRow, Table
from textlathe.errors import InputError


def read_newsgroups(source: str, split: str) -> Table:
    """Return split with the columns and the preprocessing of SetFit/20_newsgroups."""
    if split not in ("train", "test"):
        raise InputError(f"{source}: 20newsgroups has the splits train and test, not {split!r}.")
    from sklearn.datasets import fetch_20newsgroups

    try:
        posts = fetch_20newsgroups(subset=split, remove=("headers", "footers", "quotes"))
    except OSError as error:
        raise InputError(
            f"{source}: the dataset could not be loaded from the hub or through scikit-learn: "
            f"{error}."
        ) from error
    labels = (posts.target_names[target] for target in posts.target)
    rows: Iterator[NumberedRow] = (
        (row_number, [text, label, label])
        for row_number, (text, label) in enumerate(zip(posts.data, labels, strict=True), 1)
    )
    header = ["text", "label", "label_text"]
    return Table(source, header, rows, location_unit="row", has_keyed_columns=True)
