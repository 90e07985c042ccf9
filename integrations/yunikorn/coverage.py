"""Which namespaces the admission controller takes over, and which pods escape it."""

from collections.abc import Iterator
from typing import NamedTuple

from integrations.cluster.meta import Meta
from integrations.cluster.objects import NAMESPACES, PODS, WEBHOOKS
from integrations.cluster.pods import Pod, PodTemplate
from integrations.cluster.selectors import NAMESPACE_NAME_LABEL
from integrations.report import Cell, CoveredObject, Judgement, NamespaceCoverage
from integrations.yunikorn import api
from integrations.yunikorn.api import ANY_POD, INTEGRATIONS, NAMING_POD
from integrations.yunikorn.settings import ENABLE, GENERATE_ID
from integrations.yunikorn.state import State

_YES = "true"  # in a namespace's annotation, any other spelling is a no


class Takeover(NamedTuple):
    """Whether the admission controller sets YuniKorn as a pod's scheduler."""

    taken: bool | None  # None if that cannot be told
    rule: str  # the code of the reason


_UNKNOWN = Takeover(taken=None, rule="unknown-admission")


class Admission:
    """What the admission controller does to a new pod."""

    def __init__(self, state: State) -> None:
        self._state = state
        self._install = state.install
        self._settings = state.settings
        self._takeovers: dict[str, Takeover] = {}

    def processes(self, namespace: str) -> Takeover:
        """Whether the admission controller sets the scheduler of the pods in a namespace, and why."""
        if namespace not in self._takeovers:
            meta = self._state.namespace(namespace)
            self._takeovers[namespace] = self._if_not_reached(meta) or self._by_settings(meta)
        return self._takeovers[namespace]

    def _if_not_reached(self, namespace: Meta) -> Takeover | None:
        """The answer if the namespace's pods do not, or may not, reach the controller. None if they do."""
        webhook = self._install.webhook
        snapshot = self._state.snapshot
        if webhook is None:
            return Takeover(taken=False, rule="no-admission") if snapshot.complete(WEBHOOKS) else _UNKNOWN
        if webhook.match_conditions or not snapshot.get(NAMESPACES, namespace.name):
            return _UNKNOWN
        if not webhook.namespace_selector.matches({**namespace.labels, NAMESPACE_NAME_LABEL: namespace.name}):
            return Takeover(taken=False, rule="admission-not-called")
        if self._install.admission_is_down:
            return Takeover(taken=False, rule="admission-down")
        return None

    def _by_settings(self, namespace: Meta) -> Takeover:
        """The controller's own choice: by the namespace's annotation, or else by its lists of namespaces."""
        if ENABLE in namespace.annotations:
            enabled = namespace.annotations[ENABLE] == _YES
            return Takeover(enabled, "annotated-on" if enabled else "annotated-off")
        if not self._install.settings_known:
            return _UNKNOWN
        if self._settings.lists("processNamespaces", namespace.name) is False:
            return Takeover(taken=False, rule="not-processed")
        if self._settings.lists("bypassNamespaces", namespace.name):
            return Takeover(taken=False, rule="bypassed")
        return Takeover(taken=True, rule="processed")

    def labels(self, namespace: str) -> bool:
        """Whether the admission controller also fills in the labels of the pods that it processes there."""
        annotations = self._state.namespace(namespace).annotations
        if GENERATE_ID in annotations:
            return annotations[GENERATE_ID] == _YES
        listed = self._settings.lists("labelNamespaces", namespace) is not False
        return listed and not self._settings.lists("noLabelNamespaces", namespace)

    def sees(self, pod: Meta) -> bool:
        """Whether a pod's labels let it be processed. YuniKorn's own pods are not."""
        if pod.labels.get("app") == "yunikorn":
            return False
        webhook = self._install.webhook
        return webhook is None or webhook.object_selector.matches(pod.labels)

    def fills_in(self, pod: Meta) -> bool:
        """Whether the admission controller adds an application id, and in older releases a queue, to this pod."""
        return bool(self.processes(pod.namespace).taken) and self.sees(pod) and self.labels(pod.namespace)

    def judge(self, pod: Meta, *, names_scheduler: bool) -> Judgement:
        """Whether YuniKorn would schedule a new pod, and the codes of the reasons."""
        taken, rule = self.processes(pod.namespace) if self.sees(pod) else Takeover(taken=False, rule="own-pod")
        if not (taken or names_scheduler):
            return Judgement("unknown" if taken is None else "ignored", (rule,))
        rules = [rule] if taken else [rule, "names-scheduler"]
        if self._plugin_ignores(pod, taken=bool(taken)):
            return Judgement("ignored", (*rules, "plugin-ignores"))
        if taken and not self.fills_in(pod):
            rules.append("not-labelled")
        rules.append(self._queue_rule(pod))
        if pod.namespace in self._state.shared:
            rules.append("also-kueue")
        return Judgement("managed", tuple(rules))

    def _plugin_ignores(self, pod: Meta, *, taken: bool) -> bool:
        """Whether plugin mode leaves to the default scheduler a pod that admission has given no application id."""
        if not self._settings.plugin or self.fills_in(pod):
            return False
        return taken or self._settings.leaves_to_default(pod)

    def _queue_rule(self, pod: Meta) -> str:
        if self._settings.queue_names(pod):
            return "asks-for-queue"
        return "queue-injected" if self._settings.shim_queue else "placed-by-rules"

    def judge_template(self, template: PodTemplate) -> Judgement:
        return self.judge(template.metadata, names_scheduler=template.spec.scheduler_name == api.SCHEDULER_NAME)


