"""The columns of a table that have not been assigned a role (text, pair or label) yet."""

from collections.abc import Collection, Sequence

from textlathe.data.io import annotation_tables
from textlathe.data.io.cells import Cell
from textlathe.data.io.table import Table
from textlathe.data.schema.column_names import normalize_column_name
from textlathe.data.schema.column_statistics import SAMPLE_ROW_COUNT
from textlathe.errors import InputError
from textlathe.runtime.formatting import format_list


class ColumnPool:
    """Looks up a table's unassigned columns, and ensures that each is assigned at most once.

    Attributes:
        table: The table, whose rows are not consumed.
        is_labeled: Whether the table must have a label column.
        keys: The normalized name of each column.
        unassigned_indices: The columns that have a name and no role yet.
        sample_rows: The first rows of the table.
        metadata_keys: The keys of the metadata columns, if an annotation tool wrote the table.
    """

    def __init__(self, table: Table, *, is_labeled: bool) -> None:
        self.table = table
        self.is_labeled = is_labeled
        self.keys = [normalize_column_name(name) for name in table.header]
        self.unassigned_indices = [index for index, key in enumerate(self.keys) if key]
        self.sample_rows = table.peek_rows(SAMPLE_ROW_COUNT)
        self.metadata_keys = annotation_tables.get_metadata_keys(table)

    def get_sample_cells(self, column_index: int) -> list[Cell]:
        return [row[column_index] for row in self.sample_rows]

    def find_candidates(self) -> list[int]:
        """Return the unassigned columns that are not an annotation tool's metadata."""
        return [i for i in self.unassigned_indices if self.keys[i] not in self.metadata_keys]

    def find_by_keys(self, keys: Collection[str]) -> list[int]:
        """Return the unassigned columns whose normalized name is in keys."""
        return [index for index in self.unassigned_indices if self.keys[index] in keys]

    def find_by_name(self, name: str) -> list[int]:
        """Return the unassigned columns with exactly this name, or else with its key."""
        header = self.table.header
        exact_matches = [i for i in self.unassigned_indices if header[i].strip() == name.strip()]
        return exact_matches or self.find_by_keys({normalize_column_name(name)})

    def has_columns(self, names: Sequence[str]) -> bool:
        """Return whether each of names matches an unassigned column."""
        return all(self.find_by_keys({normalize_column_name(name)}) for name in names)

    def assign_column(self, name: str) -> int:
        """Remove the column with this name from the pool, and return its index.

        Raises:
            InputError: The name matches no unassigned column, or several.
        """
        matches = self.find_by_name(name)
        if len(matches) > 1:
            raise self.build_error(f"{len(matches)} columns are named {name!r}. Rename all but one")
        if not matches:
            key = normalize_column_name(name)
            if key and key in self.keys:
                raise self.build_error(f"column {name!r} is named twice, but can have one role")
            message = f"no column named {name!r}"
            if "," in name and self.has_columns([part.strip() for part in name.split(",")]):
                message += ". For several columns, repeat the option, as in --text A --text B"
            raise self.build_error(message)
        self.unassigned_indices.remove(matches[0])
        return matches[0]

    def build_error(self, message: str) -> InputError:
        """Return an error that puts message between the table's name and a list of its columns."""
        names = format_list(name.strip() for name in self.table.header if name.strip())
        return InputError(f"{self.table.name}: {message}. Its columns are {names}.")
