"""A snapshot in, a report out. Nothing here reads the cluster or the clock."""

from functools import cached_property

from integrations.report import SEVERITIES, Report, Summary
from integrations.yunikorn import api, findings, health
from integrations.yunikorn.coverage import INTEGRATIONS, Admission, covered_objects, matrix
from integrations.yunikorn.placements import Placements
from integrations.yunikorn.queues import entrance_rows, flavor_rows, queue_rows
from integrations.yunikorn.room import Room
from integrations.yunikorn.rulebook import rule_uses
from integrations.yunikorn.state import State
from integrations.yunikorn.waiting import Confirm, Waiting


class Model:
    """One state, and the parts that explain it. Forecasts, fixes and previews use the same."""

    def __init__(self, state: State, confirm: Confirm = lambda _: True) -> None:
        self.state, self.admission = state, Admission(state)
        self.placements = Placements(state, self.admission)
        self.waiting = Waiting(state, self.placements, confirm)

    def room(self) -> Room:
        """One that may be changed."""
        return Room(self.waiting.usage)

    @cached_property
    def report(self) -> Report:
        state, room = self.state, self.room()
        placements = sorted(self.placements.by_uid.values(), key=lambda each: (each.namespace, each.name))
        rules = rule_uses(state, self.admission, placements)
        jobs, objects = self.waiting.rows(), covered_objects(state, self.admission)
        found = [
            *findings.installation_findings(state, self.admission),
            *findings.configuration_findings(state, rules),
            *findings.placement_findings(state, placements),
            *findings.job_findings(jobs, objects),
        ]
        summary = Summary(
            scheduler=api.NAME,
            release=state.release.name,
            kubernetes=state.snapshot.kubernetes_version,
            integrations=INTEGRATIONS,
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
            findings=sorted(found, key=lambda finding: SEVERITIES.index(finding.severity)),
            placements=placements,
        )
