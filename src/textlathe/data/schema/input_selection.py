"""Select the columns that hold a table's text and the second text of a pair."""

from textlathe.data.schema.column_names import (
    LABEL_NAMES,
    PAIR_NAMES,
    TEXT_NAMES,
    normalize_column_name,
)
from textlathe.data.schema.column_pool import ColumnPool
from textlathe.data.schema.column_statistics import compute_mean_length, is_free_text
from textlathe.data.schema.columns import Columns
from textlathe.data.schema.header_validation import reject_recurring_header, reject_sentence_header
from textlathe.runtime.formatting import format_list


def assign_input_columns(
    pool: ColumnPool, columns: Columns, model_columns: Columns | None
) -> tuple[list[int], int | None]:
    """Return the indices of the text columns and of the pair column, and remove them from pool.

    Raises:
        InputError: The columns are missing or ambiguous, or the table holds pairs for a model of
            single texts or vice versa.
    """
    text_names, pair_name = _choose_names(pool, columns, model_columns)
    pair_index = None if pair_name is None else pool.assign_column(pair_name)
    text_indices = [pool.assign_column(name) for name in text_names or [_infer_text_name(pool)]]

    if model_columns is not None:
        if model_columns.pair is None and pair_index is not None:
            raise pool.build_error(
                "the model reads single texts, not pairs. Name one column with --text"
            )
        if model_columns.pair is not None and pair_index is None:
            raise pool.build_error(
                f"the model reads pairs ({format_list(model_columns.input_names)}). Name both "
                "with --text and --pair"
            )
    return text_indices, pair_index


def _choose_names(
    pool: ColumnPool, columns: Columns, model_columns: Columns | None
) -> tuple[tuple[str, ...], str | None]:
    """Return the user's text and pair names, or else the model's, or else a conventional pair."""
    text_names = columns.text
    pair_name = columns.pair
    if model_columns is not None:
        model_pair_name = model_columns.pair
        if pair_name is None and model_pair_name is not None:
            pair_name = model_pair_name if pool.has_columns([model_pair_name]) else None
        if not text_names and pool.has_columns(model_columns.text):
            text_names = model_columns.text
        if not text_names and len(model_columns.text) > 1 and pool.table.has_header:
            raise pool.build_error(
                f"the model reads the columns {format_list(model_columns.text)} together. "
                "Name the ones to read here with --text"
            )
    if not text_names:
        for first_key, second_key in PAIR_NAMES:
            is_compatible = pair_name is None or normalize_column_name(pair_name) == second_key
            if is_compatible and pool.has_columns([first_key, second_key]):
                return (first_key,), second_key
    return text_names, pair_name


def _infer_text_name(pool: ColumnPool) -> str:
    """Return the name of the only plausible text column, or raise InputError."""
    reject_recurring_header(pool)
    if pool.is_labeled and len(pool.keys) == 1 and pool.keys[0] in LABEL_NAMES:
        raise pool.build_error("it has a label column but no text column")
    if pool.has_columns(["text"]):
        return "text"

    named_indices = pool.find_by_keys(TEXT_NAMES)
    free_text_indices = [
        index
        for index in pool.find_candidates()
        if pool.keys[index] not in LABEL_NAMES and is_free_text(pool.get_sample_cells(index))
    ]
    if len(named_indices) == 1:
        # A longer text in another column, such as "passage" beside "question", would be ignored.
        named_length = compute_mean_length(pool.get_sample_cells(named_indices[0]))
        lengths = (compute_mean_length(pool.get_sample_cells(i)) for i in free_text_indices)
        if all(length <= named_length for length in lengths):
            return pool.table.header[named_indices[0]]
    elif not named_indices:
        # In labeled data, a first-row label that does not recur shows that the row is a header,
        # so a long name such as a survey question is accepted.
        if not pool.is_labeled:
            reject_sentence_header(pool)
        candidates = pool.unassigned_indices if len(pool.keys) == 1 else free_text_indices
        if len(candidates) == 1:
            return pool.table.header[candidates[0]]

    reject_sentence_header(pool)
    if pool.is_labeled:
        raise pool.build_error(
            "the text column is not obvious. Name it with --text (repeat it to join columns; "
            "--pair names a second text), and the label with --label"
        )
    raise pool.build_error(
        "the text column is not obvious. Name it with --text (repeat it to join columns)"
    )
