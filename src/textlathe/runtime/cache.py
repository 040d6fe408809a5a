"""Locate the directory in which embeddings and tokenized corpora are cached between runs."""

import os
import tempfile
from pathlib import Path

import platformdirs


def get_cache_directory() -> Path | None:
    """Return the cache directory, or None if it is not writable and nothing can be cached."""
    directory = Path(os.environ.get("TEXTLATHE_CACHE") or platformdirs.user_cache_dir("textlathe"))
    try:
        directory.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=directory).close()
    except OSError:
        return None
    return directory
