"""Shares one web process between the callers whose answers need the model, and keeps them from slowing its pages.

A request first needs a place, which bounds the threads that such requests can hold. To use the model it then needs a
turn, of which a caller has one in each cluster. While it works, it gives way to pages and to callers who have had less,
in this process or in another of the same server.
"""

import math
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from dashboard.answers.errors import OverloadError, TooMuchAtOnceError
from dashboard.answers.siblings import Siblings
from integrations.progress import Supervisor, supervised_by

THREADS = 16  # of each web process
PLACES = 12  # the other threads are always there for pages
PLACES_FOR_ANYONE = 6  # the other places are only for callers who have none
PLACES_EACH = 4
SPARE_THREADS = 2  # that no delayed refusal takes
TURNS_IN_A_CLUSTER = 4  # each needs a model of its own
WAIT_SECONDS = 20.0
MOST_USE_SECONDS = 2.0  # no more is counted, so that heavy callers are equals, whoever came first
LIGHT_USE_SECONDS = 0.25  # a lead that is smaller than this counts for nothing
SLICE_SECONDS = 0.002
LONGEST_SLICE_SECONDS = 0.05  # that is made up for by a pause
LONGEST_PAUSE_SLICES = 9  # so that a heavy caller is slowed to a tenth, and never stopped
LONGEST_RETRY_SECONDS = 5


@dataclass(eq=False)
class _Place:
    caller: str
    cluster: str = ""  # in which it wants a turn
    has_turn: bool = False


class FairShare:
    def __init__(self) -> None:
        self._changed = threading.Condition()
        self._places: list[_Place] = []  # in order of arrival
        self._used: dict[str, float] = {}  # each caller's processor time, since they last had no place
        self._requests = 0  # under way, with a place or without
        self._held_back = 0  # those of them that are about to be refused
        self._siblings = Siblings()

    @contextmanager
    def request(self) -> Iterator[None]:
        """Counts any request, so that the model's work can give way to it."""
        with self._changed:
            self._requests += 1
            self._note_change()
        try:
            yield
        finally:
            with self._changed:
                self._requests -= 1
                self._note_change()

    @contextmanager
    def place(self, caller: str) -> Iterator[_Place]:
        """The right to hold a thread for long. Raises if there is none to be had now."""
        place = _Place(caller)
        with self._changed:
            self._require_room_for(caller)
            self._places.append(place)
            self._used.setdefault(caller, 0)
            self._note_change()
        try:
            yield place
        finally:
            with self._changed:
                self._places.remove(place)
                if not self._places_of(caller):
                    del self._used[caller]
                self._note_change()

    @contextmanager
    def turn(self, caller: str, cluster: str) -> Iterator[None]:
        """The right to use a cluster's model. The processor time of the block is charged to the caller."""
        with self.place(caller) as place:
            self._wait_for_turn(place, cluster)
            meter = _Meter(self, caller)
            try:
                with supervised_by(meter):
                    yield
            finally:
                self.charge(caller, meter.take_reading())

    def charge(self, caller: str, seconds: float) -> None:
        with self._changed:
            self._used[caller] = min(MOST_USE_SECONDS, self._used[caller] + seconds)
            self._siblings.tell(self._least_use())

    def give_way(self, caller: str, slice_seconds: float) -> None:
        """Pauses for a moment, if other work should go first. The more that a caller has had, the longer."""
        with self._changed:
            weight = (self._used[caller] - LIGHT_USE_SECONDS) / (MOST_USE_SECONDS - LIGHT_USE_SECONDS)
            pause_seconds = weight * LONGEST_PAUSE_SLICES * slice_seconds
            self._changed.wait_for(lambda: not self._should_give_way(caller), pause_seconds)

    def _places_of(self, caller: str) -> list[_Place]:
        return [place for place in self._places if place.caller == caller]

    def _require_room_for(self, caller: str) -> None:
        own = len(self._places_of(caller))
        if own >= PLACES_EACH or (own and len(self._places) >= PLACES_FOR_ANYONE):
            refusal = self._too_much(caller)
            self._hold_back(self._used[caller])
            raise refusal
        if len(self._places) >= PLACES:
            raise _busy()

    def _hold_back(self, seconds: float) -> None:
        """Delays a refusal, or a caller who resends at once would keep the process busy with refusing.

        It takes only a thread that is spare, and gives that up as soon as threads run short.
        """
        self._held_back += 1
        self._note_change()
        self._changed.wait_for(lambda: self._requests > THREADS - SPARE_THREADS, seconds)
        self._held_back -= 1

    def _too_much(self, caller: str) -> OverloadError:
        """A heavy caller is told to stay away for longer, since even a refusal takes time from others."""
        seconds = max(1, round(LONGEST_RETRY_SECONDS * self._used[caller] / MOST_USE_SECONDS))
        return TooMuchAtOnceError("Your other requests are still being worked out. Try again in a moment.", seconds)

    def _wait_for_turn(self, place: _Place, cluster: str) -> None:
        with self._changed:
            place.cluster = cluster
            if not self._changed.wait_for(lambda: self._next_in(cluster) is place, WAIT_SECONDS):
                raise self._too_much(place.caller) if len(self._places_of(place.caller)) > 1 else _busy()
            place.has_turn = True
            self._note_change()  # there may be a turn for the next one too

    def _next_in(self, cluster: str) -> _Place | None:
        """If a turn is free, the place that gets it: the earliest of the caller who has had least, and has no turn."""
        here = [place for place in self._places if place.cluster == cluster]
        working = {place.caller for place in here if place.has_turn}
        if len(working) >= TURNS_IN_A_CLUSTER:
            return None
        waiting = [place for place in here if place.caller not in working]
        return min(waiting, key=lambda place: self._used[place.caller], default=None)

    def _should_give_way(self, caller: str) -> bool:
        return min(self._least_use(), self._siblings.least()) < self._used[caller] - LIGHT_USE_SECONDS

    def _least_use(self) -> float:
        """The least that any caller who is at work in this process has had. A page counts as having had nothing."""
        if self._requests > len(self._places) + self._held_back:
            return 0
        return min((self._used[place.caller] for place in self._places if place.has_turn), default=math.inf)

    def _note_change(self) -> None:
        self._siblings.tell(self._least_use())
        self._changed.notify_all()


class _Meter(Supervisor):
    """Charges one thread's processor time to a caller, slice by slice."""

    def __init__(self, share: FairShare, caller: str) -> None:
        self._share = share
        self._caller = caller
        self._read_at = time.thread_time()
        self._resumed_at = time.monotonic()

    def at_checkpoint(self) -> None:
        if time.thread_time() - self._read_at >= SLICE_SECONDS:
            self._share.charge(self._caller, self.take_reading())
            # By the clock, since on a busy or throttled machine a slice lasts much longer than its processor time.
            self._share.give_way(self._caller, min(LONGEST_SLICE_SECONDS, time.monotonic() - self._resumed_at))
            self._resumed_at = time.monotonic()

    def take_reading(self) -> float:
        """The seconds used since the last reading."""
        last = self._read_at
        self._read_at = time.thread_time()
        return self._read_at - last


def _busy() -> OverloadError:
    return OverloadError("The server is busy with other requests. Try again in a moment.")


fair_share = FairShare()
