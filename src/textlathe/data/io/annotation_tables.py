"""Interpret the columns that Label Studio and Prodigy add to their flat exports.

Prodigy stores the annotator's decision on each row in a column named "answer".
"""

from collections import Counter
from collections.abc import Iterator

from textlathe.data.io.cells import format_cell, is_blank
from textlathe.data.io.table import NumberedRow, Table
from textlathe.data.schema.column_names import normalize_column_name
from textlathe.errors import InputError
from textlathe.runtime.formatting import format_count

# Normalized column names.
_LABEL_STUDIO_KEYS = {
    "id", "annotationid", "annotator", "createdat", "updatedat", "leadtime", "agreement",
}  # fmt: skip
_PRODIGY_KEYS = {
    "answer", "inputhash", "taskhash", "viewid", "annotatorid", "sessionid", "timestamp",
    "options", "config", "meta", "score", "priority",
}  # fmt: skip
_PRODIGY_DECISIONS = {"accept", "reject", "ignore"}
_SAMPLE_ROW_COUNT = 200
_MAX_QUOTED_LENGTH = 80  # characters of a cell that an error message shows


def get_metadata_keys(table: Table) -> set[str]:
    """Return the normalized names of the metadata columns of an annotation tool's export."""
    if {"annotationid", "annotator"} <= set(map(normalize_column_name, table.header)):
        return _LABEL_STUDIO_KEYS
    return _PRODIGY_KEYS if _is_prodigy_export(table) else set()


def find_choice_column(table: Table) -> int | None:
    """Return the index of the column in which Prodigy's choice interface lists the labels."""
    if "accept" in table.header and _is_prodigy_export(table):
        return table.header.index("accept")
    return None


def clear_unaccepted_labels(table: Table, label_indices: list[int]) -> None:
    """Remove the label of each row that a Prodigy annotator rejected or ignored."""
    if not _is_prodigy_export(table):
        return
    decision_index = table.header.index("answer")
    # If the decision itself is the label, "reject" is a class.
    is_binary = decision_index in label_indices
    excluded_decisions = {"ignore"} if is_binary else {"reject", "ignore"}

    def clear_labels(rows: Iterator[NumberedRow]) -> Iterator[NumberedRow]:
        excluded_counts = Counter[str]()
        for row_number, cells in rows:
            text = format_cell(cells[decision_index])
            decision = normalize_column_name(text)
            if decision and decision not in _PRODIGY_DECISIONS:
                raise InputError(
                    f"{table.format_location(row_number)}: answer is "
                    f"{text[:_MAX_QUOTED_LENGTH]!r}, where Prodigy writes accept, reject or "
                    "ignore. Correct it."
                )
            if decision in excluded_decisions:
                excluded_counts[decision] += 1
                for index in label_indices:
                    cells[index] = None
            yield row_number, cells
        for decision, row_count in excluded_counts.items():
            warning = f"Excluded {format_count(row_count, 'row')} with answer={decision}."
            if decision == "reject":
                warning += " To classify accept against reject, pass --label answer."
            table.warnings.append(warning)

    table.rows = clear_labels(table.rows)


def _is_prodigy_export(table: Table) -> bool:
    if "answer" not in table.header or {"label", "accept"}.isdisjoint(table.header):
        return False
    if "_task_hash" in table.header:
        return True
    decision_index = table.header.index("answer")
    cells = [row[decision_index] for row in table.peek_rows(_SAMPLE_ROW_COUNT)]
    decisions = {normalize_column_name(format_cell(cell)) for cell in cells if not is_blank(cell)}
    return bool(decisions) and decisions <= _PRODIGY_DECISIONS
