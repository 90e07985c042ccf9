"""Findings about Kueue itself, and about what could not be read."""

from collections.abc import Iterator

from integrations.cluster.errors import one_line
from integrations.cluster.objects import API_SERVICES, FLOW_SCHEMAS
from integrations.evidence import cases, named
from integrations.kueue.labels import VISIBILITY_GROUP
from integrations.kueue.releases import IMPLICIT_PREFERENCE, OLDEST, UNRELEASED, Release, Trait
from integrations.kueue.reporting.health import dangles, sources, visibility_flow_schemas
from integrations.kueue.setup.install import kueue_webhooks
from integrations.kueue.setup.startup import refusals
from integrations.kueue.sources.reading import resources_in
from integrations.kueue.sources.visibility import ORDERS
from integrations.kueue.state import State
from integrations.report import Finding


def installation_findings(state: State) -> Iterator[Finding]:
    yield from _unreadable_sources(state)
    yield from _malformed_objects(state)
    yield from _unknown_release(state)
    yield from _controller_down(state)
    yield from _configuration_faults(state)
    yield from _missing_preference_gate(state)
    yield from _visibility_unavailable(state)
    yield from _unbacked_api_services(state)
    yield from _flow_control_faults(state)


def _unreadable_sources(state: State) -> Iterator[Finding]:
    """Yields one finding for all the kinds that could not be read. Queue positions have their own."""
    failed = [source for source in sources(state) if source.error and source.name != ORDERS.name]
    if not failed:
        return
    is_forbidden = any(source.missing_rule for source in failed)
    errors = [{"source": source.name, "error": source.error} for source in failed]
    yield Finding(
        "source-unreadable",
        "warning",
        facts=named([source.name for source in failed]),
        details={"remedy": "grant" if is_forbidden else "check-server", **cases(errors)},
    )


def _malformed_objects(state: State) -> Iterator[Finding]:
    """Yields one finding for all the objects that did not decode."""
    errors = [
        {"object": f"{resource.kind} {key}", "error": malformed.error}
        for resource in resources_in(state.snapshot)
        for key, malformed in state.snapshot.source(resource).malformed.items()
    ]
    if errors:
        names = [error["object"] for error in errors]
        yield Finding("object-malformed", "warning", facts=named(names), details=cases(errors))


def _unknown_release(state: State) -> Iterator[Finding]:
    """Yields a finding if Kueue's release had to be guessed, or is newer or older than those modelled."""
    release = state.settings.release
    if not release.name:
        yield Finding("unknown-release", "warning", variant="guessed", facts={"assumed": str(release)})
    elif not release.supported:
        facts = {"release": str(release), "assumed": str(Release(UNRELEASED))}
        yield Finding("unknown-release", "note", variant="newer", facts=facts)
    elif release.unreleased:
        yield Finding("unknown-release", "note", variant="unreleased", facts={"release": str(release)})
    elif release.predates_the_rules:
        facts = {"release": str(release), "assumed": str(Release(OLDEST))}
        yield Finding("unknown-release", "warning", variant="older", facts=facts)


def _controller_down(state: State) -> Iterator[Finding]:
    """Yields a finding if Kueue's controller is down, with the webhooks that refuse new objects meanwhile."""
    manager = state.install.manager
    if not manager or not state.install.is_down:
        return
    refusing_webhooks = [hook.name for hook in kueue_webhooks(state.snapshot) if hook.failure_policy == "Fail"]
    yield Finding(
        "controller-down",
        "critical",
        facts={"webhooks_refuse": bool(refusing_webhooks)},
        details={
            "kueue_namespace": manager.metadata.namespace,
            "deployment": manager.metadata.name,
            "replicas": manager.spec.replicas,
            "webhooks": refusing_webhooks,
        },
    )


def _configuration_faults(state: State) -> Iterator[Finding]:
    install = state.install
    if install.config_fault:
        yield Finding("config-unreadable", "warning", facts={"error": install.config_fault})
    if install.manager and install.config_map and install.config_is_newer:
        yield Finding(
            "config-not-loaded",
            "warning",
            details={
                "kueue_namespace": install.manager.metadata.namespace,
                "deployment": install.manager.metadata.name,
                "config_map": install.config_map.metadata.key,
                "edited_at": f"{install.config_map.edited_at:%Y-%m-%d %H:%M:%S}",
            },
        )
    reasons = refusals(state.settings, install.config_document) if state.settings.known else []
    if reasons:
        yield Finding("config-invalid", "critical", facts={"refusal": reasons[0]}, details=cases(reasons))


def _missing_preference_gate(state: State) -> Iterator[Finding]:
    """Yields a finding if the implicit-preference feature gate is set on a release that lacks it."""
    settings = state.settings
    release_lacks_gate = bool(settings.release.name) and not settings.release.has_gate(IMPLICIT_PREFERENCE)
    if IMPLICIT_PREFERENCE in settings.set_gates and release_lacks_gate:
        yield Finding(
            "preference-gate-unavailable",
            "critical",
            facts={"gate": IMPLICIT_PREFERENCE, "release": str(settings.release)},
            details={"remedy": "replace" if settings.has(Trait.PREFERENCE) else "remove"},
        )


def _visibility_unavailable(state: State) -> Iterator[Finding]:
    """Yields a finding if the visibility API is not installed, or has never answered."""
    source = state.snapshot.source(ORDERS)
    if source.served and source.known:
        return
    if source.status == 403:
        remedy = "grant"
    elif not state.settings.gate("VisibilityOnDemand"):
        remedy = "turn-on"
    else:
        remedy = "check-controller"
    details = {"remedy": remedy, **cases([source.error] if source.error else [])}
    if source.served:
        yield Finding("visibility-unavailable", "warning", variant="silent", details=details)
    else:
        yield Finding("visibility-unavailable", "note", variant="absent", details=details)


def _unbacked_api_services(state: State) -> Iterator[Finding]:
    """Finds APIServices of the visibility API that Kubernetes reports as unavailable."""
    unavailable = []
    for service in state.snapshot.items(API_SERVICES):
        condition = service.status.condition("Available", "False")
        if service.spec.group == VISIBILITY_GROUP and condition:
            message = one_line(condition.message, 160)
            unavailable.append({"name": service.metadata.name, "reason": condition.reason, "message": message})
    if unavailable:
        names = " ".join(service["name"] for service in unavailable)
        yield Finding(
            "visibility-apiservice-unbacked", "warning", details={"api_services": names, **cases(unavailable)}
        )


def _flow_control_faults(state: State) -> Iterator[Finding]:
    """Checks the FlowSchemas that limit how much of the API server the visibility API may use."""
    schemas = visibility_flow_schemas(state)
    for schema in schemas:
        if dangles(state, schema):
            yield Finding(
                "visibility-flow-control-dangling",
                "warning",
                facts={"flow_schema": schema.metadata.name},
                details={"priority_level": schema.spec.priority_level_configuration.name},
            )
    if schemas or not state.snapshot.complete(FLOW_SCHEMAS) or not state.snapshot.source(ORDERS).served:
        return
    yield Finding("visibility-flow-control-missing", "note")
    served_version = state.snapshot.source(FLOW_SCHEMAS).version
    if served_version != "v1":
        ships_older_manifest = state.settings.has(Trait.FLOW_CONTROL_V1BETA3)
        yield Finding(
            "visibility-flow-control-unserved",
            "note",
            facts={"group": FLOW_SCHEMAS.group},
            details={"remedy": "older-manifest" if ships_older_manifest else "edit", **cases([served_version])},
        )
