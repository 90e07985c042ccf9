"""The demo's made-up past, which must lead up to its present."""

from collections import Counter
from statistics import mean

import pytest

from dashboard.demo.cluster import build
from dashboard.demo.month import play_month, resizings
from dashboard.records.periods import DAY, HOUR, Period
from integrations.activity import epoch
from tests.clusters import GPU, NOW, schedulers_of

END = epoch(NOW)


@pytest.fixture(scope="module")
def demo():
    """Today's report and jobs, and the one poll that sees all of the last ten days."""
    schedulers = schedulers_of(build(NOW))
    report = schedulers.analyse()
    seen = (activity.sighting_of(job) for activity in schedulers.activities(report) for job in report.jobs)
    todays = sorted(filter(None, seen), key=lambda job: job.created)
    return report, todays, play_month(Period(END - 10 * DAY, END), todays).poll(END)


def test_made_up_jobs_have_gone_by_today_and_leave_todays_their_gpus(demo):
    report, todays, poll = demo
    running = {job.key: job for job in todays if job.holds}
    steps = [(job.reserved_at, 1, job.holds) for job in running.values()]
    held = {}
    for job in poll.activity.between:
        if job.key in held:
            steps.append((job.written_at, -1, held.pop(job.key)))
        elif job.holds:
            held[job.key] = job.holds
            steps.append((job.written_at, 1, job.holds))

    quota = {flavor.name: flavor.nominal.get(GPU, 0) for flavor in report.flavors}
    used = Counter()
    for _, sign, [hold] in sorted(steps, key=lambda step: step[:2]):
        used[hold.flavor] += sign * hold.amounts.get(GPU, 0)
        assert used[hold.flavor] <= quota.get(hold.flavor, 0)
    assert used["h100"] == quota["h100"]
    assert not poll.jobs


def test_genomics_waits_far_longer_once_its_quota_is_cut(demo):
    *_, cut = resizings(END)
    starts = [job for job in demo[2].activity.between if job.queue == "genomics" and job.holds and not job.finished_at]

    before = mean(job.reserved_at - job.created for job in starts if job.created < cut.at)
    after = mean(job.reserved_at - job.created for job in starts if job.created >= cut.at)
    assert after > 3 * before + HOUR / 2


def test_vision_lacks_h100s_and_its_jobs_can_be_replayed(demo):
    versions = [job for job in demo[2].activity.between if job.queue == "vision"]
    starts = [job for job in versions if job.holds and job.ref.name.startswith("backbone") and not job.finished_at]

    assert mean(job.reserved_at - job.created for job in starts) > HOUR
    assert all(job.shape and job.local_queue and job.submitter for job in versions)
