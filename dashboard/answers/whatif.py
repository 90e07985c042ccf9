"""Answers that need the scheduler's model: forecasts and fixes. Previews are runs: see run_kinds.py."""

from msgspec.structs import replace

from dashboard import models
from dashboard.answers.stored_model import stored_model
from dashboard.records.scope import Scope
from integrations import changes
from integrations.cluster.errors import QueuesightError
from integrations.cluster.manifests import Manifest, load_manifests
from integrations.cluster.selectors import HOSTNAME
from integrations.report import Entrance, Job
from integrations.units import listing
from integrations.whatif import Forecast, Insight

MAX_MANIFESTS = 50
PASTED_TEXT = "The text"  # what an error calls manifests that came from no file


def default_namespace(scope: Scope) -> str:
    """The viewer's only namespace, or else `default`. A tenant of several others has to name one."""
    namespaces = sorted(scope.namespaces or ())
    if len(namespaces) == 1:
        return namespaces[0]
    if namespaces and "default" not in namespaces:
        raise QueuesightError(f"Name the namespace, with -n or in the manifest. You have {listing(namespaces)}.")
    return "default"


def entrances_of(scope: Scope, cluster: models.Cluster, most: int) -> list[Entrance]:
    """The queues that the viewer could submit a job to, each with its namespace."""
    return [row.record for row in models.Entrance.objects.visible_to(scope, cluster).order_by("key")[:most]]


def forecasts_of(
    scope: Scope, cluster: models.Cluster, text: str, namespace: str, filename: str = ""
) -> tuple[list[Forecast], list[str]]:
    """What would happen to each job in the text; and the manifests that were passed over for not being jobs."""
    manifests = load_manifests(text.encode(errors="replace"), filename or PASTED_TEXT)
    if len(manifests) > MAX_MANIFESTS:
        raise QueuesightError(f"The server checks up to {MAX_MANIFESTS} manifests at once. Split them.")
    namespaces = set()
    for manifest in manifests:
        target = _namespace_in(manifest)
        if not target:
            namespace = namespace or default_namespace(scope)
            target = namespace
        # The same words for a namespace that is someone else's as for one that does not exist.
        if not _may_submit_to(scope, target):
            raise manifest.fault("its namespace is not one of yours. Correct metadata.namespace, or choose another.")
        namespaces.add(str(target))
    with stored_model.use(cluster, namespaces) as schedulers:
        return schedulers.forecast_all(manifests, namespace or "default", admin=scope.is_admin)


def _namespace_in(manifest: Manifest) -> object:
    """Whatever stands in metadata.namespace. Nothing has checked yet that it is text."""
    metadata = manifest.data.get("metadata")
    return metadata.get("namespace") if isinstance(metadata, dict) else None


def _may_submit_to(scope: Scope, namespace: object) -> bool:
    return scope.is_admin or (isinstance(namespace, str) and scope.sees(namespace))


def insight_of(scope: Scope, cluster: models.Cluster, job: Job) -> Insight:
    """Who has the quota that a job wants, and the fixes that the viewer may be shown."""
    insight = stored_model.insight(cluster, job, admin=scope.is_admin)
    if scope.is_admin:
        return insight
    shown = tuple(fix for fix in insight.fixes if not _names_a_node(fix.change))
    return insight if shown == insight.fixes else replace(insight, fixes=shown, admin_has_fix=True)


def _names_a_node(change: changes.FixChange) -> bool:
    """Whether a change selects a flavor by the name of its node, which only an admin may learn."""
    match change:
        case changes.RollOut():
            return _names_a_node(change.change)
        case changes.PinToFlavor():
            return HOSTNAME in change.selector
        case changes.MatchFlavor():
            return HOSTNAME in change.node_selector
        case _:
            return False
