"""Finds and reads the files that `lint` and `simulate` are given."""

import os
import re
import sys
from collections.abc import Iterator
from pathlib import Path

from integrations.cluster.documents import LARGE_LIMITS
from integrations.cluster.errors import QueuesightError
from integrations.cluster.streams import text_of
from integrations.lint.tree import File

STANDARD_INPUT = "<stdin>"
_SUFFIXES = (".yaml", ".yml", ".json")
_OF_A_MANIFEST = re.compile(r'"(apiVersion|kind)"', re.IGNORECASE)


def files_at(path: str) -> Iterator[File]:
    """The file at a path, or those in a folder at any depth, or standard input for `-`."""
    if path == "-" or not Path(path).is_dir():
        yield file_at(path)
    else:
        for file in map(_read, _paths_under(Path(path))):
            # Most JSON in a repository is some tool's settings, which may well have comments.
            if not file.name.lower().endswith(".json") or _OF_A_MANIFEST.search(text_of(file.content)):
                yield file


def file_at(path: str, limit_bytes: int = LARGE_LIMITS.size_bytes) -> File:
    """One file, or standard input for `-`. It reads a byte past the limit, so that excess is noticed."""
    if path == "-":
        return File(STANDARD_INPUT, sys.stdin.buffer.read(limit_bytes + 1))
    return _read(Path(path), limit_bytes)


def _paths_under(folder: Path) -> Iterator[Path]:
    """The YAML and JSON files in a folder, in order. Hidden ones, and links to other folders, are left out."""
    for parent, folders, names in os.walk(folder, onerror=_refuse):
        folders[:] = sorted(name for name in folders if not name.startswith(".") and name != "node_modules")
        for name in sorted(names):
            path = Path(parent, name)
            if name.lower().endswith(_SUFFIXES) and not name.startswith(".") and path.is_file():
                yield path


def _read(path: Path, limit_bytes: int = LARGE_LIMITS.size_bytes) -> File:
    try:
        with path.open("rb") as file:
            return File(os.fsencode(path).decode(errors="replace"), file.read(limit_bytes + 1))
    except OSError as error:
        raise _cannot_read(error) from error


def _refuse(error: OSError) -> None:
    raise _cannot_read(error)


def _cannot_read(error: OSError) -> QueuesightError:
    return QueuesightError(f"Cannot read {error.filename}: {error.strerror}.")
