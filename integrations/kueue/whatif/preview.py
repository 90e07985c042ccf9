"""What would change under another configuration, other queues or another release."""

from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from integrations.cluster.errors import QueuesightError
from integrations.cluster.manifests import Manifest
from integrations.cluster.yamltext import dump
from integrations.kueue.analysis import analyse
from integrations.kueue.coverage.live import LiveVerdicts
from integrations.kueue.coverage.rules import Rules
from integrations.kueue.findings.reach import is_platform
from integrations.kueue.mistakes.rules import new_mistakes
from integrations.kueue.model.playout import Deadline, OutOfTime
from integrations.kueue.releases import Release
from integrations.kueue.setup.config import Settings
from integrations.kueue.setup.startup import refusals
from integrations.kueue.state import State
from integrations.kueue.validation.manifests import is_kueues
from integrations.kueue.whatif.captured import suspensions
from integrations.kueue.whatif.doubts import job_doubts, release_doubts, setup_doubts
from integrations.kueue.whatif.proposal import Proposal
from integrations.kueue.whatif.settling import Settled, settle
from integrations.kueue.whatif.upgrade import upgrade_steps
from integrations.kueue.whatif.vetting import settings_after, vetted
from integrations.kueue.whatif.written import resource_of
from integrations.new_findings import new_findings
from integrations.packing.node_changes import NodeChange
from integrations.progress import TimeIsUp, begin_step
from integrations.remarks import errors_among
from integrations.report import Cell, Finding, Judgement, Ref, Report
from integrations.whatif import CauseChange, CellChange, Note, ObjectChange, Preview, Refusal

PLAYOUT_SECONDS = 10
_UNKNOWN_TO_RELEASE = Judgement("ignored", ("not-in-release",))


def preview(
    state: State,
    manifests: Sequence[Manifest],
    release: Release | None,
    namespace: str,
    nodes: NodeChange | None = None,
) -> tuple[Preview, State]:
    """Compares the cluster with what it would be after these manifests, under this release, and gives that state."""
    before = state.with_snapshot(state.snapshot)
    settings = settings_after(before, manifests, release, namespace)
    # Jobs are no part of a preview, and Kueue's Deployment may be given as a patch.
    of_setup = [manifest for manifest in manifests if is_kueues(manifest) or resource_of(manifest)]
    remarks = tuple(vetted(before, settings, of_setup, namespace))
    proposal = Proposal(before, release, namespace)
    try:
        proposal.add_all(manifests, beside_nodes=nodes is not None and nodes.has_manifests)
    except QueuesightError as error:
        if errors_among(remarks):
            raise Refusal(remarks) from error
        raise
    refused = Preview(release=str(settings.release), integrations={}, remarks=remarks)
    if refused.cannot_be_applied:
        return refused, before
    proposal.require_configuration()
    after = proposal.state()
    if nodes:
        after = after.with_snapshot(nodes.applied_to(after.snapshot))
    if nodes and nodes.drained:
        proposal.assumptions.append(Note("drained-as-cordoned"))
    result = compare(before, after, proposal)
    findings = new_findings((), (*new_mistakes(before, after, proposal.written), *result.findings))
    result = replace(result, findings=findings, remarks=remarks)
    return replace(result, steps=upgrade_steps(before.settings.release, after.settings.release, result)), after


def compare(before: State, after: State, proposal: Proposal) -> Preview:
    """What a proposal changes. The scheduler is run with it and without, to leave out what would happen anyway."""
    begin_step("present")
    old_report = analyse(before)
    begin_step("proposed")
    new_report = analyse(after)
    begin_step("coverage")
    cells = sorted(_cell_changes(after.settings, old_report, new_report), key=lambda change: not change.platform)
    objects = sorted(_object_changes(before, after), key=lambda change: (not change.platform, change.ref))
    suspended = suspensions(before, after)
    begin_step("playout")  # last, since the rest is still an answer if time runs out here
    cut_short = False
    try:
        old = settle(before, old_report, Deadline(PLAYOUT_SECONDS / 2))
        new = settle(after, new_report, Deadline(PLAYOUT_SECONDS / 2))
    except (OutOfTime, TimeIsUp):
        old = new = Settled()
        cut_short = True
    if any(job.local_queue for job in suspended):
        proposal.assumptions.append(Note("suspended-not-queued"))
    about_release = release_doubts(after.settings.release)
    return Preview(
        release=str(after.settings.release),
        integrations=old_report.summary.integrations | new_report.summary.integrations,
        refusals=tuple(refusals(after.settings, after.install.config_document)),
        suspended=suspended,
        cells=tuple(cells),
        objects=tuple(objects),
        starts=_newly(old.started, new.started),
        await_checks=_newly(old.started, new.awaiting_checks),
        preempted=_newly(old.evicted, new.evicted),
        delayed=_newly(new.started, old.started),
        spared=_newly(new.evicted, old.evicted),
        causes=_cause_changes(old_report, new_report, old, new),
        findings=_new_findings(old_report, new_report),
        replacement_selector=_replacement_selector(before.settings, after.settings),
        assumptions=tuple(proposal.assumptions),
        cut_short=cut_short,
        release_modelled=not about_release,
        doubts=(
            *about_release,
            *proposal.doubts,
            *setup_doubts(before, after),
            *job_doubts(new_report, new.started.keys() - old.started.keys()),
        ),
    )


