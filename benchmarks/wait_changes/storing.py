"""Shows a simulated history to the real accounting, poll by poll, and asks of what that stored."""

from collections.abc import Iterator
from dataclasses import replace as replace_fields

from django.db import transaction
from msgspec.structs import replace

from benchmarks.wait_changes.histories import EARLIER, LATER, WHOLE, History
from benchmarks.wait_changes.sites import FLAVOR
from dashboard import models
from dashboard.demo.playback import Playback, key_of
from dashboard.history.recorder import Additions
from dashboard.records.periods import moment
from dashboard.records.wait_changes import WaitQuestion
from dashboard.wait_changes.loading import load_periods
from dashboard.wait_changes.periods import Periods
from integrations.activity import Sighting
from integrations.kueue.simulation.records import Course
from integrations.kueue.state import State
from integrations.report import Report, Summary
from integrations.schedulers import Schedulers


class _PlaybackOnNodes(Playback):
    def __init__(self, state: State, history: History) -> None:
        self._unplaced = {key_of(history.jobs[index]): seconds for index, seconds in history.unplaced.items()}
        super().__init__(state, history.jobs, history.courses)

    def steps(self, waiting: Sighting, course: Course) -> Iterator[Sighting]:
        seconds = self._unplaced.get(waiting.key)
        for step in super().steps(waiting, course):
            if seconds and step.admitted_at and not step.finished_at:
                yield replace(step, cause="pods-unschedulable")
                yield replace(step, written_at=step.admitted_at + seconds)
            else:
                yield step


def stored(history: History) -> tuple[State, Periods]:
    """Today's set-up, and the two weeks as a run loads them."""
    models.Cluster.objects.all().delete()
    cluster = models.Cluster.objects.create(name="simulated")
    return record(history, cluster), load_periods(cluster, WaitQuestion(history.subject, EARLIER, LATER))


def record(history: History, cluster: models.Cluster) -> State:
    """Polls at each change of set-up, and at the end. Returns the last set-up."""
    states = [(time, site.state()) for time, site in history.plan.sites()]
    _, today = states[-1]
    playback = _PlaybackOnNodes(today, history)
    teams = {team.name: team.name for team in history.plan.usual.teams}
    for time, state in (*states, (WHOLE.end, today)):
        present = Schedulers(state.snapshot, state.now).analyse()
        jobs, activity = playback.poll(time)
        report = replace(Report(moment(time), Summary(), jobs, present.queues), flavors=present.flavors)
        with transaction.atomic():
            Additions(cluster, report, [replace_fields(activity, unmanaged={FLAVOR: {}})], teams).write()
    return today
