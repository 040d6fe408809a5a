"""Find the header among the first rows of a delimited file or a sheet.

Exports often have a preamble of titles and metadata above the header. The default is the first
full-width row. A later row replaces it only on evidence from its column names or from the form of
the rows around it, because every row above the header is skipped.
"""

import re
from collections.abc import Callable, Sequence
from typing import NamedTuple

from textlathe.data.io.cells import Cell, is_blank
from textlathe.data.io.header_sample import HeaderSample
from textlathe.data.schema.column_names import KNOWN_NAMES, LABEL_NAMES
from textlathe.runtime.formatting import format_count

SAMPLE_ROW_COUNT = 200
_MAX_CANDIDATE_COUNT = 30  # only this many leading rows can be the header
_METADATA_LINE = re.compile(r"#|[\w ]{1,30}:\s")  # a comment, or "Exported: Monday"

type LocationFormatter = Callable[[int], str]  # from a row index to "line 3" or "row 3"


class NameMatches(NamedTuple):
    """The numbers of recognized column names in a row. Comparison is by expected_count first."""

    expected_count: int  # names that the user or the model specifies
    known_count: int  # conventional names, such as "text" and "label"

    @property
    def total(self) -> int:
        return self.expected_count + self.known_count


class Header(NamedTuple):
    """A row that is the header, or a candidate for it."""

    row_index: int
    name_matches: NameMatches
    resembles_data: bool
    alternative_index: int | None = None  # a later row that may be the header instead
    is_ambiguous: bool = False  # whether alternative_index is as likely as row_index


def find_header(rows: Sequence[Sequence[Cell]], expected_names: set[str]) -> Header:
    """Return the first full-width row, unless another early row is clearly the header."""
    sample = HeaderSample(rows, expected_names)
    first = _evaluate_row(sample, sample.first_full_width_index)
    candidate_count = min(len(rows), _MAX_CANDIDATE_COUNT)
    candidates = [_evaluate_row(sample, index) for index in range(candidate_count)]
    best = first
    for candidate in candidates:
        has_more_names = candidate.name_matches > best.name_matches
        if has_more_names and _is_named_header(sample, candidate, first):
            best = candidate
    if best != first or first.name_matches.expected_count or len(sample.rows[first.row_index]) < 2:
        return best

    later_candidates = [
        candidate
        for candidate in candidates[first.row_index + 1 :]
        if sample.is_full_width(candidate.row_index)
        and not sample.has_data_rows_above(candidate.row_index)
    ]
    for candidate in later_candidates:
        if _is_below_preamble(sample, candidate, first):
            return candidate
    return first if first.name_matches.total else _add_alternative(sample, first, later_candidates)


def format_header_warnings(
    header: Header, rows: Sequence[Sequence[Cell]], format_location: LocationFormatter
) -> list[str]:
    """Return warnings about the rows skipped above header, and about its alternative row."""
    warnings = []
    location = format_location(header.row_index)
    preamble = rows[: header.row_index]
    non_blank_count = sum(not all(map(is_blank, row)) for row in preamble)
    if non_blank_count:
        warning = f"Skipped {format_count(non_blank_count, 'row')} above the header ({location})"
        if non_blank_count < len(preamble):
            warning += f", {len(preamble):,} with the blank ones"
        warnings.append(f"{warning}.")
    if header.alternative_index is not None:
        warnings.append(
            f"Read {location} as the header and {format_location(header.alternative_index)} as "
            "data, although it resembles a header. If it is the header, delete the rows above it."
        )
    return warnings


def format_ambiguity(header: Header, format_location: LocationFormatter) -> str | None:
    """Return the text of an error, if two rows are equally likely to be the header."""
    if not header.is_ambiguous or header.alternative_index is None:
        return None
    first = format_location(header.row_index)
    second = format_location(header.alternative_index)
    return (
        f"the header is ambiguous: {first} spans the table, but {second} holds a known column "
        f"name. If {first} is the header, name its text column with --text. If {second} is, "
        "delete the rows above it."
    )


