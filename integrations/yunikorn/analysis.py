"""A snapshot in, a report out. Nothing here reads the cluster or the clock."""

from functools import cached_property

from integrations.report import SEVERITIES, Report, Summary
from integrations.yunikorn import api, findings, health
from integrations.yunikorn.coverage import Admission, covered_objects, matrix
from integrations.yunikorn.jobs import job_rows
from integrations.yunikorn.placements import Placements
from integrations.yunikorn.queues import entrance_rows, flavor_rows, queue_rows
from integrations.yunikorn.room import Room
from integrations.yunikorn.rule_uses import rule_uses
from integrations.yunikorn.state import State
from integrations.yunikorn.waiting import Confirm, Waiting


class Model:
    """One state, and the parts that explain it. Forecasts, fixes and previews use the same."""

    def __init__(self, state: State, confirm: Confirm = lambda _: True) -> None:
        self.state = state
        self.admission = Admission(state)
        self.placements = Placements(state, self.admission)
        self.waiting = Waiting(state, self.placements, confirm)

    def room(self) -> Room:
        """What is left now, in a new `Room` that the caller may change."""
        return Room(self.waiting.usage)

    @cached_property
    def report(self) -> Report:
        state = self.state
        room = self.room()
        placements = sorted(self.placements.by_uid.values(), key=lambda row: (row.namespace, row.name))
        rules = rule_uses(state, self.admission, placements)
        jobs = job_rows(self.waiting)
        objects = covered_objects(state, self.admission)
        all_findings = [
            *findings.installation_findings(state, self.admission),
            *findings.configuration_findings(state, rules),
            *findings.placement_findings(state, placements),
            *findings.job_findings(jobs, objects),
        ]
        summary = Summary(
            scheduler=api.NAME,
            release=state.release.name,
            kubernetes=state.snapshot.kubernetes_version,
            integrations=api.INTEGRATIONS,
            checks=health.checks(state),
            sources=tuple(health.sources(state)),
            unread=tuple(health.unread(state)),
            rules=tuple(rules),
        )
        return Report(
            at=state.now,
            summary=summary,
            jobs=jobs,
            queues=queue_rows(state, room),
            entrances=entrance_rows(state, placements),
            flavors=flavor_rows(state, room),
            coverage=matrix(state, self.admission),
            objects=objects,
            findings=sorted(all_findings, key=lambda finding: SEVERITIES.index(finding.severity)),
            placements=placements,
        )
