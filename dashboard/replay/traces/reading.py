"""Turns the rows of a trace into jobs to play."""

from collections.abc import Callable
from dataclasses import dataclass
from operator import itemgetter
from typing import NamedTuple, TypeVar

import msgspec

from dashboard.records.periods import DAY
from dashboard.records.replays import Assumed
from dashboard.replay.run_times import Groups, RunTimes
from dashboard.replay.traces.columns import DEFAULTS, FIELDS, columns_of
from dashboard.replay.traces.numbers import amount, whole_number, within
from dashboard.replay.traces.site import Site
from dashboard.replay.traces.table import Table, plain
from dashboard.replay.traces.times import Notation, TimeReader
from integrations.cluster.errors import QueuesightError
from integrations.kueue.api import PodSet
from integrations.kueue.simulation.records import TraceJob
from integrations.kueue.simulation.shapes import plain_pod_sets

MAX_BYTES = 256 * 2**20
MAX_JOBS = 2_000_000
MAX_SECONDS = 3650 * DAY
MAX_SECONDS_IN_ALL = 2 * 10**11  # so that even one after another, the jobs end within the calendar
MAX_PODS = 1_000_000
_PRIORITIES = (-(2**31), 2**31 - 1)

T = TypeVar("T")


@dataclass
class Trace:
    jobs: list[TraceJob]  # in the order of the file
    teams: list[str]  # of each job
    notation: Notation
    assumed: Assumed
    notes: list[str]  # about the file's columns


class _Sort(NamedTuple):
    """All that many rows have in common, which is read once."""

    namespace: str
    local_queue: str
    team: str
    priority: int
    pod_sets: tuple[PodSet, ...]


class _Row(msgspec.Struct, gc=False):
    line: int
    name: str
    sort: _Sort
    submitted: str
    seconds: int | None  # None for an export's job that has had no whole attempt
    ran_seconds: int = 0  # of such a job
    ended: str = ""  # likewise


def read_trace(content: bytes, name: str, site: Site) -> Trace:
    """Raises QueuesightError, with the line and the column, at the first fault."""
    if len(content) > MAX_BYTES:
        raise QueuesightError(
            f"{name} is larger than {MAX_BYTES // 2**20} MiB. Split the trace by period or by cohort."
        )
    return _Reader(Table(content, name, FIELDS), site).trace()


