"""Shares one web process between the callers whose answers need the model, and keeps them from slowing its pages.

A request first needs a place, which bounds the threads that such requests can hold. To use the model it then needs a
turn, of which a caller has one in each cluster. While it works, it gives way to pages and to callers who have had less.
"""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from dashboard.answers.errors import OverloadError, TooMuchAtOnceError
from integrations.progress import Supervisor, supervised_by

THREADS = 16  # of each web process
PLACES = 12  # the other threads are always there for pages
PLACES_FOR_ANYONE = 6  # the other places are only for callers who have none
PLACES_EACH = 4
TURNS_IN_A_CLUSTER = 4  # each needs a model of its own
WAIT_SECONDS = 20.0
MOST_USE_SECONDS = 2.0  # no more is counted, so that heavy callers are equals, whoever came first
LIGHT_USE_SECONDS = 0.25  # a lead that is smaller than this counts for nothing
SLICE_SECONDS = 0.002
LONGEST_PAUSE_SECONDS = 0.02  # after each slice, so that a heavy caller is slowed and never stopped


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

    @contextmanager
    def request(self) -> Iterator[None]:
        """Counts any request, so that the model's work can give way to it."""
        with self._changed:
            self._requests += 1
        try:
            yield
        finally:
            with self._changed:
                self._requests -= 1
                self._changed.notify_all()

    @contextmanager
    def place(self, caller: str) -> Iterator[_Place]:
        """The right to hold a thread for long. Raises at once if there is none to be had."""
        place = _Place(caller)
        with self._changed:
            self._require_room_for(caller)
            self._places.append(place)
            self._used.setdefault(caller, 0)
        try:
            yield place
        finally:
            with self._changed:
                self._places.remove(place)
                if not self._places_of(caller):
                    del self._used[caller]
                self._changed.notify_all()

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

    def give_way(self, caller: str) -> None:
        """Pauses for a moment, if other work should go first. The more that a caller has had, the longer."""
        with self._changed:
            weight = (self._used[caller] - LIGHT_USE_SECONDS) / (MOST_USE_SECONDS - LIGHT_USE_SECONDS)
            self._changed.wait_for(lambda: not self._should_give_way(caller), weight * LONGEST_PAUSE_SECONDS)

    def _places_of(self, caller: str) -> list[_Place]:
        return [place for place in self._places if place.caller == caller]

    def _require_room_for(self, caller: str) -> None:
        own = len(self._places_of(caller))
        if own >= PLACES_EACH or (own and len(self._places) >= PLACES_FOR_ANYONE):
            raise _too_much()
        if len(self._places) >= PLACES:
            raise _busy()

    def _wait_for_turn(self, place: _Place, cluster: str) -> None:
        with self._changed:
            place.cluster = cluster
            if not self._changed.wait_for(lambda: self._next_in(cluster) is place, WAIT_SECONDS):
                raise _too_much() if len(self._places_of(place.caller)) > 1 else _busy()
            place.has_turn = True
            self._changed.notify_all()  # there may be a turn for the next one too

    def _next_in(self, cluster: str) -> _Place | None:
        """If a turn is free, the place that gets it: the earliest of the caller who has had least, and has no turn."""
        here = [place for place in self._places if place.cluster == cluster]
        working = {place.caller for place in here if place.has_turn}
        if len(working) >= TURNS_IN_A_CLUSTER:
            return None
        waiting = [place for place in here if place.caller not in working]
        return min(waiting, key=lambda place: self._used[place.caller], default=None)

    def _should_give_way(self, caller: str) -> bool:
        lead = self._used[caller] - LIGHT_USE_SECONDS
        if lead <= 0:
            return False
        pages_under_way = self._requests > len(self._places)
        return pages_under_way or any(place.has_turn and self._used[place.caller] < lead for place in self._places)


class _Meter(Supervisor):
    """Charges one thread's processor time to a caller, slice by slice."""

    def __init__(self, share: FairShare, caller: str) -> None:
        self._share = share
        self._caller = caller
        self._read_at = time.thread_time()

    def at_checkpoint(self) -> None:
        if time.thread_time() - self._read_at >= SLICE_SECONDS:
            self._share.charge(self._caller, self.take_reading())
            self._share.give_way(self._caller)

    def take_reading(self) -> float:
        """The seconds used since the last reading."""
        last = self._read_at
        self._read_at = time.thread_time()
        return self._read_at - last


def _too_much() -> OverloadError:
    return TooMuchAtOnceError("Your other requests are still being worked out. Try again in a moment.")


def _busy() -> OverloadError:
    return OverloadError("The server is busy with other requests. Try again in a moment.")


fair_share = FairShare()
