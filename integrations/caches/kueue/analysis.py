"""Kueue's analysis, taking over from the last poll whatever has not changed."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

from integrations.caches.kueue.pairs import Pairs
from integrations.caches.kueue.report import KeptReport
from integrations.caches.kueue.rows import RowCache
from integrations.caches.store import store_of
from integrations.cluster.devices import CLAIM_TEMPLATES, DEVICE_CLASSES
from integrations.cluster.objects import LIMIT_RANGES, RUNTIME_CLASSES, WEBHOOKS
from integrations.cluster.snapshot import Malformed, Resource
from integrations.kueue import api
from integrations.kueue.analysis import Analysis, analyse
from integrations.kueue.coverage.rules import Situation
from integrations.kueue.jobs.frameworks import Framework
from integrations.kueue.jobs.ownership import Live
from integrations.kueue.setup.config import Settings
from integrations.kueue.sources.visibility import ORDERS
from integrations.kueue.state import State
from integrations.kueue.waiting.lines import KnownLines
from integrations.kueue.waiting.rows import Rows
from integrations.report import CoveredObject, Job, Ref, Report

# Any job's verdict or row may depend on these, and they seldom change.
_CLUSTER_WIDE_KINDS: tuple[Resource[Any], ...] = (
    WEBHOOKS,
    LIMIT_RANGES,
    RUNTIME_CLASSES,
    CLAIM_TEMPLATES,
    DEVICE_CLASSES,
    api.FLAVORS,
    api.TOPOLOGIES,
    api.ADMISSION_CHECKS,
)


class SourceState(NamedTuple):
    """How the reading of one kind went, without its objects."""

    known: bool
    current: bool
    served: bool
    malformed: dict[str, Malformed]


@dataclass(frozen=True)
class ClusterInputs:
    """What any job's verdict or row may depend on. When it changes, every cache starts again."""

    settings: Settings
    frameworks: list[Framework]
    is_down: bool
    assume_running: bool
    sources: dict[str, SourceState]
    objects: list[dict[str, Any]]  # of each of `_CLUSTER_WIDE_KINDS`
    unusual_cohorts: dict[str, api.CohortSpec]

    @classmethod
    def of(cls, state: State) -> "ClusterInputs":
        sources = {
            key: SourceState(
                known=source.known, current=source.current, served=source.served, malformed=source.malformed
            )
            for key, source in state.snapshot.sources.items()
            if key != ORDERS.key
        }
        return cls(
            settings=state.settings,
            frameworks=state.frameworks,
            is_down=state.install.is_down,
            assume_running=state.install.assume_running,
            sources=sources,
            objects=[state.snapshot.source(resource).items for resource in _CLUSTER_WIDE_KINDS],
            unusual_cohorts=state.unusual_cohorts,
        )


@dataclass
class Caches:
    """What the last poll worked out."""

    inputs: ClusterInputs
    pairs: Pairs = field(default_factory=Pairs)
    verdicts: dict[Live, CoveredObject] = field(default_factory=dict)
    situations: dict[str, Situation] = field(default_factory=dict)  # by namespace: the rest that a verdict follows from
    rows: RowCache = field(default_factory=RowCache)
    lines: KnownLines = field(default_factory=KnownLines)
    report: KeptReport | None = None


def analyse_with_caches(state: State, earlier_absences: set[str] | None = None) -> Report:
    """Gives the same report as `analyse`, in a fraction of the time if little has changed since the last poll."""
    store = store_of(state.snapshot)
    if store is None:
        return analyse(state, earlier_absences)
    inputs = ClusterInputs.of(state)
    caches: Caches | None = store.pop(__name__, None)
    if caches is None or caches.inputs != inputs:
        caches = Caches(inputs)
    if caches.report and caches.report.holds_for(state, earlier_absences):
        report = caches.report.redated(state)
    else:
        caches.report = None  # to free its memory first
        report = _CachedAnalysis(state, earlier_absences, caches).report()
        caches.report = KeptReport.of(report, state, earlier_absences)
    store[__name__] = caches
    return report


class _CachedAnalysis(Analysis):
    """Replaces the steps whose cost grows with the backlog, and leaves `caches` ready for the next poll."""

    def __init__(self, state: State, earlier_absences: set[str] | None, caches: Caches) -> None:
        super().__init__(state, earlier_absences)
        self._caches = caches
        self.queueing.lines.start_from(caches.lines)
        caches.lines = self.queueing.lines.known

    def judge_objects(self) -> tuple[dict[Live, CoveredObject], list[Ref]]:
        """Judges only the objects that are linked anew. One that is still in its pair keeps its verdict."""
        caches = self._caches
        unchanged = {name for name, earlier in caches.situations.items() if self.rules.situation(name) == earlier}
        self.state.ownership = caches.pairs.link(self.state, changed_namespaces=caches.situations.keys() - unchanged)
        for live in caches.pairs.dropped:
            caches.verdicts.pop(live, None)

        verdicts, escaping = super().judge_objects()
        caches.verdicts |= verdicts
        namespaces = unchanged | {top.meta.namespace for top in self.state.ownership.tops}
        caches.situations = {name: self.rules.situation(name) for name in namespaces}
        return caches.verdicts, escaping

    def workload_rows(self, rows: Rows) -> list[Job]:
        return self._caches.rows.renew(rows)