class _Reader:
    def __init__(self, table: Table, site: Site) -> None:
        self._site = site
        self._table = table
        self._columns = columns_of(table, site.resources)
        self._fields = self._columns.fields
        self._pod_sets: dict[tuple[int, ...], tuple[PodSet, ...]] = {}  # by all that they are made from
        self._assumed = Assumed()

    def trace(self) -> Trace:
        rows = self._rows()
        times = TimeReader([row.submitted for row in rows], self._table.separator)
        unknown = any(row.seconds is None for row in rows)
        run_times = RunTimes((_groups(row), row.seconds) for row in rows if unknown and row.seconds is not None)
        jobs = [self._job(row, times, run_times) for row in rows]
        if sum(job.seconds or 0 for job in jobs) > MAX_SECONDS_IN_ALL:
            raise QueuesightError(f"{self._table.name}: its run times add up to over 6,000 years. Are they in seconds?")
        return Trace(jobs, [row.sort.team for row in rows], times.notation, self._assumed, self._columns.notes)

    def _rows(self) -> list[_Row]:
        """This runs for every job, so a cell that is plain digits, or was seen before, takes a short cut."""
        fields = self._fields
        shared = [fields[name] for name in ("namespace", "queue", "team", *DEFAULTS) if name in fields]
        shared_cells = itemgetter(*shared, *self._columns.resources.values())
        own_cells = itemgetter(fields["name"], fields["submitted"], fields["seconds"])
        sorts: dict[tuple[str, ...], _Sort] = {}
        scheduler = fields.get("scheduler")
        rows = []
        for line, cells in self._table.rows():
            if scheduler is not None and cells[scheduler].strip().lower() == "yunikorn":
                self._assumed.under_yunikorn += 1
                continue
            sort = sorts.get(shared_cells(cells))
            if sort is None:
                if self._table.is_header(cells):
                    continue
                sort = sorts[shared_cells(cells)] = self._sort(line, cells)
            name, submitted, seconds = own_cells(cells)
            name = name.strip() or self._cell(line, cells, "name", _name)
            if len(seconds) <= 8 and seconds.isdecimal():
                rows.append(_Row(line, name, sort, submitted, int(seconds)))
            else:
                rows.append(self._other_row(_Row(line, name, sort, submitted, None), cells))
            if len(rows) > MAX_JOBS:
                raise QueuesightError(
                    f"{self._table.name} has over {MAX_JOBS:,} jobs. Split it by period or by cohort."
                )
        if not (rows or self._columns.is_export):
            raise QueuesightError(f"{self._table.name} has a header, but no jobs.")
        return rows

    def _other_row(self, row: _Row, cells: list[str]) -> _Row:
        """Completes a row whose run time is not plain digits."""
        if cells[self._fields["seconds"]].strip() or not self._columns.is_export:
            row.seconds = self._cell(row.line, cells, "seconds", self._run_time)
            return row
        if cells[self._fields["run_seconds"]].strip():
            row.ran_seconds = self._cell(row.line, cells, "run_seconds", self._run_time)
        row.ended = cells[self._fields["ended"]].strip()
        return row

    def _run_time(self, cell: str) -> int:
        return round(within(cell, self._table.separator, 0, MAX_SECONDS))

    def _sort(self, line: int, cells: list[str]) -> _Sort:
        namespace = self._cell(line, cells, "namespace", _name).lower()
        team = cells[self._fields["team"]].strip() if "team" in self._fields else ""
        local_queue = self._cell(line, cells, "queue", plain if self._columns.is_export else _name).lower()
        return _Sort(
            namespace=namespace,
            local_queue=local_queue,
            team=team or namespace,
            priority=self._count(line, cells, "priority", *_PRIORITIES),
            pod_sets=self._shape(line, cells, tolerant=(namespace, local_queue) in self._site.tainted_queues),
        )

    def _shape(self, line: int, cells: list[str], *, tolerant: bool) -> tuple[PodSet, ...]:
        pods = self._count(line, cells, "pods", 1, MAX_PODS)
        per_pod = {}
        for resource, index in self._columns.resources.items():
            try:
                per_pod[resource] = amount(resource, cells[index], self._table.separator)
            except ValueError as error:
                raise self._table.fault(line, resource, str(error)) from error
        key = (tolerant, pods, *per_pod.values())
        if key not in self._pod_sets:
            self._pod_sets[key] = plain_pod_sets(pods, per_pod, tolerant=tolerant)
        return self._pod_sets[key]

    def _count(self, line: int, cells: list[str], column: str, least: int, most: int) -> int:
        """The number of pods, or the priority. A job with no priority has 0, as in Kueue."""
        if column not in self._fields or (column == "priority" and not cells[self._fields[column]].strip()):
            return DEFAULTS[column]
        return self._cell(line, cells, column, lambda cell: whole_number(cell, self._table.separator, least, most))

    def _cell(self, line: int, cells: list[str], column: str, read: Callable[[str], T]) -> T:
        return self._value(line, column, cells[self._fields[column]], read)

    def _value(self, line: int, column: str, cell: str, read: Callable[[str], T]) -> T:
        try:
            return read(cell)
        except ValueError as error:
            raise self._table.fault(line, column, str(error)) from error

    def _job(self, row: _Row, times: TimeReader, run_times: RunTimes) -> TraceJob:
        sort = row.sort
        return TraceJob(
            namespace=sort.namespace,
            name=row.name,
            local_queue=sort.local_queue,
            submitted=self._value(row.line, "submitted", row.submitted, times.seconds),
            seconds=self._guessed_run_time(row, run_times) if row.seconds is None else row.seconds,
            pod_sets=sort.pod_sets,
            priority=sort.priority,
            gives_up_at=self._value(row.line, "ended", row.ended, times.seconds) if row.ended else None,
        )

    def _guessed_run_time(self, row: _Row, run_times: RunTimes) -> int:
        if row.ran_seconds:
            self._assumed.lower_bound += 1
        else:
            self._assumed.never_ran += 1
        return run_times.guess(_groups(row), longer_than=row.ran_seconds)


def _name(cell: str) -> str:
    name = plain(cell)
    if not name:
        raise ValueError("it is empty, and needs a name.")
    return name


def _groups(row: _Row) -> Groups:
    sort = row.sort
    return (sort.namespace, id(sort.pod_sets)), sort.namespace, ()