def _newly(before: dict[str, Ref], after: dict[str, Ref]) -> tuple[Ref, ...]:
    """The jobs that have a Workload in `after` which is not in `before`."""
    return tuple(sorted({ref for uid, ref in after.items() if uid not in before}))


def _cause_changes(old_report: Report, new_report: Report, old: Settled, new: Settled) -> tuple[CauseChange, ...]:
    """The jobs that would wait for another reason than they do now, and than they soon would without the change."""
    present_causes = {job.key: job.cause for job in old_report.jobs}
    present_queues = {job.key: job.queue for job in old_report.jobs}
    changes = set()
    for job in new_report.jobs:
        now = present_causes.get(job.key)
        cause = new.causes.get(job.key, "")
        if cause not in ("", "not-yet-evaluated", now, old.causes.get(job.key)):
            changes.add(CauseChange(job.ref, now or "running", cause, present_queues.get(job.key, "")))
    return tuple(sorted(changes, key=lambda change: (change.ref, change.before, change.after)))


def _new_findings(old: Report, new: Report) -> tuple[Finding, ...]:
    """The findings that only the new report has. An invalid configuration is left to the preview's refusals."""
    return new_findings(old.findings, (finding for finding in new.findings if finding.code != "config-invalid"))


def _replacement_selector(before: Settings, after: Settings) -> str:
    """The YAML for a managedJobsNamespaceSelector that does what podOptions does, or did before the upgrade."""
    selector = after.selector_with_pod_options()
    if not selector and after.release != before.release:
        selector = before.selector_with_pod_options()
    return dump({"managedJobsNamespaceSelector": selector}).rstrip() if selector else ""


def _cell_changes(settings: Settings, old: Report, new: Report) -> Iterator[CellChange]:
    """The kinds of job, by namespace, that get another verdict. One that a report lacks counts as ignored there."""
    old_cells = _cells(old)
    new_cells = _cells(new)
    for namespace, integration in new_cells | old_cells:
        absent = Cell(integration, _UNKNOWN_TO_RELEASE, _UNKNOWN_TO_RELEASE, installed=False)
        before = old_cells.get((namespace, integration), absent)
        after = new_cells.get((namespace, integration), absent)
        if (before.labelled.verdict, before.unlabelled.verdict) != (after.labelled.verdict, after.unlabelled.verdict):
            yield CellChange(namespace=namespace, platform=is_platform(settings, namespace), before=before, after=after)


def _cells(report: Report) -> dict[tuple[str, str], Cell]:
    return {(row.namespace, cell.integration): cell for row in report.coverage for cell in row.cells}


def _object_changes(before: State, after: State) -> Iterator[ObjectChange]:
    """The live objects that get another verdict.

    Jobs change at once. Pods are judged only when created, so what owns them changes at its next restart.
    """
    old_verdicts = LiveVerdicts(before, Rules(before))
    new_verdicts = LiveVerdicts(after, Rules(after))
    for old_object in before.ownership.tops:
        new_object = after.ownership.by_uid.get(old_object.meta.uid)
        is_over = getattr(old_object.item, "finished", False) or getattr(old_object.item, "ended", False)
        if new_object is None or is_over:
            continue
        verdict = old_verdicts.judge(old_object).verdict
        judgement = new_verdicts.judge(new_object)
        at_once = judgement.verdict != verdict
        if not at_once:
            judgement = new_verdicts.as_recreated(new_object)
            if judgement.verdict in (verdict, old_verdicts.as_recreated(old_object).verdict):
                continue
        yield ObjectChange(
            ref=old_object.ref,
            platform=is_platform(after.settings, old_object.meta.namespace),
            before=verdict,
            after=judgement,
            when="at-once" if at_once else "on-restart",
        )
