"""Where a replay's jobs waited and where quota lay idle, which is what suggests the changes to try."""

from collections import Counter, defaultdict

from dashboard.records.periods import Period
from dashboard.replay.results import Replay
from integrations.kueue import api
from integrations.kueue.planning.nodes import Pool
from integrations.kueue.planning.quotas import Entry, entries_of, flavor_totals, main_resource
from integrations.kueue.state import State
from integrations.units import is_device, unit_of

LEAST_WAIT_SECONDS = 3600  # in all, for a queue or a flavor to be worth a replay


class Pressure:
    """It looks only at each flavor's main resource."""

    def __init__(self, state: State, replay: Replay, period: Period) -> None:
        self.state = state
        self._seconds = period.seconds
        self.totals = flavor_totals(state)
        flavors = state.snapshot.source(api.FLAVORS).items
        self.resources = {name: main_resource(amounts) for name, amounts in self.totals.items() if name in flavors}
        self.entries: dict[str, dict[str, Entry]] = {}  # by queue and flavor
        for name, queue in sorted(state.snapshot.source(api.CLUSTER_QUEUES).items.items()):
            entries = entries_of(queue.spec.resource_groups).values()
            self.entries[name] = {
                each.flavor: each for each in entries if self.resources.get(each.flavor) == each.resource
            }
        self.waited: defaultdict[str, Counter[str]] = defaultdict(Counter)  # seconds, by flavor and queue
        self._waited_for_anything: Counter[str] = Counter()  # seconds by flavor, whatever the resource
        self._used: Counter[tuple[str, str]] = Counter()  # amount-seconds, by queue and flavor
        self._count(replay, period)

    def _count(self, replay: Replay, period: Period) -> None:
        """A job that started counts under the flavors that it then got, and any other under all of its queue's."""
        for course, wait in zip(replay.simulation.courses, replay.waits, strict=True):
            for attempt in course.attempts:
                end = period.end if attempt.end is None else min(attempt.end, period.end)
                for (flavor, resource), amount in attempt.usage.items():
                    if self.resources.get(flavor) == resource:
                        self._used[attempt.queue, flavor] += amount * max(0, end - max(attempt.start, period.start))
            if not wait:
                continue
            for flavor, entry in self.entries.get(course.queue, {}).items():
                if not course.attempts or course.attempts[0].usage.get(entry.place):
                    self.waited[flavor][course.queue] += wait
                if not course.attempts or any(flavor == held for held, _ in course.attempts[0].usage):
                    self._waited_for_anything[flavor] += wait

    def queues_with(self, flavor: str) -> list[str]:
        return [queue for queue, entries in self.entries.items() if flavor in entries]

    def pressed_flavors(self) -> list[str]:
        """Those for which jobs waited: devices first, and the longest waits first."""
        waits = {flavor: sum(by_queue.values()) for flavor, by_queue in self.waited.items()}
        pressed = [flavor for flavor, seconds in waits.items() if seconds >= LEAST_WAIT_SECONDS]
        return sorted(pressed, key=lambda flavor: (not is_device(self.resources[flavor]), -waits[flavor], flavor))

    def calm_flavors(self) -> list[str]:
        """Those for which next to no job waited, not even one that takes none of the main resource."""
        return sorted(flavor for flavor in self.resources if self._waited_for_anything[flavor] < LEAST_WAIT_SECONDS)

    def pressed_places(self) -> list[tuple[str, str]]:
        """Each queue with a flavor for which its jobs waited, the longest waits first."""
        waits = {(queue, flavor): each for flavor, waited in self.waited.items() for queue, each in waited.items()}
        pressed = [place for place, seconds in waits.items() if seconds >= LEAST_WAIT_SECONDS]
        return sorted(pressed, key=lambda place: (-waits[place], place))

    def idle(self, queue: str, flavor: str) -> float:
        """How much of its quota a queue's own jobs left unused, on average."""
        return self.entries[queue][flavor].nominal - self._used[queue, flavor] / self._seconds

    def node_size(self, flavor: str) -> int:
        """How much one of the flavor's nodes has, or else one unit."""
        resource = self.resources[flavor]
        _, unit_size = unit_of(resource)
        usual = Pool(self.state.snapshot, flavor).usual_amount(resource)
        return max(unit_size, usual - usual % unit_size)
