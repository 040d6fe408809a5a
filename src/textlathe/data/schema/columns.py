"""The names of a table's columns by role."""

from collections.abc import Mapping
from dataclasses import dataclass
from types import MappingProxyType
from typing import Literal, Self

from textlathe.storage.manifest import ColumnsRecord


@dataclass(frozen=True)
class Columns:
    """Column names by role. `resolve_columns` infers the roles that are left empty.

    Attributes:
        text: The columns that are joined with line breaks to form a row's text.
        pair: The column with the second text of a pair.
        label: One column of labels, or one 0/1 indicator column for each label.
    """

    text: tuple[str, ...] = ()
    pair: str | None = None
    label: tuple[str, ...] = ()

    def to_dict(self) -> ColumnsRecord:
        return {"text": self.text, "pair": self.pair, "label": self.label}

    @classmethod
    def from_dict(cls, names: ColumnsRecord) -> Self:
        return cls(text=tuple(names["text"]), pair=names["pair"], label=tuple(names["label"]))

    @property
    def input_names(self) -> tuple[str, ...]:
        """The columns that a model reads."""
        return self.text if self.pair is None else (*self.text, self.pair)


ANY_COLUMNS = Columns()  # infer every role

# Auxiliary columns guide training. A model does not read them, and metrics.json has their names.
type AuxiliaryRole = Literal["group", "date", "weight"]
type AuxiliaryColumns = Mapping[AuxiliaryRole, str]  # column names

NO_AUXILIARY_COLUMNS: AuxiliaryColumns = MappingProxyType({})


def build_auxiliary_columns(
    *, group: str | None, date: str | None, weight: str | None
) -> AuxiliaryColumns:
    """Return the column name of each role that has one."""
    names: dict[AuxiliaryRole, str | None] = {"group": group, "date": date, "weight": weight}
    return {role: name for role, name in names.items() if name is not None}
