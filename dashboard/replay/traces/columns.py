"""Tells which of a trace's columns describe a job, which are resources, and which are neither."""

import re
from collections.abc import Collection
from typing import NamedTuple

from dashboard.replay.traces.table import Table
from integrations.cluster.errors import QueuesightError, one_line
from integrations.spellings import Spellings
from integrations.units import listing

REQUIRED = ("namespace", "name", "queue", "submitted", "seconds")
DEFAULTS = {"pods": 1, "priority": 0}
FIELDS = (*REQUIRED, *DEFAULTS)
_OF_AN_EXPORT = ("state", "ended", "run_seconds")  # jobs.csv has these, and jobs with no whole attempt to go by
_BUILT_IN = ("cpu", "memory", "ephemeral-storage")
_NICKNAMES = {"core": "cpu", "vcpu": "cpu", "mem": "memory", "ram": "memory", "replica": "pods", "prio": "priority"}
_RESOURCE = re.compile(r"hugepages-\w+|[a-z0-9.-]+\.[a-z]+/[\w.-]+")
_WORD = re.compile(r"[a-z]+")


class Columns(NamedTuple):
    fields: dict[str, int]  # the index of each of FIELDS that is there, of `team`, and of an export's own
    resources: dict[str, int]  # by their names in the set-up
    notes: list[str]

    @property
    def is_export(self) -> bool:
        return all(name in self.fields for name in _OF_AN_EXPORT)


def columns_of(table: Table, known_resources: Collection[str]) -> Columns:
    """`known_resources` are those that the set-up names. Raises for a column that is missing or seems misspelt."""
    spellings = {name.lower(): name for name in (*_BUILT_IN, *known_resources)}
    is_export = all(name in table.header for name in _OF_AN_EXPORT)
    columns = Columns({}, {}, [])
    others = []
    for index, name in enumerate(table.header):
        if name and table.header.index(name) != index:
            raise table.fault(table.header_line, name, "the header has it twice.")
        if name in (*FIELDS, "team") or (is_export and name in (*_OF_AN_EXPORT, "scheduler")):
            columns.fields[name] = index
        elif name in spellings or _RESOURCE.fullmatch(name):
            columns.resources[spellings.get(name) or _with_size_suffix(name)] = index
        elif name and not is_export:
            others.append(name)

    absent = [name for name in (*FIELDS, *spellings) if name not in table.header]
    uncovered = [name for name in columns.resources if name not in known_resources]
    for name in (*others, *(name for name in uncovered if name not in _BUILT_IN)):
        if meant := _meant_by(name, absent, is_resource=name in uncovered):
            advice = f"Call it {spellings.get(meant, meant)} if it is that, or else rename or remove it."
            raise table.fault(table.header_line, name, f"it is no column or resource of this set-up. {advice}")
    _require_columns(table, columns)

    for name in DEFAULTS.keys() - columns.fields.keys():
        columns.notes.append(f"The trace has no column {name}, so it is {DEFAULTS[name]} for every job.")
    if others:
        names = listing([one_line(name, 60) for name in others], most=20)
        columns.notes.append(f"These columns are not resources of the set-up, and were ignored: {names}.")
    columns.notes.sort()
    return columns


def _require_columns(table: Table, columns: Columns) -> None:
    where = f"{table.name}, line {table.header_line}"
    if missing := [name for name in REQUIRED if name not in columns.fields]:
        raise QueuesightError(f"{where}: the header lacks {listing(missing, most=5)}.")
    if not (columns.resources or columns.is_export):
        raise QueuesightError(f"{where}: the header has no resource. Add a column such as cpu or nvidia.com/gpu.")


def _with_size_suffix(name: str) -> str:
    """Gives hugepages-2mi its capital letter back."""
    return f"{name[:-2]}{name[-2:].title()}" if name.startswith("hugepages-") else name


def _meant_by(name: str, absent: list[str], *, is_resource: bool) -> str:
    """The absent column for which a name is a slip, or a shorter or longer way to say it, as "GPUs" or "cpu (m)" is."""
    slip_for = Spellings(absent).nearest(name)
    if slip_for or is_resource:
        return slip_for
    by_last_word = {other.rpartition("/")[2].removesuffix("s"): other for other in absent if other not in REQUIRED}
    for word in _WORD.findall(name):
        word = word.removesuffix("s")
        meant = by_last_word.get(word) or _NICKNAMES.get(word, "")
        if meant in absent:
            return meant
    return ""
