"""The dataset of `textlathe demo`: the standard library's docstrings, labeled by topic.

Every Python installation has them, so the demo needs no download.
"""

import ast
import random
import sysconfig
from collections.abc import Iterator
from pathlib import Path

from textlathe.data.io.writers import open_writer
from textlathe.errors import InputError

_MODULES_BY_LABEL = {
    "concurrency": "asyncio concurrent multiprocessing queue sched subprocess threading",
    "dates": "calendar datetime _pydatetime _strptime zoneinfo",
    "debugging": "bdb dis inspect pdb pstats timeit trace traceback tracemalloc",
    "email": "email imaplib mailbox poplib smtplib",
    "files": "fileinput glob gzip pathlib shutil tarfile tempfile zipfile",
    "importing": "importlib pkgutil runpy zipimport",
    "logging": "logging",
    "markup": "html xml",
    "networks": "ftplib http ipaddress socket socketserver ssl urllib wsgiref",
    "numbers": "_pydecimal fractions numbers random statistics",
    "testing": "doctest unittest",
}
_MIN_WORD_COUNT = 5  # a shorter docstring is skipped
_MAX_WORD_COUNT = 60  # a longer one is truncated
_TEST_FRACTION = 0.2


def write_demo(parent_directory: Path) -> tuple[Path, Path]:
    """Write train.csv and test.csv to a new subdirectory, and return their paths."""
    labels_by_text = {
        text: label
        for label, module_names in _MODULES_BY_LABEL.items()
        for module_name in module_names.split()
        for text in _iterate_docstrings(module_name)
    }
    if not labels_by_text:
        raise InputError(
            "The demo dataset is built from the standard library's .py files, which this Python "
            "installation lacks."
        )
    rows: list[list[object]] = [[text, label] for text, label in labels_by_text.items()]
    random.Random(0).shuffle(rows)
    test_row_count = int(len(rows) * _TEST_FRACTION)

    directory = _choose_unused_directory(parent_directory)
    train_path = directory / "train.csv"
    test_path = directory / "test.csv"
    with open_writer(train_path, ["text", "label"]) as writer:
        writer.write_rows(rows[test_row_count:])
    with open_writer(test_path, ["text", "label"]) as writer:
        writer.write_rows(rows[:test_row_count])
    return train_path, test_path


def _choose_unused_directory(parent_directory: Path) -> Path:
    """Return the first of demo, demo-2, demo-3 and so on that does not exist."""
    directory = parent_directory / "demo"
    suffix = 1
    while directory.exists():
        suffix += 1
        directory = parent_directory / f"demo-{suffix}"
    return directory


def _iterate_docstrings(module_name: str) -> Iterator[str]:
    """Yield the docstrings of a module or package, which is parsed and never imported."""
    library_directory = Path(sysconfig.get_path("stdlib"))
    paths = list(library_directory.glob(f"{module_name}.py"))
    paths += library_directory.glob(f"{module_name}/**/*.py")
    for path in sorted(paths):
        if "test" in path.relative_to(library_directory).parts:
            continue
        for node in ast.walk(ast.parse(path.read_bytes())):
            if isinstance(node, ast.ClassDef | ast.FunctionDef | ast.AsyncFunctionDef):
                words = (ast.get_docstring(node) or "").split()
                if len(words) >= _MIN_WORD_COUNT:
                    yield " ".join(words[:_MAX_WORD_COUNT])
