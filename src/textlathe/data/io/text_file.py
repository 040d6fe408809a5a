"""Detect the encoding of a file, and decode it as lines or blocks.

An invalid byte is never replaced. It raises an InputError that gives its line number.
"""

import io
import re
from collections.abc import Callable, Generator
from contextlib import closing, suppress
from typing import IO

from textlathe.errors import InputError

MAX_LINE_LENGTH = 32_000_000  # characters; leaves room for other cells beside the longest text
_BLOCK_LENGTH = 100_000  # characters
_LINE_BLOCK_LENGTH = 8000  # characters; short, because many callers read only a few lines
_DETECTION_BYTES = 32_000_000
# ASCII bytes kept before the first other byte. The value is empirical: with fewer, chardet reads
# an English apostrophe as Mac Roman, and with more, it reads French accents as Windows-1250.
_CONTEXT_BYTES = 56
_ASCII_BYTES = bytes(range(1, 128))  # without NUL, which indicates UTF-16
_UTF8_CHECK_BYTES = 1_000_000
_EXCLUDED_ENCODINGS = (
    # ASCII text can contain the escape sequences of these 7-bit encodings by chance.
    "utf-7", "hz", "iso2022_jp_2", "iso2022_jp_2004", "iso2022_jp_ext", "iso2022_kr",
    # These are obsolete, and often chosen for Windows-1252 text with few non-ASCII characters.
    "iso8859-4", "mac-latin2", "mac-iceland", "mac-turkish", "hp-roman8",
    "cp437", "cp775", "cp857", "cp860", "cp861", "cp863", "cp865",
)  # fmt: skip
# Decoding runs ahead of the lines, so an invalid byte is escaped and reported with its own line.
# No valid text decodes to the lone surrogates of the surrogateescape handler.
_ESCAPED_BYTE = re.compile(r"[\udc80-\udcff]")
_BYTE_ORDER_MARK = "\ufeff"


class TextFile:
    """A seekable binary file, decoded in its detected encoding.

    Each iterator starts from the beginning. They share the file's position, so an earlier one
    must not be resumed after a later one has started.

    Attributes:
        name: The file, as messages refer to it.
    """

    def __init__(self, file: IO[bytes], name: str) -> None:
        self.name = name
        self._file = file
        self._encoding = _detect_encoding(file.read(_DETECTION_BYTES), name)

    @property
    def legacy_encoding(self) -> str | None:
        """The guessed code page, or None for a Unicode encoding."""
        return None if self._encoding.lower().startswith("utf") else self._encoding

    @property
    def warnings(self) -> list[str]:
        """A warning if the encoding is a guessed code page."""
        if self.legacy_encoding is None:
            return []
        return [
            f"Not UTF-8; the encoding was guessed as {self.legacy_encoding}. If characters are "
            "wrong, save the file as UTF-8."
        ]

    def iterate_lines(self, max_length: int = MAX_LINE_LENGTH) -> Generator[str]:
        """Yield each line with its own line ending. Raise InputError for one above max_length."""

        def read_whole_lines(stream: IO[str]) -> str:
            return stream.read(_LINE_BLOCK_LENGTH) + stream.readline(max_length + 1)

        line_count = 0
        with closing(self._iterate_decoded(read_whole_lines, newline="")) as blocks:
            for block in blocks:
                lines = io.StringIO(block, newline="").readlines()
                # Checking each line would take as long as parsing it.
                if len(block) > max_length or _BYTE_ORDER_MARK in block or _has_escaped_byte(block):
                    for line_number, line in enumerate(lines, line_count + 1):
                        self._validate_line(line, line_number, max_length)
                        # Each part of a concatenated file can start with a byte order mark.
                        yield line.removeprefix(_BYTE_ORDER_MARK)
                else:
                    yield from lines
                line_count += len(lines)

    def _validate_line(self, line: str, line_number: int, max_length: int) -> None:
        if len(line) > max_length:
            raise InputError(
                f"{self.name}, line {line_number}: the line is longer than the limit of "
                f"{max_length:,} characters. Put each row on a line of its own."
            )
        if _has_escaped_byte(line):
            raise self._build_decoding_error(line_number)

    def iterate_blocks(self) -> Generator[str]:
        """Yield the text in blocks of bounded length, with every line ending as a line feed."""
        line_number = 1
        blocks = self._iterate_decoded(lambda stream: stream.read(_BLOCK_LENGTH), newline=None)
        with closing(blocks):
            for block in blocks:
                if escaped_byte := _ESCAPED_BYTE.search(block):
                    valid_prefix = block[: escaped_byte.start()]
                    raise self._build_decoding_error(line_number + valid_prefix.count("\n"))
                line_number += block.count("\n")
                yield block

    def read_first_line(self) -> str:
        """Return the first non-blank line, stripped, and truncated to a bounded length."""
        lines = self._iterate_decoded(lambda stream: stream.readline(_BLOCK_LENGTH), newline=None)
        with closing(lines):
            return next(filter(None, map(str.strip, lines)), "")

    def _iterate_decoded(
        self, read_chunk: Callable[[IO[str]], str], newline: str | None
    ) -> Generator[str]:
        """Yield the results of read_chunk from the start of the file. newline is as for open."""
        self._file.seek(0)
        stream = io.TextIOWrapper(
            self._file, encoding=self._encoding, errors="surrogateescape", newline=newline
        )
        try:
            while chunk := read_chunk(stream):
                yield chunk
        except UnicodeDecodeError as error:  # surrogateescape cannot escape a byte below 0x80
            raise InputError(
                f"{self.name}: not valid {self._encoding} ({error.reason}). The file is truncated "
                "or joins several encodings. Export it again, as UTF-8."
            ) from error
        finally:
            with suppress(ValueError):  # the file is closed already
                stream.detach()  # otherwise garbage collection of stream would close the file

    def _build_decoding_error(self, line_number: int) -> InputError:
        return InputError(
            f"{self.name}, line {line_number}: not valid {self._encoding}, the encoding detected "
            "for the file. If the file joins parts in different encodings, pass them as separate "
            "files, or save each as UTF-8 before joining them. If only this line is affected, "
            "retype its invalid character."
        )


