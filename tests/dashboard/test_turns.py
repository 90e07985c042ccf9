"""Whose turn it is under Celery, and what Health and /metrics say of the workers. The tests move the clock."""

from collections import Counter
from contextlib import ExitStack
from datetime import timedelta

import pytest
from django.utils import timezone

from dashboard.history import upkeep
from dashboard.models import Cluster, History, Turn
from dashboard.sync.turns import next_turn, open_round
from tests.clusters import one_team
from tests.dashboard.reading import text
from tests.dashboard.test_monitoring import TOKEN, samples

pytestmark = pytest.mark.slow

INTERVAL = 15
NAMES = ("default", "east", "north", "south", "west")


class Workers:
    """Plays beat and some workers, second by second. As with Celery, only a free worker opens a round."""

    def __init__(self, monkeypatch):
        self.second = 0
        self.polls = []
        self._round_is_waiting = False
        self._ends = {}
        self._claims = {}
        start = timezone.now()
        monkeypatch.setattr(timezone, "now", lambda: start + timedelta(seconds=self.second))

    def run(self, seconds, workers, usual=1, **poll_seconds):
        for _ in range(seconds):
            for name in [name for name, end in self._ends.items() if end <= self.second]:
                del self._ends[name]
                self._claims.pop(name).close()
            Turn.objects.filter(name__in=list(self._claims)).update(seen_at=timezone.now())
            if self.second % INTERVAL == 0:
                self._round_is_waiting = True
            if self._round_is_waiting and len(self._claims) < workers:
                self._round_is_waiting = False
                open_round()
            while len(self._claims) < workers and (name := self._claim()):
                self._ends[name] = self.second + poll_seconds.get(name, usual)
            self.second += 1

    def _claim(self):
        claim = ExitStack()
        name = claim.enter_context(next_turn())
        if name is None:
            claim.close()
            return None
        self._claims[name] = claim
        self.polls.append(name)
        return name

    def stop(self):
        for claim in self._claims.values():
            claim.close()


@pytest.fixture
def workers(serve, settings, monkeypatch):
    serve(one_team())
    settings.POLL_SECONDS = INTERVAL
    settings.METRICS_TOKEN = TOKEN
    settings.OPTIONS = {**settings.OPTIONS, "no_poller": True}
    settings.CLUSTERS = dict.fromkeys(NAMES, settings.CLUSTERS["default"])
    playing = Workers(monkeypatch)
    yield playing
    playing.stop()


def health(admin):
    return text(admin.get("/clusters/default/health/"))


def up_and_short():
    found = samples()
    return found["workers_up",], found["workers_short",]


@pytest.mark.parametrize(
    ("count", "seconds"),
    [
        pytest.param(1, 2, id="one worker"),
        pytest.param(8, 1, id="more workers than clusters"),
        pytest.param(3, 8, id="polls that run into the next round"),
    ],
)
def test_without_overload_each_cluster_is_polled_once_an_interval(workers, admin, count, seconds):
    workers.run(6 * INTERVAL, workers=count, usual=seconds)

    assert Counter(workers.polls) == dict.fromkeys(NAMES, 6)
    assert up_and_short() == (1, 0)
    assert "Workers OK" in health(admin)


def test_under_overload_the_stalest_goes_first_and_health_gives_the_figures(workers, admin):
    workers.run(120, workers=1, usual=6)

    assert workers.polls == [*NAMES] * 4
    assert up_and_short() == (1, 1)
    assert samples()["workers_needed",] == 3
    assert samples()["poll_delay_seconds", "east"] == 15
    assert "Polls of 5 of the 5 clusters begin up to 15 s late. The latest polls add up to 30 s" in health(admin)
    assert "about 3 polls must run at once" in health(admin)

    workers.run(60, workers=3, usual=6)
    assert up_and_short() == (1, 0)


def test_a_slow_cluster_is_no_shortage_if_the_others_are_on_time(workers, admin):
    workers.run(150, workers=2, east=50)

    assert Counter(workers.polls) == {**dict.fromkeys(NAMES, 10), "east": 3}
    assert up_and_short() == (1, 0)
    assert "A poll of east takes longer than 15 s, which more workers would not change" in health(admin)


def test_a_stalled_cluster_that_holds_the_only_worker_is_a_shortage_and_not_an_outage(workers, admin):
    workers.run(100, workers=1, west=600)

    assert up_and_short() == (1, 1)
    assert samples()["workers_needed",] == 2
    assert "Longer than that on their own: west" in health(admin)


def test_an_outage_is_no_shortage_while_it_lasts_or_afterwards(workers, admin):
    workers.run(3 * INTERVAL, workers=1)
    workers.run(2 * INTERVAL, workers=0)
    assert up_and_short() == (1, 0)

    workers.run(3 * INTERVAL, workers=0)
    assert up_and_short() == (0, 0)
    assert "Check that the workers, beat and Redis are running" in health(admin)

    workers.polls.clear()
    workers.run(INTERVAL, workers=1)
    assert workers.polls == [*NAMES]
    assert up_and_short() == (1, 0)


def test_a_cluster_whose_poll_fails_goes_to_the_back_all_the_same(workers):
    open_round()
    with pytest.raises(MemoryError), next_turn():
        raise MemoryError
    workers.second += INTERVAL

    workers.run(INTERVAL, workers=1)

    assert workers.polls == [*NAMES[1:], NAMES[0]]


def test_a_killed_workers_claim_lapses_and_its_late_end_frees_no_later_claim(workers, settings):
    settings.CLUSTERS = {"default": {}}
    open_round()
    with ExitStack() as silent:
        assert silent.enter_context(next_turn()) == "default"
        workers.run(3 * INTERVAL, workers=1)
        assert workers.polls == []

        workers.run(1, workers=1, usual=600)
        assert workers.polls == ["default"]

    workers.run(2 * INTERVAL, workers=2)
    assert workers.polls == ["default"]


def test_nothing_is_said_of_workers_once_serve_does_the_polling(workers, admin, settings):
    workers.run(INTERVAL, workers=1)
    settings.OPTIONS = {**settings.OPTIONS, "no_poller": False}

    assert ("workers_up",) not in samples()
    assert "Workers" not in health(admin)


def test_roll_ups_that_are_always_cut_short_still_reach_every_cluster(db, settings, monkeypatch):
    settings.CLUSTERS = {name: {} for name in NAMES}
    for name in NAMES:
        History.objects.create(cluster=Cluster.objects.create(name=name), began=0, through=0, rolled_until=0)
    reached = set()

    def stop_the_process(history, _):
        reached.add(history.cluster.name)
        raise SystemExit

    monkeypatch.setattr(upkeep, "roll_up", stop_the_process)
    for _ in range(120):  # by chance, a cluster is missed once in 10**11 runs
        with pytest.raises(SystemExit):
            upkeep.roll_up_all()

    assert reached == set(NAMES)
