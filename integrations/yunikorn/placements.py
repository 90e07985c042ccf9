"""How each pod came to its queue. The scheduler does not say, so its rules are replayed from the pod."""

from collections.abc import Iterator
from functools import cached_property

from msgspec.structs import replace

from integrations.cluster.meta import Meta
from integrations.cluster.pods import Pod
from integrations.report import Placement, Ref
from integrations.yunikorn import api
from integrations.yunikorn.access import Person
from integrations.yunikorn.coverage import Admission
from integrations.yunikorn.releases import Trait
from integrations.yunikorn.rules import Outcome, Placer, Request
from integrations.yunikorn.settings import OLD_QUEUE, QUEUE
from integrations.yunikorn.state import App, State
from integrations.yunikorn.tree import RECOVERY_QUEUE, QueueNode


def request_of(state: State, pod: Meta, person: Person, *, forced: bool = False) -> Request:
    """For a pod that has been through admission."""
    settings = state.settings
    queue = next(iter(settings.queue_names(pod)), settings.shim_queue)
    return Request(queue, person, state.namespace(pod.namespace), forced, settings.gang_amounts(pod))


def described(state: State, written: Meta, admitted: Meta, owner: Ref, app: str, person: Person) -> Placement:
    """A pod's request, with the outcome still to be filled in."""
    requested = next(iter(state.settings.queue_names(written)), "")
    sent = next(iter(state.settings.queue_names(admitted)), state.settings.shim_queue)
    return Placement(
        written.namespace,
        written.name,
        owner,
        app,
        "unknown",
        requested=requested,
        injected=sent if sent != requested else "",
        user=person.user,
        groups=person.groups,
    )


def decided(placement: Placement, outcome: Outcome, *, observed: bool) -> Placement:
    return replace(
        placement, via=outcome.via, queue=outcome.queue, rule=outcome.rule, trace=outcome.trace, observed=observed
    )


class Placements:
    def __init__(self, state: State, admission: Admission) -> None:
        self._state, self._admission = state, admission
        self.placer = Placer(state.config.rules, state.tree, state.release)

    @cached_property
    def by_uid(self) -> dict[str, Placement]:
        return {uid: placement for app in self._state.apps for uid, placement in self._of_app(app)}

    def as_written(self, pod: Pod) -> Meta:
        """Without the queue label that admission added. A bare pod that names that very queue looks the same."""
        meta, settings = pod.metadata, self._state.settings
        label = meta.labels.get(OLD_QUEUE)
        copied = self._state.release.has(Trait.CANONICAL_LABELS) and label == meta.labels.get(QUEUE)
        if not label or not (copied or (label == settings.injected_queue and self._admission.fills_in(meta))):
            return meta
        templates = (each.template.metadata for each in self._state.owner_of(pod).templates if each.path)
        if any(template.labels.get(OLD_QUEUE) == label for template in templates):
            return meta
        return replace(meta, labels={key: value for key, value in meta.labels.items() if key != OLD_QUEUE})

    def person_of(self, app: App, pod: Pod) -> Person:
        """The scheduler's record wins, since it may have looked the groups up."""
        own, record = self._state.settings.person(pod.metadata), app.record
        if record is None or not record.user:
            return own
        return Person(record.user, record.groups or (own.groups if own.user == record.user else ()))

    def founders(self, app: App) -> list[Pod]:
        """The pods that may have been its first."""
        if len(app.pods) == 1:
            return app.pods
        asks, obeys_gates = self._state.asks, self._state.release.has(Trait.OBEYS_GATES)
        marked = [pod for pod in app.pods if (asked := asks.get(pod.metadata.uid)) and asked[0].originator]
        seen = [pod for pod in app.pods if not (obeys_gates and pod.spec.gates)] or app.pods
        first = seen[0].metadata.creation_timestamp
        return marked or [pod for pod in seen[:20] if pod.metadata.creation_timestamp == first]

    def _of_app(self, app: App) -> Iterator[tuple[str, Placement]]:
        state, observed = self._state, app.rejected or app.record is not None
        founder, outcome, agrees = self._replay(app, observed)
        first, person = founder.metadata, self.person_of(app, founder)
        for pod in app.pods:
            meta = pod.metadata
            row = described(state, self.as_written(pod), meta, state.owner_of(pod).ref, app.id, person)
            if outcome and agrees:
                row = decided(row, outcome, observed=observed)
            elif outcome:
                via = "rejected" if app.rejected else "unknown"
                row = replace(row, via=via, queue=app.queue, trace=outcome.trace, replayed=outcome.queue)
            else:
                row = replace(row, via="rejected" if app.rejected else "unknown", queue=app.queue, observed=observed)
            if pod is not founder and (
                meta.namespace != first.namespace
                or state.settings.queue_names(meta)[:1] != state.settings.queue_names(first)[:1]
                or state.settings.person(meta).user != state.settings.person(first).user
            ):
                row = replace(row, follows=Ref(first.namespace, "Pod", first.name))
            yield meta.uid, row

    def _replay(self, app: App, observed: bool) -> tuple[Pod, Outcome | None, bool]:
        """The first pod, what the rules make of it, and whether that is what the scheduler did."""
        state, founders = self._state, self.founders(app)
        if state.known_config is None:
            return founders[0], None, False
        forced = app.queue == RECOVERY_QUEUE
        requests = [(pod, request_of(state, pod.metadata, self.person_of(app, pod), forced=forced)) for pod in founders]
        for placer in self._as_it_was(app) if observed else ():
            for pod, request in requests:
                if (outcome := placer.place(request)).queue == app.queue:
                    return pod, outcome, True
        return founders[0], self.placer.place(requests[0][1]), not observed

    def _as_it_was(self, app: App) -> Iterator[Placer]:
        """The tree when the application came, as far as that can be told; then the tree of today."""
        state, born = self._state, self._first_use
        at = app.record.placed_nanos if app.record else 0

        def find(name: str) -> QueueNode | None:
            queue = state.tree.get(name)
            return None if queue and at and not queue.managed and born.get(queue.name, 0) >= at else queue

        yield Placer(state.config.rules, state.tree, state.release, find)
        yield self.placer
        if (queue := state.tree.get(app.queue)) and queue.draining:
            yield Placer(state.config.rules, state.tree, state.release, drains=False)

    @cached_property
    def _first_use(self) -> dict[str, int]:
        """A queue that a rule created lives only while it has applications, so it is as old as the oldest."""
        born: dict[str, int] = {}
        for record in self._state.snapshot.items(api.ACTIVE):
            queue, at = self._state.tree.get(record.queue_name), record.placed_nanos
            for each in queue.chain if queue and not queue.managed else ():
                born[each.name] = min(at, born.get(each.name, at))
        return born
