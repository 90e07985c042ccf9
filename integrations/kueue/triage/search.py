"""Builds the plan greedily: the best change of the most preferred purpose, then the best on top of that, and so on."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import starmap
from time import thread_time

from msgspec.structs import replace

from integrations.changes import ForceDeletePods, MarkOutOfService, WhyStopped
from integrations.cluster.edits import Edit
from integrations.kueue import api
from integrations.kueue.model.playout import Deadline, OutOfTime
from integrations.kueue.model.quota import Usage
from integrations.kueue.state import State
from integrations.kueue.triage.bench import Bench, is_evicted
from integrations.kueue.triage.options import Move, Option
from integrations.kueue.triage.preferences import MAX_ACTIONS, PREFERENCES, Preference, rank
from integrations.kueue.triage.proposals import PROPOSERS, SHORT_OF_QUOTA, free
from integrations.kueue.triage.world import World
from integrations.kueue.waiting.caveats import UNMODELLED
from integrations.kueue.whatif.stuck_fixes import stuck_pod_fixes
from integrations.progress import TimeIsUp
from integrations.report import Job, Ref, Report
from integrations.root_causes import by_root, total_of
from integrations.triage import STUCK_HOLDER, Action, Doubt, Purpose, Root, Triage, Wishes
from integrations.units import by_importance, device_count

MAX_LAST_RESORTS = 2  # leads, of which the largest come first


def plan(state: State, report: Report, wishes: Wishes, seconds: float) -> Triage:
    """Kueue's actions, as far as so many seconds of processor time allow. `report` is the one on this state."""
    if not (state.snapshot.complete(api.WORKLOADS) and state.snapshot.complete(api.CLUSTER_QUEUES)):
        return Triage(doubts=("unread",))
    search = _Search(state, report, wishes, seconds)
    if not search.waiting:
        return Triage()
    search.run()
    doubts: dict[Doubt, object] = {
        "scheduler-down": any(finding.code == "controller-down" for finding in report.findings),
        "out-of-time": search.is_cut_short,
        "more": len(search.actions) >= MAX_ACTIONS,
        "unread": report.summary.unread,
        "unmodelled": search.bench.met_unmodelled or any(map(_is_unmodelled, search.waiting.values())),
        "not-stopping": search.bench.met_stuck_victim,
        "preempting": search.counts_on_victims,
        "one-at-a-time": search.actions and state.settings.blocks_admission,
    }
    return Triage(actions=tuple(search.actions), doubts=tuple(doubt for doubt, holds in doubts.items() if holds))


def _is_unmodelled(job: Job) -> bool:
    return any(code in UNMODELLED for code in job.caveats)


@dataclass(eq=False)
class _Lead:
    """One purpose for one root cause, or one holder whose quota could be freed."""

    purpose: Purpose
    queues: frozenset[str]  # of the jobs that it is about
    propose: Callable[[], Iterator[Option | None]]
    least: Usage = field(default_factory=dict)  # on nodes, for any of its jobs to run; empty if room is no matter
    lacks_quota: bool = False
    options: list[Option] | None = None  # None until it has been followed
    is_fresh: bool = False  # its options were tried on top of every action so far


