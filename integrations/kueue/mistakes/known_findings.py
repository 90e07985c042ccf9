"""Those of the dashboard's own findings that need no live state, each at the manifest that gives rise to it."""

from collections.abc import Iterator
from dataclasses import replace as replace_fields

from msgspec.structs import replace

from integrations.cluster.manifests import Manifest
from integrations.cluster.objects import FLOW_SCHEMAS, NAMESPACES, POLICIES, Namespace, NamespaceMeta
from integrations.evidence import cases, named
from integrations.kueue import api
from integrations.kueue.coverage.matrix import matrix
from integrations.kueue.coverage.rules import Rules
from integrations.kueue.findings.reach import namespace_findings
from integrations.kueue.findings.sharing import sharing_findings
from integrations.kueue.mistakes.places import cohort_path
from integrations.kueue.mistakes.setup import Setup
from integrations.kueue.model.ledger import Ledger
from integrations.kueue.model.quota import is_cycle
from integrations.kueue.releases import Trait
from integrations.kueue.reporting.flavors import flavor_rows
from integrations.kueue.reporting.health import dangles, visibility_flow_schemas
from integrations.kueue.setup.config import CONFIG_GROUP, UsageOptions
from integrations.kueue.state import State
from integrations.kueue.whatif.written import Written
from integrations.problems import FieldPath
from integrations.remarks import Remark
from integrations.report import Finding
from integrations.validation.fields import Field

_SETTINGS_AT_FAULT = {
    "system-namespace-captured": ("manageJobsWithoutQueueName",),
    "no-default-queue": ("manageJobsWithoutQueueName",),
    "pod-options-ignored": ("integrations", "podOptions"),
}
_OF_POLICIES = ("policy-not-enforced", "policy-exemption-broken")
_USUAL_PLATFORM_NAMESPACE = "cert-manager"
_BUILT_IN_PRIORITY_LEVELS = (
    "catch-all",
    "exempt",
    "global-default",
    "leader-election",
    "node-high",
    "system",
    "workload-high",
    "workload-low",
)


def known_findings(setup: Setup, configuration: Manifest | None) -> Iterator[Remark]:
    """`configuration` is the manifest that gives Kueue its Configuration, if there is one."""
    yield from _about_sharing(setup)
    yield from _about_flow_control(setup)
    for written in setup.written.values():
        if written.resource is api.COHORTS:
            yield from _cycle_through(setup, written)
        elif written.resource is api.CLUSTER_QUEUES:
            yield from _inverted_preference(setup, written)
    has_policies = any(kind == POLICIES.kind for kind, _ in setup.written)
    if configuration or has_policies:
        yield from _about_reach(setup, configuration)


def _cycle_through(setup: Setup, cohort: Written[api.Cohort]) -> Iterator[Remark]:
    name = cohort.item.metadata.name
    chain = setup.forest.rootless.get(name)
    if chain and is_cycle(chain) and chain[-1] == name:
        finding = Finding("cohort-cycle", "critical", facts={"cohorts": list(chain)}, details=cases([]))
        yield Remark(cohort.manifest, cohort_path(cohort.item.spec), finding)


def _inverted_preference(setup: Setup, queue: Written[api.ClusterQueue]) -> Iterator[Remark]:
    if queue.item.spec.flavor_fungibility.preference and setup.settings.has(Trait.PREFERENCE_INVERTED):
        facts = {"release": str(setup.settings.release), **named([queue.item.metadata.name])}
        finding = Finding("preference-inverted", "warning", facts=facts)
        yield Remark(queue.manifest, ("spec", "flavorFungibility", "preference"), finding)


def _about_sharing(setup: Setup) -> Iterator[Remark]:
    ledger = Ledger(setup.state if setup.settings.known else _with_usage_measured(setup.state))
    for finding in sharing_findings(ledger, [], flavor_rows(ledger)):
        path: FieldPath
        if "cohort" in finding.facts:
            suspects = [(api.COHORTS.kind, finding.facts["cohort"])]
            path = ("spec", "resourceGroups")
        else:
            suspects = [(api.LOCAL_QUEUES.kind, f"{finding.namespace}/{name}") for name in finding.facts["names"]]
            path = ("spec", "fairSharing", "weight")
        if written := next(filter(None, map(setup.written.get, suspects)), None):
            yield Remark(written.manifest, path, finding)


def _with_usage_measured(state: State) -> State:
    """With no Configuration to go by, a queue that asks to be ordered by usage is taken to get its wish."""
    config = replace(state.settings.config, admission_fair_sharing=UsageOptions())
    settings = replace_fields(state.settings, config=config, known=True)
    return State(state.snapshot, state.now, replace_fields(state.install, settings=settings))


def _about_flow_control(setup: Setup) -> Iterator[Remark]:
    for schema in visibility_flow_schemas(setup.state):
        written = setup.written.get((FLOW_SCHEMAS.kind, schema.metadata.name))
        level = schema.spec.priority_level_configuration.name
        if written and level not in _BUILT_IN_PRIORITY_LEVELS and dangles(setup.state, schema):
            facts = {"flow_schema": schema.metadata.name}
            details = {"priority_level": level}
            finding = Finding("visibility-flow-control-dangling", "warning", facts=facts, details=details)
            yield Remark(written.manifest, ("spec", "priorityLevelConfiguration"), finding)


def _about_reach(setup: Setup, configuration: Manifest | None) -> Iterator[Remark]:
    findings = _reach_findings(setup.state)
    if setup.files_only and not any(finding.code == "system-namespace-captured" for finding in findings):
        findings += _capture_of_usual_namespace(setup.state)
    for finding in findings:
        if configuration and finding.code in _SETTINGS_AT_FAULT:
            yield Remark(configuration, setting_path(configuration, _SETTINGS_AT_FAULT[finding.code]), finding)
        elif finding.code in _OF_POLICIES and (policy := setup.written.get((POLICIES.kind, finding.facts["policy"]))):
            yield Remark(policy.manifest, ("spec",), finding)


def _reach_findings(state: State) -> list[Finding]:
    return list(namespace_findings(state, matrix(state, Rules(state)), [], []))


def _capture_of_usual_namespace(state: State) -> Iterator[Finding]:
    """Files seldom have the platform's Namespaces, so this tries one that most clusters have."""
    if state.snapshot.get(NAMESPACES, _USUAL_PLATFORM_NAMESPACE):
        return
    snapshot = state.snapshot.with_items(NAMESPACES, [Namespace(NamespaceMeta(_USUAL_PLATFORM_NAMESPACE))])
    for finding in _reach_findings(state.with_snapshot(snapshot)):
        if finding.code == "system-namespace-captured":
            yield replace(finding, severity="warning", variant="if-present")


def setting_path(configuration: Manifest, path: FieldPath) -> FieldPath:
    """Where a setting is in a manifest, which may be a ConfigMap that holds the Configuration as a file."""
    for name, text in Field(configuration.data)["data"].texts().items():
        if CONFIG_GROUP in text:
            return ("data", name, *path)
    return path