def _evaluate_row(sample: HeaderSample, index: int) -> Header:
    names = sample.get_names(index).keys()
    name_matches = NameMatches(
        expected_count=len(names & sample.expected_names), known_count=len(names & KNOWN_NAMES)
    )
    return Header(index, name_matches, sample.resembles_data(index))


def _is_named_header(sample: HeaderSample, candidate: Header, first: Header) -> bool:
    """Return whether the candidate's column names let it replace the first full-width row."""
    index = candidate.row_index
    names = sample.get_names(index).keys()
    if index < first.row_index:  # a title such as "Feedback", or a header with unnamed columns
        return len(names) > 1 or first.resembles_data
    if sample.has_data_rows_above(index):
        return False
    width = len(sample.rows[index])
    rows_above = [sample.rows[above_index] for above_index in sample.get_indices_above(index)]
    # Rows that are at least two cells narrower are titles.
    if not first.name_matches.total and all(len(row) <= width - 2 for row in rows_above):
        return True
    if candidate.resembles_data:
        return False
    if candidate.name_matches.expected_count > 1:
        return True
    # Cells may happen to equal column names, so the names need support from the other rows.
    if sample.has_misplaced_text_name(index):
        return False
    has_text_name = sample.has_name_above_free_text(index)
    has_label_and_other_name = bool(names & LABEL_NAMES and names - LABEL_NAMES)
    if len(names) > 1 and (has_text_name or has_label_and_other_name):
        return True
    if width == 1:
        # In a single column, only their form tells the lines below a title from short texts.
        is_metadata = all(_METADATA_LINE.match(row[min(row)]) for row in rows_above[1:])
        is_separated = not sample.rows[index - 1]
        return not first.name_matches.total and (
            is_separated or (candidate.name_matches.expected_count > 0 and is_metadata)
        )
    if sample.follows_blank_separator(index):
        return has_text_name or _has_only_titles_above(sample, index)
    if first.name_matches.total or not candidate.name_matches.expected_count:
        return False
    has_custom_name = bool(names - KNOWN_NAMES)
    return sample.has_word_above_numbers(index) or (has_custom_name and has_text_name)


def _is_below_preamble(sample: HeaderSample, candidate: Header, first: Header) -> bool:
    """Return whether the form of the rows above shows the candidate to be the header."""
    index = candidate.row_index
    if sample.is_metadata_row(index) or sample.has_misplaced_text_name(index):
        return False
    indices_above = sample.get_indices_above(index)
    is_separated = sample.follows_blank_separator(index)
    if not all(map(sample.is_metadata_row, indices_above)):
        return (
            is_separated
            and not first.name_matches.total
            and (len(indices_above) > 1 or sample.is_split_sentence(first.row_index))
            and _has_only_titles_above(sample, index)
            and sample.contrasts_with_rows_below(index)
        )
    if candidate.resembles_data:  # such as a name of three words
        return is_separated and len(indices_above) > 1
    if len(indices_above) > 1 or sample.is_dated_title(first.row_index):
        return True
    return not first.name_matches.total and (
        is_separated or candidate.name_matches.total > 0 or sample.contrasts_with_rows_below(index)
    )


def _add_alternative(sample: HeaderSample, first: Header, later_candidates: list[Header]) -> Header:
    """Return first, with the later row that may be the header instead, if there is one."""
    for candidate in later_candidates:
        index = candidate.row_index
        if candidate.resembles_data or sample.has_misplaced_text_name(index):
            continue
        if candidate.name_matches.expected_count and (
            sample.has_name_above_free_text(index) or sample.has_name_above_labels(index)
        ):
            return first._replace(alternative_index=index, is_ambiguous=True)
    for candidate in reversed(later_candidates):
        index = candidate.row_index
        if _has_only_titles_above(sample, index) and sample.contrasts_with_rows_below(index):
            return first._replace(alternative_index=index)
    return first


def _has_only_titles_above(sample: HeaderSample, index: int) -> bool:
    """Return whether each row above index could be a title, or a key beside its value."""
    return all(
        len(sample.rows[above_index]) <= 2 or sample.is_split_sentence(above_index)
        for above_index in sample.get_indices_above(index)
    )
