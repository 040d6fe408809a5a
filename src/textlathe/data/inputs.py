"""The one type in which model inputs travel, from the readers to the scorers."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain
from typing import Self, SupportsIndex


def normalize_text(text: str) -> str:
    """Return the form that duplicates share: they may differ in case and white space."""
    return " ".join(text.casefold().split())


@dataclass(frozen=True)
class InputBatch:
    """The inputs of some rows: single texts, or pairs of texts.

    Derive one batch from another only through these methods, which carry every field along.

    Attributes:
        first: The text of each row.
        second: The second text of each pair, or None for single texts.
    """

    first: list[str]
    second: list[str] | None = None

    def __len__(self) -> int:
        return len(self.first)

    @classmethod
    def concatenate(cls, batches: Sequence[Self]) -> Self:
        """Return the rows of batches, of which there must be at least one, in order."""
        batches_by_field = zip(*(batch.text_fields for batch in batches), strict=True)
        return batches[0].replace_text([list(chain(*field)) for field in batches_by_field])

    @property
    def text_fields(self) -> list[list[str]]:
        """One list of texts, or two for pairs."""
        return [self.first] if self.second is None else [self.first, self.second]

    def replace_text(self, text_fields: Sequence[list[str]]) -> Self:
        """Return these rows with other texts, which are given in the layout of text_fields."""
        second = None if self.second is None else text_fields[1]
        return replace(self, first=text_fields[0], second=second)

    def take(self, row_indices: Iterable[SupportsIndex]) -> Self:
        """Return the rows at row_indices, which may repeat."""
        indices = list(row_indices)
        return self.replace_text([[field[i] for i in indices] for field in self.text_fields])

    def slice_rows(self, start: int, stop: int) -> Self:
        """Return the rows from start up to stop."""
        return self.replace_text([field[start:stop] for field in self.text_fields])

    def iterate_chunks(self, chunk_size: int) -> Iterator[Self]:
        """Yield consecutive batches of at most chunk_size rows."""
        for start in range(0, len(self), chunk_size):
            yield self.slice_rows(start, start + chunk_size)

    def iterate_rows(self) -> Iterator[tuple[str, ...]]:
        """Yield the one or two texts of each row."""
        return zip(*self.text_fields, strict=True)

    def iterate_keys(self) -> Iterator[str]:
        """Yield for each row a string that its duplicates share, or "" if it has no text.

        Saved models hold hashes of these keys, so their form must not change.
        """
        for texts in self.iterate_rows():
            yield "\n".join(map(normalize_text, texts)).rstrip("\n")

    def is_contained_in(self, other: InputBatch) -> list[bool]:
        """Return whether other has a duplicate of each row. Empty rows never match."""
        known_keys = set(other.iterate_keys()) - {""}
        return [key in known_keys for key in self.iterate_keys()]