def matrix(state: State, admission: Admission) -> list[NamespaceCoverage]:
    """For each namespace, what would happen to a new pod with a queue label and to one without."""

    def cell(integration: str, namespace: str) -> Cell:
        names_scheduler = integration == NAMING_POD
        labelled = Meta("", namespace, labels={state.settings.queue_label: "root.any"})
        unlabelled = Meta("", namespace)
        return Cell(
            integration,
            admission.judge(labelled, names_scheduler=names_scheduler),
            admission.judge(unlabelled, names_scheduler=names_scheduler),
        )

    return [
        NamespaceCoverage(namespace, tuple(cell(integration, namespace) for integration in INTEGRATIONS))
        for namespace in state.namespaces
    ]


def covered_objects(state: State, admission: Admission) -> list[CoveredObject]:
    """The top-level objects that YuniKorn schedules, and those that escape it. One pod that escapes is enough."""
    managed = Judgement("managed", ("scheduled-here",))
    by_ref = {
        owner.ref: CoveredObject(owner.ref, ANY_POD, managed, scheduler=api.NAME)
        for owner, _ in state.owners_and_pods.values()
    }
    for escaping in _escaping(state, admission):
        by_ref[escaping.ref] = escaping
    return sorted(by_ref.values(), key=lambda covered: covered.ref)


def _escaping(state: State, admission: Admission) -> Iterator[CoveredObject]:
    """The owner of each live pod that was meant for YuniKorn, and that another scheduler has."""
    for pod in state.snapshot.items(PODS):
        meta = pod.metadata
        if meta.uid in state.pods_by_uid or pod.ended or _is_static(meta) or not admission.sees(meta):
            continue
        queue = state.settings.queue_name(meta)
        if rules := _why_it_escaped(state, admission, pod, queue):
            yield CoveredObject(
                ref=state.owner_of(pod).ref,
                integration=ANY_POD,
                judgement=Judgement("ignored", rules),
                local_queue=queue,
                scheduler=api.NAME,
            )


def _is_static(pod: Meta) -> bool:
    controller = pod.controller
    return controller is not None and controller.kind == "Node"


def _why_it_escaped(state: State, admission: Admission, pod: Pod, queue: str) -> tuple[str, ...]:
    """The codes of the reasons why YuniKorn does not have a pod. There are none if it was not meant to."""
    if pod.spec.scheduler_name == api.SCHEDULER_NAME:
        return ("plugin-ignores",)
    taken, rule = admission.processes(pod.metadata.namespace)
    if taken:
        webhooks = state.install.webhooks
        is_older = webhooks is not None and pod.metadata.creation_timestamp <= webhooks.metadata.creation_timestamp
        return rule, "predates-admission" if is_older else "missed-admission"
    if queue.lower().startswith("root."):  # many programs have a label called queue
        return rule, "other-scheduler"
    return ()