class _Search:
    def __init__(self, state: State, report: Report, wishes: Wishes, seconds: float) -> None:
        self._ends_at = thread_time() + seconds
        self._seconds_each = seconds / 6  # so that a tree which does not come to rest leaves time for the others
        self._report = report
        self._wishes = wishes
        self._rows = {job.key: job for job in report.jobs if job.scheduler == "Kueue"}
        self.waiting = {key: job for key, job in self._rows.items() if job.blockers and not job.holds}
        self._holders = [job for job in self._rows.values() if job.holds and job.state != "finished"]
        self.bench = Bench(World(state), wishes.leave_alone, list(filter(_is_terminating, self._holders)))
        self._preempting = self.bench.world.trees_of(job.queue for job in self._holders if is_evicted(job))
        self.actions: list[Action] = []
        self.is_cut_short = False
        self.counts_on_victims = False
        self._leads: list[_Lead] = []
        self._stuck: dict[Ref, list[Job]] = {}  # the jobs that wait for each holder that does not end
        self._taken: Counter[Preference] = Counter()

    def run(self) -> None:
        self._add_leads(list(self.waiting.values()))
        self._leads += self._holder_leads()
        try:
            while len(self.actions) < MAX_ACTIONS and (option := self._next()):
                self._take(option)
            self._add_unproved()
        except (OutOfTime, TimeIsUp):
            self.is_cut_short = True

    def _next(self) -> Option | None:
        for preference in PREFERENCES:
            if preference.is_last_resort and any(len(each.starts) > len(each.lack_nodes) for each in self.actions):
                continue
            if self._taken[preference] < preference.most and (option := self._best(preference)):
                self._taken[preference] += 1
                return option
        return None

    def _best(self, preference: Preference) -> Option | None:
        """Another tree's action can only have taken nodes, so only the best of the old options is tried again."""
        leads = self._leads_for(preference)
        self._follow_new(leads)
        while True:
            pairs = [(option, lead) for lead in leads for option in lead.options or () if preference.accepts(option)]
            if not pairs:
                return None
            option, lead = max(pairs, key=lambda pair: rank(pair[0]))
            if lead.is_fresh:
                return option
            self._follow(lead)

    def _leads_for(self, preference: Preference) -> list[_Lead]:
        leads = [lead for lead in self._leads if lead.purpose == preference.purpose]
        if preference.is_last_resort:
            return [lead for lead in leads if lead.lacks_quota][:MAX_LAST_RESORTS]
        if preference.is_urgent:
            leads = [lead for lead in leads if lead.queues & self._preempting]
        return list(filter(self._may_find_nodes, leads))

    def _may_find_nodes(self, lead: _Lead) -> bool:
        """It is quick to ask, and in a full cluster spares nearly every queue its trials."""
        return not lead.least or any(starmap(self.bench.world.room.may_hold, lead.least.items()))

    def _follow_new(self, leads: list[_Lead]) -> None:
        """Follows the leads that have not been, in a part of the time that is left, and gives up the rest."""
        stop_at = thread_time() + (self._ends_at - thread_time()) / 3
        for lead in leads:
            if lead.options is None and thread_time() < stop_at:
                self._follow(lead)
            elif lead.options is None:
                lead.options = []
                self.is_cut_short = True

    def _follow(self, lead: _Lead) -> None:
        self._allow_time()
        lead.options = []
        lead.is_fresh = True
        try:
            for option in filter(None, lead.propose()):
                lead.options.append(option)
        except OutOfTime:
            self.is_cut_short = True

    def _allow_time(self) -> None:
        """Sets the deadline for the next piece of work. Raises OutOfTime if the whole search's has passed."""
        self.bench.deadline = Deadline(min(self._seconds_each, self._ends_at - thread_time()))
        self.bench.deadline.check()

    def _take(self, option: Option) -> None:
        self.actions.append(option.action(self._rows))
        self.bench.keep(option)
        queues = option.trial.queues
        self.counts_on_victims |= bool(option.trial.due)
        self._preempting -= queues
        for lead in self._leads:
            lead.is_fresh = False
            if lead.purpose == "free" and lead.queues & queues:
                lead.options = None
        outdated = {lead for lead in self._leads if lead.purpose != "free" and lead.queues & queues}
        self._leads = [lead for lead in self._leads if lead not in outdated]
        self._explain_again(queues)
        regrouped = queues.union(*(lead.queues for lead in outdated))
        self._add_leads([job for job in self.waiting.values() if job.queue in regrouped])

    def _explain_again(self, queues: frozenset[str]) -> None:
        """Brings up to date the rows of the jobs that waited in these queues."""
        self._allow_time()
        for tree in {self.bench.world.trees_of([name]) for name in queues}:
            queueing = self.bench.world.at_rest(min(tree), self.bench.deadline)
            for uid, workload in queueing.state.workloads_by_uid.items():
                job = self.waiting.pop(uid, None)
                explanation = queueing.explain(workload) if job and workload.pending else None
                if job and explanation and explanation.blockers:
                    self.waiting[uid] = replace(
                        job,
                        workload=workload.metadata.name,
                        local_queue=workload.spec.queue_name,
                        queue=queueing.state.queue_name_of(workload),
                        blockers=tuple(explanation.blockers),
                        asks=explanation.asks,
                    )

    def _add_leads(self, jobs: list[Job]) -> None:
        """Adds leads for each root cause of these jobs, the largest first. More quota is no answer to a stuck job."""
        for_stuck = {job.key for held_up in self._stuck.values() for job in held_up}
        jobs = [job for job in jobs if job.key not in for_stuck and not _is_unmodelled(job)]
        jobs = [job for job in jobs if job.ref not in self._wishes.leave_alone]
        groups = by_root(sorted(jobs, key=lambda job: (-job.priority, job.created)), {})
        for root, members in sorted(groups.items(), key=_largest_first):
            if root.cause == STUCK_HOLDER:
                self._stuck[root.subject] = members
            elif root.subject not in self._wishes.leave_alone:
                members.sort(key=lambda job: job.cause != root.cause)  # those behind a head come after it
                queues = frozenset(job.queue for job in members)
                least = _least_asked(members)
                lacks_quota = root.cause in SHORT_OF_QUOTA
                for purpose, propose in PROPOSERS.items():
                    needs = {} if purpose == "mend" else least
                    self._leads.append(
                        _Lead(purpose, queues, partial(propose, self.bench, members), needs, lacks_quota)
                    )

    def _holder_leads(self) -> Iterator[_Lead]:
        """A lead for each orphan, idle job and stuck job in a tree where others wait."""
        orphans = {
            (finding.namespace, finding.facts["workload"])
            for finding in self._report.findings
            if finding.code == "orphan-holds-quota"
        }
        reasons: dict[Ref, WhyStopped] = dict.fromkeys(self._wishes.idle, "idle")
        reasons |= dict.fromkeys(self._stuck, "stuck")
        contested = self.bench.world.trees_of({job.queue for job in self.waiting.values()})
        for job in self._holders:
            if job.queue not in contested or job.origin or _is_terminating(job):
                continue
            is_orphan = (job.ref.namespace, job.workload) in orphans
            if is_orphan or job.ref in reasons:
                reason = None if is_orphan else reasons[job.ref]
                yield _Lead("free", frozenset([job.queue]), partial(free, self.bench, job, reason))

    def _add_unproved(self) -> None:
        """Ends the plan with a way to be rid of stuck pods that others wait for. Nothing can be proved after that."""
        for job in self._holders:
            if job.ref not in self._stuck or not _is_terminating(job) or len(self.actions) >= MAX_ACTIONS:
                continue
            self._allow_time()
            fix = next(stuck_pod_fixes(self.bench.subject(job), []), None)
            if fix and isinstance(fix.edit, Edit):
                change = fix.change
                if isinstance(change, ForceDeletePods | MarkOutOfService):
                    change = replace(change, holder=job.ref)  # which goes without saying only on its own page
                move = Move("admin", "free", change, fix.edit, job.queue, job=job.ref)
                if self.bench.allows(move):
                    self.actions.append(move.unproved())


def _least_asked(jobs: Sequence[Job]) -> Usage:
    """For each flavor that these jobs could use, the least that any of them asks of its scarcest kind of resource."""
    least: Usage = {}
    for asks in {id(job.asks): job.asks for job in jobs}.values():  # like jobs share theirs
        for ask in asks:
            if ask.amounts and not ask.mismatch:
                resource = min(ask.amounts, key=by_importance)
                key = ask.flavor, resource
                least[key] = min(ask.amounts[resource], least.get(key, ask.amounts[resource]))
    return least


def _is_terminating(job: Job) -> bool:
    return any(blocker.cause in ("pods-stuck-terminating", "eviction-stuck") for blocker in job.blockers)


def _largest_first(group: tuple[Root, Sequence[Job]]) -> tuple[int, int, Root]:
    root, jobs = group
    return -device_count(total_of(jobs)), -len(jobs), root
