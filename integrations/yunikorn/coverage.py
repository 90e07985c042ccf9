"""Which namespaces the admission controller takes over, and which pods escape it."""

from collections.abc import Iterator

from integrations.cluster.meta import Meta
from integrations.cluster.objects import NAMESPACES, PODS, WEBHOOKS
from integrations.cluster.pods import PodTemplate
from integrations.cluster.selectors import NAMESPACE_NAME_LABEL
from integrations.report import Cell, CoveredObject, Judgement, NamespaceCoverage
from integrations.yunikorn import api
from integrations.yunikorn.settings import ENABLE, GENERATE_ID
from integrations.yunikorn.state import State

ANY_POD, NAMING_POD = "yunikorn/pod", "yunikorn/scheduler-name"
INTEGRATIONS = {ANY_POD: "Pod under YuniKorn", NAMING_POD: "Pod naming YuniKorn"}
_YES = "true"  # in a namespace's annotation, any other spelling is a no


class Admission:
    """What the admission controller does to a new pod."""

    def __init__(self, state: State) -> None:
        self._state, self._install, self._settings = state, state.install, state.settings
        self._processes: dict[str, tuple[bool | None, str]] = {}

    def processes(self, namespace: str) -> tuple[bool | None, str]:
        """Whether it sets the scheduler of pods there, and the code of the rule that says so."""
        if namespace not in self._processes:
            self._processes[namespace] = self._decide(self._state.namespace(namespace))
        return self._processes[namespace]

    def _decide(self, namespace: Meta) -> tuple[bool | None, str]:
        hook, snapshot = self._install.webhook, self._state.snapshot
        if hook is None:
            return (False, "no-admission") if snapshot.complete(WEBHOOKS) else (None, "unknown-admission")
        if hook.match_conditions or not snapshot.get(NAMESPACES, namespace.name):
            return None, "unknown-admission"
        if not hook.namespace_selector.matches({**namespace.labels, NAMESPACE_NAME_LABEL: namespace.name}):
            return False, "admission-not-called"
        if self._install.admission_is_down:
            return False, "admission-down"
        if ENABLE in namespace.annotations:
            return (True, "annotated-on") if namespace.annotations[ENABLE] == _YES else (False, "annotated-off")
        if not self._install.settings_known:
            return None, "unknown-admission"
        if self._settings.lists("processNamespaces", namespace.name) is False:
            return False, "not-processed"
        return (False, "bypassed") if self._settings.lists("bypassNamespaces", namespace.name) else (True, "processed")

    def labels(self, namespace: str) -> bool:
        """Whether, of the pods that it processes, it also fills in the labels."""
        notes = self._state.namespace(namespace).annotations
        if GENERATE_ID in notes:
            return notes[GENERATE_ID] == _YES
        listed = self._settings.lists("labelNamespaces", namespace) is not False
        return listed and not self._settings.lists("noLabelNamespaces", namespace)

    def sees(self, pod: Meta) -> bool:
        hook = self._install.webhook
        return pod.labels.get("app") != "yunikorn" and (hook is None or hook.object_selector.matches(pod.labels))

    def fills_in(self, pod: Meta) -> bool:
        return bool(self.processes(pod.namespace)[0]) and self.sees(pod) and self.labels(pod.namespace)

    def judge(self, pod: Meta, *, names_scheduler: bool) -> Judgement:
        taken, rule = self.processes(pod.namespace) if self.sees(pod) else (False, "own-pod")
        rules, fills = [rule, *(["names-scheduler"] if names_scheduler and not taken else [])], self.fills_in(pod)
        if not (taken or names_scheduler):
            return Judgement("unknown" if taken is None else "ignored", tuple(rules))
        if self._settings.plugin and not fills and (taken or self._settings.leaves_to_default(pod)):
            return Judgement("ignored", (*rules, "plugin-ignores"))
        if taken and not fills:
            rules.append("not-labelled")
        if self._settings.queue_names(pod):
            rules.append("asks-for-queue")
        else:
            rules.append("queue-injected" if self._settings.shim_queue else "placed-by-rules")
        return Judgement("managed", (*rules, *(["also-kueue"] if pod.namespace in self._state.shared else [])))

    def judge_template(self, template: PodTemplate) -> Judgement:
        return self.judge(template.metadata, names_scheduler=template.spec.scheduler_name == api.SCHEDULER_NAME)


def matrix(state: State, admission: Admission) -> list[NamespaceCoverage]:
    def cell(name: str, namespace: str) -> Cell:
        labelled, unlabelled = (
            admission.judge(Meta("", namespace, labels=labels), names_scheduler=name == NAMING_POD)
            for labels in ({state.settings.queue_label: "root.any"}, {})
        )
        return Cell(name, labelled, unlabelled)

    return [
        NamespaceCoverage(namespace, tuple(cell(name, namespace) for name in INTEGRATIONS))
        for namespace in state.namespaces
    ]


def covered_objects(state: State, admission: Admission) -> list[CoveredObject]:
    """An object with a pod that escapes counts as escaping, whatever its other pods do."""
    managed = Judgement("managed", ("scheduled-here",))
    found = {
        owner.ref: CoveredObject(owner.ref, ANY_POD, managed, scheduler=api.NAME)
        for owner, _ in state.families.values()
    }
    return sorted(
        (found | {each.ref: each for each in _escaping(state, admission)}).values(), key=lambda each: each.ref
    )


def _escaping(state: State, admission: Admission) -> Iterator[CoveredObject]:
    hooks = state.install.webhooks
    for pod in state.snapshot.items(PODS):
        meta, controller = pod.metadata, pod.metadata.controller
        static = controller is not None and controller.kind == "Node"
        if meta.uid in state.pods_by_uid or pod.ended or static or not admission.sees(meta):
            continue
        taken, rule = admission.processes(meta.namespace)
        queue = next(iter(state.settings.queue_names(meta)), "")
        if pod.spec.scheduler_name == api.SCHEDULER_NAME:
            rules: tuple[str, ...] = ("plugin-ignores",)
        elif taken:
            older = hooks is not None and meta.creation_timestamp <= hooks.metadata.creation_timestamp
            rules = (rule, "predates-admission" if older else "missed-admission")
        elif queue.lower().startswith("root."):  # many programs have a label called queue
            rules = (rule, "other-scheduler")
        else:
            continue
        yield CoveredObject(state.owner_of(pod).ref, ANY_POD, Judgement("ignored", rules), queue, api.NAME)
