"""From simulated jobs, through stored history, to the reasons."""

from dataclasses import replace

import pytest
from msgspec.structs import replace as replace_field

from benchmarks.wait_changes.histories import EARLIER
from benchmarks.wait_changes.storing import stored
from dashboard.models import Cluster
from dashboard.records.periods import DAY, HOUR, Period
from dashboard.records.scope import EVERYTHING, Scope
from dashboard.records.wait_changes import Owned, QueueWaits, Subject
from dashboard.replay.loading import load_past
from dashboard.wait_changes.explaining import explain
from dashboard.wording import wait_changes as words
from integrations.activity import epoch
from tests.clusters import GPU
from tests.wait_changes.sites import ALONE, BORROWING, ZEBRA, habit, history_of

pytestmark = [pytest.mark.slow, pytest.mark.django_db]

ON_RACKS = replace(ALONE, has_topology=True)


def explained(history):
    return explain(*stored(history))


@pytest.mark.parametrize(
    ("usual", "altered", "factor"),
    [
        (ALONE, ALONE.with_team(0, families=habit("zebra", hours=8)), "run-time"),
        (ALONE, ALONE.with_team(0, families=habit("zebra", pod_count=2)), "job-size"),
        (BORROWING, BORROWING.with_team(1, families=habit("okapi", per_day=11)), "others-demand"),
        (ON_RACKS, replace(ON_RACKS, unready_nodes=1), "nodes"),
    ],
)
def test_the_planted_cause_alone_is_blamed(usual, altered, factor):
    result = explained(history_of(usual, altered, factor))

    assert [reason.movement.factor for reason in result.reasons] == [factor]
    assert (result.direction, result.match) == ("longer", "close")
    assert result.unexplained < 0.3


def test_pods_that_hold_quota_without_a_node_are_not_taken_for_longer_runs():
    result = explained(history_of(ALONE, replace(ALONE, nodes=1), "nodes"))

    [reason] = result.reasons
    assert (reason.movement.factor, reason.movement.before, reason.movement.after) == ("nodes", 8, 4)
    assert result.moved == ["nodes"]
    assert result.earlier.mean_unplaced_seconds == 0
    assert result.later.mean_unplaced_seconds > HOUR


def test_a_burst_in_the_earlier_week_is_why_waits_got_shorter_and_only_its_team_learns_whose():
    during = Period(EARLIER.start + DAY, EARLIER.start + DAY + 6 * HOUR)
    result = explained(history_of(ALONE, ALONE, "arrivals", during, burst=habit("zebra", per_day=600)))

    [reason] = result.reasons
    movement = replace_field(reason.movement, submitter=Owned("zebra", "hushperson"))
    assert words.answer_words(result, ZEBRA).startswith("Waits in zebra got shorter, from a median of")
    assert words.answer_words(result, ZEBRA).endswith("because fewer jobs were submitted.")
    for scope in (EVERYTHING, Scope(frozenset({"zebra"}))):
        assert "named like hushjob" in words.movement_words(movement, result, scope)
        assert "hushperson accounts for most" in words.movement_words(movement, result, scope)
    assert "hush" not in words.movement_words(movement, result, Scope(reviews=True))


def test_waits_that_the_model_would_not_have_had_blame_nothing_and_say_that_the_replay_is_off():
    history = history_of(ALONE, ALONE.with_team(0, quota=4), None)
    history.plan.altered = ALONE  # so the jobs waited for something that history does not have

    result = explained(history)

    assert (result.direction, result.reasons, result.moved, result.match) == ("longer", [], [], "far")
    assert words.answer_words(result, ZEBRA).endswith("the replay is too far from what was recorded to say why.")
    assert "nothing stands out" in words.answer_words(replace_field(result, match="close"), ZEBRA)


def test_waits_that_are_about_the_same_get_no_reason_but_a_queue_that_differs_is_named():
    result = explained(history_of(ALONE.with_team(0, quota=32), ALONE.with_team(0, quota=24), None))

    assert (result.direction, result.moved, result.reasons) == ("same", ["quota"], [])
    of_cluster = replace_field(result, queues=[QueueWaits("okapi", 60, HOUR)])
    assert words.answer_words(of_cluster, Subject()).endswith("then 0 s. But in okapi it went from 1 min to 1 h.")


def test_a_change_of_quota_that_does_not_matter_is_not_blamed():
    longer = BORROWING.with_team(0, families=habit("zebra", hours=10)).with_team(1, lending_limit=8)

    result = explained(history_of(BORROWING, longer, "run-time"))

    assert result.moved == ["run-time", "others-quota"]
    assert [reason.movement.factor for reason in result.reasons] == ["run-time"]


def test_polls_record_how_long_an_admitted_jobs_pods_found_no_node(stage):
    job = stage.at(0).run("vision", "train", 4)
    [pod] = job.pods
    node, running = pod["spec"].pop("nodeName", "somewhere"), pod["status"]
    refused = stage.c.condition("PodScheduled", False, "Unschedulable", minutes=0)
    pod["status"] = {"phase": "Pending", "conditions": [refused]}
    stage.at(60).poll()
    pod["spec"]["nodeName"], pod["status"] = node, running
    stage.at(660).poll()
    stage.at(900).finish(job)
    stage.at(960).poll()

    start = epoch(stage.start)
    [recorded] = load_past(Cluster.objects.get(), Period(start, start + 960)).jobs
    assert (recorded.job.seconds, recorded.traits.unplaced_seconds, recorded.traits.requests[GPU]) == (900, 600, 4)
