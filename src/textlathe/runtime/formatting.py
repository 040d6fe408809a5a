"""Format counts, lists, durations and sizes for messages."""

from collections.abc import Iterable

_MAX_NAME_LENGTH = 60
_ELLIPSIS = "..."


def format_count(count: int, noun: str) -> str:
    """Return "1 row" or "1,200 rows"."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def format_list(names: Iterable[str], max_count: int = 30) -> str:
    """Return the first max_count of names, quoted, and the number of further ones."""
    quoted_names = [repr(_truncate_name(name)) for name in names]
    omitted_count = len(quoted_names) - max_count
    suffix = f" and {omitted_count:,} more" if omitted_count > 0 else ""
    return ", ".join(quoted_names[:max_count]) + suffix


def format_seconds(seconds: float) -> str:
    """Return "45 s" or "2 min 5 s"."""
    minutes, remaining_seconds = divmod(round(seconds), 60)
    return f"{minutes} min {remaining_seconds} s" if minutes else f"{remaining_seconds} s"


def format_bytes(byte_count: float) -> str:
    """Return byte_count in the largest decimal unit that it reaches."""
    for unit, unit_bytes in (("GB", 1e9), ("MB", 1e6), ("kB", 1e3)):
        if byte_count >= unit_bytes:
            return f"{byte_count / unit_bytes:.1f} {unit}"
    return format_count(int(byte_count), "byte")


def _truncate_name(name: str) -> str:
    # A column name can be a whole text, if a row of data was read as the header.
    if len(name) <= _MAX_NAME_LENGTH:
        return name
    return name[: _MAX_NAME_LENGTH - len(_ELLIPSIS)] + _ELLIPSIS
