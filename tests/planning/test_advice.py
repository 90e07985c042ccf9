"""Advice: what it finds, what it keeps quiet about, and how Capacity comes by it."""

from datetime import timedelta
from types import SimpleNamespace

import pytest
from django.utils import timezone

from dashboard.answers.plans import renew_advice
from dashboard.answers.run_kinds import KINDS
from dashboard.models import Cluster, KeptAnswer, Run, RunState
from dashboard.planning.advice import advise
from dashboard.planning.gains import clear_gain
from dashboard.records.periods import Period
from dashboard.replay.loading import load_past
from dashboard.replay.set_up import kueue_state
from dashboard.runs import worker
from dashboard.wording.advice import answer_words, cut_short_words
from integrations.kueue.planning.steps import AddQuota, SetLimit
from tests.clusters import GPU, schedulers_of
from tests.dashboard.browsing import address_of
from tests.dashboard.reading import text
from tests.dashboard.routes import signed_in
from tests.dashboard.runs import work_off
from tests.history.money import set_price

DAY = 86400


def test_advice_finds_the_limit_and_the_purchase_and_each_opens_as_a_plan(teams, ada):
    teams.play(10)
    set_price("a100", GPU, 1)
    assert "none has been made yet" in text(ada.get("/capacity/"))
    address = address_of(ada.press("Work it out", "/plan/advice/", **{"from": teams.iso(0), "to": teams.iso(36000)}))
    work_off()

    page = ada.get(address)

    advice = KINDS["advice"].result_of(KeptAnswer.objects.get())
    [curve] = advice.curves
    assert [(point.added, point.p95_wait) for point in curve.points] == [(0, 1200), (8, 600), (16, 0)]
    assert curve.best.steps == [AddQuota("vision", "a100", GPU, 8)]
    assert advice.moves[0].made[0].step == SetLimit("vision", "a100", GPU, "borrowingLimit", None)
    assert not advice.is_cut_short
    assert "Let vision borrow GPUs of a100 without limit: with no more quota, jobs wait" in text(page)
    buying = (
        "Adding 8 GPUs of a100 cuts the 95th-percentile wait in speech and vision from 20 min to 10 min, "
        "for 80.00 EUR in the period. With 16 it is 0 s."
    )
    assert buying in text(ada.get("/capacity/"))
    assert "What to buy" not in text(signed_in("tam", "tenant", ["vision"]).get("/capacity/"))
    plan = address_of(ada.press("Open as a plan", page))
    work_off()
    assert KINDS["plan"].result_of(KeptAnswer.objects.get(kind="plan")).after.total == advice.moves[0].total.after
    assert "vision waits less" in text(ada.get(plan))

    past = load_past(Cluster.objects.get(), advice.trust.period)
    state = kueue_state(schedulers_of(teams.c))
    hurried = advise(state, past, seconds=0)
    assert (hurried.moves, hurried.curves, hurried.moves_untried) == ([], [], advice.moves_tried)
    assert "did not try some amounts of a100" in cut_short_words(hurried)
    assert answer_words(hurried).startswith("Time ran out")
    for span in past.quota:  # so that no job fits in the replay, although all really ran
        span.amounts[GPU] = 1
    astray = advise(state, past, seconds=60)
    assert (astray.moves, astray.curves) == ([], [])
    assert "too far from what really happened" in answer_words(astray)


def test_advice_does_not_say_that_nobody_waited_where_jobs_waited_for_cpus(teams):
    teams.c.team("etl", {"a100": {GPU: 8, "cpu": 4}})
    teams.at(30).poll()
    teams.at(60)
    jobs = [teams.c.job("etl", f"load-{index}", {"cpu": 4}, minutes=0) for index in range(3)]
    teams.api.publish()
    for index, job in enumerate(jobs):
        teams.admit(job)
        teams.at(60 + 1800 * (index + 1)).finish(job)
        teams.delete(job)
    teams.at(7200).poll()
    start = int(teams.start.timestamp())
    past = load_past(Cluster.objects.get(), Period(start, start + 7200))

    advice = advise(kueue_state(schedulers_of(teams.c)), past, seconds=60)

    assert answer_words(advice).startswith("Jobs waited for 1 h 30 min in all, but")
    assert advice.calm_flavors == []


@pytest.mark.parametrize(
    ("saved_in_each_part", "jobs_in_each", "is_clear"),
    [
        pytest.param([200] * 10, 2, True, id="steady"),
        pytest.param([900, 900, 900, 0, 0, 0, 0, 0, 0, -100], 4, True, id="in several busy times"),
        pytest.param([1000, 0, 0, 0, 0, 0, 0, 0, 0, 0], 20, False, id="in one episode"),
        pytest.param([900, -300] * 5, 4, False, id="as often a loss"),
        pytest.param([61] * 5 + [0] * 5, 4, False, id="a sliver of the waiting"),
        pytest.param([900] * 5 + [0] * 5, 1, False, id="for a handful of jobs"),
    ],
)
def test_only_a_large_and_steady_gain_is_clear(saved_in_each_part, jobs_in_each, is_clear):
    saved = [(part, seconds) for part, seconds in enumerate(saved_in_each_part) for _ in range(jobs_in_each)]
    baseline = SimpleNamespace(
        jobs=[SimpleNamespace(submitted=part * DAY) for part, _ in saved],
        simulation=SimpleNamespace(courses=[SimpleNamespace(queue="vision")] * len(saved)),
    )
    after = [1000 - seconds for _, seconds in saved]

    gain = clear_gain(baseline, [1000] * len(saved), after, Period(0, 10 * DAY))

    assert gain == (sum(seconds for _, seconds in saved) if is_clear else 0)


def test_advice_is_renewed_daily_and_gives_way_to_a_person(teams, ada, settings):
    settings.STARTED_AT = teams.start
    teams.play(1)
    renew_advice()
    assert not Run.objects.exists()
    teams.at(DAY + 60).poll()
    settings.DAILY_ADVICE = False
    renew_advice()
    assert not Run.objects.exists()
    settings.DAILY_ADVICE = True
    renew_advice()
    renew_advice()
    daily = Run.objects.get()
    ada.press("Replay", "/plan/?queue=vision", **{f"add:a100:{GPU}": 8})
    Run.objects.update(asked_at=timezone.now() - timedelta(seconds=2))
    Run.objects.filter(pk=daily.pk).update(asked_at=timezone.now() - timedelta(seconds=3))

    assert worker.work_on_next(KINDS)

    daily.refresh_from_db()
    assert daily.state == RunState.CANCELLED
    teams.at(DAY + 300).poll()
    for _ in range(2):
        renew_advice()
        work_off()
    assert sorted(KeptAnswer.objects.values_list("kind", flat=True)) == ["advice", "plan"]
    teams.at(2 * DAY + 400).poll()
    renew_advice()
    assert Run.objects.filter(state=RunState.WAITING).count() == 1
