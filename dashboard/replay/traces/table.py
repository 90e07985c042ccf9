"""Finds the header of a trace, and gives the rows below it."""

import csv
import io
import json
import unicodedata
from collections.abc import Collection, Iterator
from itertools import islice

from integrations.cluster.errors import QueuesightError, one_line
from integrations.units import counted

_SEPARATORS = ",;\t|"
_LINES_ABOVE_HEADER = 100
_NOT_TEXT = {b"PK\x03\x04": "a workbook", b"\xd0\xcf\x11\xe0": "a workbook", b"\x1f\x8b": "compressed"}


def plain(text: str) -> str:
    """A cell without the spaces round it, and with full-width and other special forms made ordinary."""
    return unicodedata.normalize("NFKC", text).replace("\N{MINUS SIGN}", "-").strip()


class Table:
    """A file's header, in lower case, and its rows. The header is the line that has most of the expected names."""

    def __init__(self, content: bytes, name: str, expected: Collection[str]) -> None:
        self.name = name
        self._content = content
        for start, kind in _NOT_TEXT.items():
            if content.startswith(start):
                raise QueuesightError(f"{name} is {kind}. Save the trace as a CSV file.")
        self.header_line = 0
        self.separator = ","
        self.header: list[str] = []
        most_found = 1
        for number, line in enumerate(islice(self._lines(), _LINES_ABOVE_HEADER), 1):
            for separator in _SEPARATORS:
                names = _names_in(line, separator)
                found = len(set(names).intersection(expected))
                if found > most_found:
                    most_found = found
                    self.header_line = number
                    self.separator = separator
                    self.header = names
        if not self.header:
            raise QueuesightError(f"{name} has no header. A trace has the columns {', '.join(expected)}.")

    def rows(self) -> Iterator[tuple[int, list[str]]]:
        """Each row that is not empty, with its line. It has a cell under every name in the header."""
        lines = islice(self._lines(), self.header_line, None)
        reader = csv.reader(lines, delimiter=self.separator, skipinitialspace=True, strict=True)
        width = len(self.header)
        line = self.header_line + 1
        try:
            for cells in reader:
                is_plainly_whole = len(cells) == width and cells[0] and not cells[0].isspace()
                if is_plainly_whole or self._is_row(line, cells):
                    yield line, cells
                line = self.header_line + reader.line_num + 1
        except csv.Error as error:
            raise QueuesightError(f"{self.name}, line {line}: {error}. Check its quotes.") from error

    def is_header(self, cells: list[str]) -> bool:
        """Whether a row repeats the header, as it does where two files were joined."""
        return [plain(cell).lstrip("\N{BYTE ORDER MARK}").lower() for cell in cells[: len(self.header)]] == self.header

    def fault(self, line: int, column: str, reason: str) -> QueuesightError:
        return QueuesightError(f"{self.name}, line {line}, column {one_line(column, 80)}: {reason}")

    def _is_row(self, line: int, cells: list[str]) -> bool:
        """False if all its cells are empty. Raises if it has too few, or too many."""
        if not any(map(str.strip, cells)):
            return False
        width = len(self.header)
        if len(cells) < width:
            reason = f"the row ends before it, after {counted(len(cells), 'cell')} of {width}."
            raise self.fault(line, self.header[len(cells)] or str(len(cells) + 1), reason)
        if any(map(str.strip, cells[width:])):
            reason = f"the header has only {width} columns. Quote any value that has a {self.separator!r} in it."
            raise self.fault(line, str(width + 1), reason)
        return True

    def _lines(self) -> Iterator[str]:
        encoding = json.detect_encoding(self._content)
        return io.TextIOWrapper(io.BytesIO(self._content), encoding, errors="replace")


def _names_in(line: str, separator: str) -> list[str]:
    [cells] = csv.reader([line[: csv.field_size_limit()].rstrip("\n")], delimiter=separator, skipinitialspace=True)
    names = [plain(cell).lower() for cell in cells]
    while names and not names[-1]:
        names.pop()
    return names
