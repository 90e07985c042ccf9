"""Writes lines, headings and tables to the terminal. No text from a cluster can act as an escape code or as markup."""

import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import islice
from typing import Any

import msgspec
from rich import box
from rich.console import Console
from rich.padding import Padding
from rich.progress import MofNCompleteColumn, Progress
from rich.table import Table
from rich.text import Text

from dashboard.cli.terminal import printable
from integrations.cluster import reader
from integrations.units import listing

MAX_ROWS = 200
PIPED_WIDTH = 160
JSON_ROWS_AT_ONCE = 200


@contextmanager
def progress_bar(doing: str = "Reading", subject: str = "the cluster") -> Iterator[reader.Progress]:
    """Shows a bar on standard error, and yields the function that moves it."""
    description, bar, *_ = Progress.get_default_columns()
    with Progress(description, bar, MofNCompleteColumn(), console=Console(stderr=True), transient=True) as progress:
        task = progress.add_task(f"{doing} {subject}", total=None)

        def update(what: str, done: int, total: int | None) -> None:
            progress.update(task, description=f"{doing} {what}", completed=done, total=total)

        yield update


def print_json(document: dict[str, Any]) -> None:
    """Prints one line. A field that is an iterator becomes a list, of which only a part is in memory at a time."""
    write = sys.stdout.buffer.write
    write(b"{")
    for index, (name, value) in enumerate(document.items()):
        write(b"," if index else b"")
        write(msgspec.json.encode(name) + b":")
        if isinstance(value, Iterator):
            _print_json_list(value)
        else:
            write(msgspec.json.encode(value))
    write(b"}\n")


def _print_json_list(rows: Iterator[object]) -> None:
    write = sys.stdout.buffer.write
    separator = b""
    write(b"[")
    while batch := list(islice(rows, JSON_ROWS_AT_ONCE)):
        write(separator + msgspec.json.encode(batch)[1:-1])  # without its brackets
        separator = b","
    write(b"]")


def safe_text(value: object, style: str = "") -> Text:
    return value if isinstance(value, Text) else Text(printable(str(value)), style)


def say(text: str | None, style: str = "", indent: int = 0) -> None:
    """Prints a paragraph, or nothing if it is empty."""
    if text:
        _console().print(Padding(safe_text(text, style), (0, 0, 0, indent), expand=False))


def say_lines(lines: Iterable[tuple[str, str]]) -> None:
    """Prints lines, each in its style, without breaking them. No text can start a line of its own."""
    console = _console()
    for text, style in lines:
        line = printable(text).replace("\n", " ")
        if console.is_terminal:
            console.print(Text(line, style), soft_wrap=True)
        else:
            print(line)  # there may be thousands, and this is many times as fast


def say_command(command: str) -> None:
    """Prints a command without breaking its lines, so that it can be pasted."""
    _console().print(safe_text(f"   {command}", "cyan"), soft_wrap=True)


def warn_of_age(document: dict[str, Any]) -> None:
    """Says so if an answer, which has the API's fields for its age, is old or may lack something."""
    if document["stale"]:
        say(f"Out of date: this is how things stood at {document['readAt']}.", "bold yellow")
    if document["unread"]:
        say(f"Could not read: {listing(document['unread'])}.", "yellow")


def heading(text: str) -> None:
    _console().print(safe_text(f"\n{text}", "bold"))


def table(headers: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Prints the first rows, and says how many more there are."""
    all_rows = list(rows)
    grid = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for header in headers:
        grid.add_column(header, overflow="fold")
    for row in all_rows[:MAX_ROWS]:
        grid.add_row(*map(safe_text, row))
    _console().print(grid)
    if len(all_rows) > MAX_ROWS:
        say(f"And {len(all_rows) - MAX_ROWS:,} more. --output json has them all.", "dim")


def table_section(title: str, headers: Sequence[str], rows: Sequence[Sequence[object]]) -> None:
    """Prints a table under a heading, or nothing if it has no rows."""
    if rows:
        heading(title)
        table(headers, rows)


def text_section(title: str, text: str) -> None:
    """Prints a text under a heading, or nothing if it is empty."""
    if text:
        heading(title)
        say(text)


def _console() -> Console:
    console = Console(highlight=False)
    return console if console.is_terminal else Console(highlight=False, width=max(console.width, PIPED_WIDTH))