def _has_escaped_byte(text: str) -> bool:
    return not text.isascii() and _ESCAPED_BYTE.search(text) is not None


def _detect_encoding(content: bytes, name: str) -> str:
    """Return the encoding of the file that starts with content. Raise InputError if not text."""
    # chardet ranks code pages by the first 256 kB alone, even if all of that is ASCII, so most of
    # a leading ASCII run is dropped.
    remainder = content.lstrip(_ASCII_BYTES)
    if not remainder:
        return "utf-8"

    import chardet  # deferred, because it takes as long as reading a small file

    start = max(0, len(content) - len(remainder) - _CONTEXT_BYTES)
    sample = content[start:]
    detection = chardet.detect(
        sample.replace(b"<", b" "),  # otherwise a charset tag in a cell applies to the whole file
        max_bytes=_DETECTION_BYTES,
        encoding_era=chardet.EncodingEra.ALL & ~chardet.EncodingEra.MAINFRAME,
        exclude_encodings=_EXCLUDED_ENCODINGS,
        prefer_superset=True,
    )
    encoding = detection["encoding"]
    if encoding is None:
        raise InputError(
            f"{name}: not a text file, a workbook or a Parquet file (its type is "
            f"{detection['mime_type']}). Export the data as CSV, JSON Lines or plain text."
        )
    if encoding.lower().startswith("utf") or not _is_mostly_utf8(sample):
        return encoding
    return "utf-8"


def _is_mostly_utf8(content: bytes) -> bool:
    """Return whether at least half of the non-ASCII bytes are in runs of valid UTF-8.

    chardet rules out UTF-8 at the first invalid byte, and has no option to tolerate one.
    """
    runs = re.findall(rb"[\x80-\xff]+", content[:_UTF8_CHECK_BYTES])
    valid_runs = [run for run in runs if run.decode("utf-8", "ignore").encode() == run]
    return 2 * sum(map(len, valid_runs)) >= sum(map(len, runs))
