"""One caller's use of the model does not keep another's answers, or any page, waiting."""

import json
import math
import os
import threading
import time
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import ExitStack, contextmanager

import pytest
from django.test import Client

from dashboard.access.credentials import create_token
from dashboard.answers import fair_share as sharing
from dashboard.answers import siblings
from dashboard.answers.errors import OverloadError, TooMuchAtOnceError
from dashboard.answers.fair_share import FairShare, fair_share
from dashboard.answers.stored_model import stored_model
from dashboard.models import Cluster, Job, User
from integrations.progress import checkpoint
from tests.clusters import GPU, cluster, job_manifest
from tests.dashboard.routes import HTMX, signed_in
from tests.running.processes import eventually

MANIFEST = json.dumps(job_manifest("vision", {GPU: 1}))


@pytest.fixture
def two_teams(serve):
    builder = cluster("a100")
    for team in ("vision", "speech"):
        builder.team(team, {"a100": {GPU: 8}})
        builder.job(team, "too-big", {GPU: 16})
    serve(builder)


@contextmanager
def places_taken(share, callers):
    with ExitStack() as stack:
        for caller in callers:
            stack.enter_context(share.place(caller))
        yield


def forecast(client):
    return client.post("/api/v1/forecast", {"manifests": MANIFEST}, "application/json")


def test_a_person_has_one_share_however_many_tokens_they_make(two_teams, tenant):
    browser = signed_in("kim", namespaces=["vision"])
    kim = User.objects.get()
    script = Client(headers={"Authorization": f"Bearer {create_token(None, 1, user=kim)}"})
    advice = f"/advice/{Job.objects.get(namespace='vision').key}/"

    with places_taken(fair_share, [f"user {kim.pk}"] * sharing.PLACES_EACH):
        typed = browser.post("/check/", {"manifests": "kind: WhatWasTyped"})
        for refused in (forecast(script), script.get("/api/v1/why?name=too-big"), typed, browser.get(advice)):
            assert (refused.status_code, refused["Retry-After"]) == (429, "1")
        assert "kind: WhatWasTyped" in typed.text
        assert 'hx-trigger="every 1s"' in browser.get(advice, headers=HTMX).text
        assert browser.get("/waiting/").status_code == 200
        assert tenant("speech").get("/api/v1/why?name=too-big").status_code == 200

    assert forecast(script).status_code == 200


def test_tokens_for_the_same_namespaces_have_one_share(two_teams, tenant):
    with places_taken(fair_share, ["tokens for vision"] * sharing.PLACES_EACH):
        assert [forecast(tenant("vision")).status_code for _ in range(2)] == [429, 429]


def test_when_others_fill_the_server_it_is_a_503_and_pages_still_open(two_teams, tenant):
    with places_taken(fair_share, map(str, range(sharing.PLACES))):
        refused = forecast(tenant("vision"))
        assert (refused.status_code, refused["Retry-After"]) == (503, "5")
        assert tenant("vision").get("/waiting/").status_code == 200


def test_a_model_that_is_in_use_keeps_nobody_from_an_answer(two_teams, tenant):
    stored = Cluster.objects.get()
    with fair_share.turn("another", stored.name), stored_model.use(stored, ["vision"]) as in_use:
        assert forecast(tenant("vision")).status_code == 200
        with stored_model.use(stored, ["vision"]) as second:
            assert second is not in_use


def test_heavy_callers_together_leave_places_for_newcomers():
    share = FairShare()
    with places_taken(share, "aaaabb"):
        with pytest.raises(TooMuchAtOnceError), share.place("b"):
            pass
        with share.turn("newcomer", "east"):
            pass


def test_a_heavy_callers_refusal_is_delayed_only_while_threads_are_spare(monkeypatch):
    monkeypatch.setattr(sharing, "MOST_USE_SECONDS", 60)
    share = FairShare()

    def ask():
        with share.request(), share.place("heavy"):
            pass

    with places_taken(share, ["heavy"] * sharing.PLACES_EACH), ThreadPoolExecutor(1) as thread, ExitStack() as pages:
        share.charge("heavy", 60)
        asked = thread.submit(ask)
        assert not wait([asked], 0.2).done

        for _ in range(sharing.THREADS - sharing.SPARE_THREADS):
            pages.enter_context(share.request())

        assert asked.exception(30).retry_seconds == sharing.LONGEST_RETRY_SECONDS


def test_turns_in_one_cluster_hold_up_no_other_cluster(monkeypatch):
    monkeypatch.setattr(sharing, "TURNS_IN_A_CLUSTER", 1)
    monkeypatch.setattr(sharing, "WAIT_SECONDS", 0)
    share = FairShare()
    with share.turn("a", "east"), share.turn("b", "west"):
        for caller, status in (("a", 429), ("c", 503)):
            with pytest.raises(OverloadError) as refusal, share.turn(caller, "east"):
                pass
            assert refusal.value.status == status


def test_the_next_turn_goes_to_whoever_has_had_least(monkeypatch):
    monkeypatch.setattr(sharing, "TURNS_IN_A_CLUSTER", 1)
    share, served = FairShare(), []

    def ask(caller):
        with share.turn(caller, "east"):
            served.append(caller)

    with ThreadPoolExecutor(2) as threads, share.turn("heavy", "east"):
        share.charge("heavy", 1)
        for count, caller in enumerate(("heavy", "light"), 2):
            threads.submit(ask, caller)
            eventually(lambda count=count: sum(place.cluster == "east" for place in share._places) == count)

    assert served == ["light", "heavy"]


@pytest.mark.parametrize(
    "other_work",
    [
        pytest.param(lambda share: share.request(), id="a page"),
        pytest.param(lambda share: share.turn("light", "west"), id="a light caller"),
    ],
)
def test_heavy_work_pauses_until_other_work_is_done(monkeypatch, other_work):
    monkeypatch.setattr(sharing, "SLICE_SECONDS", 0)
    monkeypatch.setattr(sharing, "LONGEST_PAUSE_SLICES", 10**8)
    share, passed_while_light, passed_while_heavy = FairShare(), threading.Event(), threading.Event()

    def work():
        with share.request(), share.turn("heavy", "east"):
            checkpoint()
            passed_while_light.set()
            share.charge("heavy", 1)
            checkpoint()
            passed_while_heavy.set()

    with ThreadPoolExecutor(1) as thread:
        with other_work(share):
            thread.submit(work)
            assert passed_while_light.wait(30)
            assert not passed_while_heavy.wait(0.2)
        assert passed_while_heavy.wait(30)


def test_a_process_hears_of_anothers_work_but_not_for_ever(monkeypatch):
    shared = siblings.Siblings()
    shared.tell(0.25)
    assert shared.least() == math.inf
    other_pid = os.getpid() + 1
    if not (child := os.fork()):
        monkeypatch.setattr(os, "getpid", lambda: other_pid)
        shared.tell(0.5)
        os._exit(0)
    os.waitpid(child, 0)
    assert shared.least() == 0.5

    later = time.monotonic() + siblings.BELIEVED_SECONDS
    monkeypatch.setattr(time, "monotonic", lambda: later)

    assert shared.least() == math.inf
