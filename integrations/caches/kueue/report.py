"""Keeps a poll's whole report, for as long as neither the cluster nor the time would change it."""

from copy import copy
from dataclasses import dataclass
from typing import Any

from msgspec.structs import replace

from integrations.clock import Clock
from integrations.cluster.snapshot import Snapshot, Source
from integrations.kueue.jobs.ownership import WorkloadOwnership
from integrations.kueue.reporting.health import sources
from integrations.kueue.sources.visibility import ORDERS
from integrations.kueue.state import State
from integrations.report import Report


@dataclass(frozen=True)
class KeptReport:
    """A report, with all that it was worked out from beside the `ClusterInputs`."""

    report: Report
    ownership: WorkloadOwnership
    clock: Clock
    contents: dict[str, object]  # of each source
    confirmed: set[str]  # those of its absences that the poll before it had raised too

    @classmethod
    def of(cls, report: Report, state: State, earlier_absences: set[str] | None) -> "KeptReport":
        return cls(
            report=_with_own_lists(report),
            ownership=state.ownership,
            clock=copy(state.clock),  # what others ask of the time later has no bearing on the report
            contents=_contents_of(state.snapshot),
            confirmed=_confirmed(report, earlier_absences),
        )

    def holds_for(self, state: State, earlier_absences: set[str] | None) -> bool:
        return (
            self.clock.holds_at(state.clock.at)
            and self.confirmed == _confirmed(self.report, earlier_absences)
            and self.contents == _contents_of(state.snapshot)
        )

    def redated(self, state: State) -> Report:
        """The report as of a later poll for which it holds. That poll also takes over who owns what."""
        state.ownership = self.ownership
        summary = replace(self.report.summary, sources=tuple(sources(state)))
        return replace(_with_own_lists(self.report), at=state.clock.at, summary=summary)


def _with_own_lists(report: Report) -> Report:
    """A copy to which findings can be added without touching the original."""
    return replace(report, findings=list(report.findings))


def _confirmed(report: Report, earlier_absences: set[str] | None) -> set[str]:
    return report.absences if earlier_absences is None else report.absences & earlier_absences


def _contents_of(snapshot: Snapshot) -> dict[str, object]:
    """All that was read, without when. A kind that has not changed keeps its dictionary, so compares at once."""
    contents: dict[str, object] = {key: _undated(key, source) for key, source in snapshot.sources.items()}
    return contents | {"": (snapshot.kubernetes_version, snapshot.plurals)}


def _undated(key: str, source: Source[Any]) -> object:
    items = {name: order.workloads for name, order in source.items.items()} if key == ORDERS.key else source.items
    failed_since = None if source.current else source.read_at
    return (
        items,
        source.malformed,
        source.version,
        source.served,
        source.known,
        source.error,
        source.status,
        failed_since,
    )
