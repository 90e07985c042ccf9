"""The cards of the Capacity page, for a budget meeting. Each number on them is in one of the page's tables."""

from collections.abc import Callable, Mapping
from typing import NamedTuple

from dashboard.records.review import Review, can_borrow
from dashboard.records.scope import Scope
from dashboard.records.tally import Key, Tallies, Tally
from dashboard.wording.capacity import Measure, change_words, flavor_words
from dashboard.wording.causes import cause_title
from dashboard.wording.names import flavor_name, named, queue_name
from dashboard.wording.vocabulary import vocabulary_of
from integrations.any_flavor import ANY_FLAVOR, is_any
from integrations.causes import MAYBE_UNMET_QUOTA, TOO_BIG, UNMET_QUOTA
from integrations.units import counted, duration, is_device, listing, noun

MOSTLY = 0.5  # of the time: a queue that borrows for longer has too little of its own
_MOST_NAMED = 3
_MOST_BORROWERS_NAMED = 2


class Conclusion(NamedTuple):
    """One card at the top of the Capacity page."""

    title: str
    figure: str
    unit: str
    text: str
    change: str = ""  # since the period before


class Demand(NamedTuple):
    """One part of the unmet demand that did not simply lack quota."""

    title: str
    amount: float
    is_uncertain: bool = False  # the job's own quota was free, but what was in its way may have lacked some


def other_demands(total: Tally, scope: Scope) -> list[Demand]:
    """Splits `Tally.other_demand` by cause, the largest first."""
    too_big = total.causes.get(TOO_BIG, 0)
    demands = [Demand("Short of another resource", round(total.unmet_quota - total.lacked_quota - too_big, 3))]
    for cause, amount in sorted(total.causes.items()):
        if cause == TOO_BIG or cause not in UNMET_QUOTA:
            demands.append(Demand(cause_title(cause, scope), amount, cause in MAYBE_UNMET_QUOTA))
    return sorted((demand for demand in demands if demand.amount > 0), key=lambda demand: -demand.amount)


class Conclusions:
    """Words the cards. `rows` are those of the page's table, and a card names nothing else."""

    def __init__(self, now: Review, earlier: Review | None, rows: Tallies, measure: Measure, scope: Scope) -> None:
        self._now = now
        self._earlier = earlier
        self._rows = rows
        self._measure = measure
        self._hours = measure.hours
        self._scope = scope

    def cards(self) -> list[Conclusion]:
        """Two about use, which depend on how the table is grouped, and two about unmet demand."""
        if not self._now.has_quota:
            about_use = [self._reserved(), self._usual_wait()]
        elif self._now.by == "flavor":
            about_use = [self._idle(), self._reserved()]
        else:
            about_use = [self._idle(), self._borrowers()]
        return [*about_use, self._lacked_quota(), self._other_demand()]

    def _in_hours(self, title: str, amount_of: Callable[[Review], float], *sentences: str) -> Conclusion:
        amount = amount_of(self._now)
        change = ""
        if self._earlier:
            before = self._earlier.scaled(amount_of(self._earlier), like=self._now)
            change = change_words(amount, before)
            if change.endswith("%"):
                change += f" on {self._hours(before)} in the period before"
        text = " ".join(filter(None, sentences))
        return Conclusion(title, self._hours(amount), self._measure.hours_name, text, change)

    def _is_one_flavor(self, flavor: str) -> bool:
        return flavor_words(flavor, vocabulary_of(self._scope)) == flavor

    def _flavor(self, flavor: str) -> str:
        return flavor_name(flavor) if self._is_one_flavor(flavor) else flavor_words(flavor, vocabulary_of(self._scope))

    def _largest(self, amounts: Mapping[str, float]) -> str:
        """Names the few largest amounts above zero, each with its hours."""
        names = sorted((name for name, amount in amounts.items() if amount > 0), key=lambda name: -amounts[name])
        return listing([f"{name} ({self._hours(amounts[name])})" for name in names[:_MOST_NAMED]])

    def _reserved(self) -> Conclusion:
        total = self._now.total
        under_both = ""
        if total.elsewhere:
            hours = f"{self._hours(total.elsewhere)} {self._measure.hours_name}"
            under_both = f"The {hours} that passed both schedulers are charged once, in Kueue's queues."
        mean = f"That is {self._measure.on_average(total.reserved)}."
        return self._in_hours("Reserved", lambda review: review.total.reserved, mean, under_both)

    def _usual_wait(self) -> Conclusion:
        """The card that gives the median wait, and the 95th percentile."""
        total = self._now.total
        median, long_wait = total.usual_and_long_wait
        if median is None or long_wait is None:
            return Conclusion(title="Usual wait", figure="\N{EN DASH}", unit="", text="No job started.")
        text = f"Of {counted(total.started, 'job')} that started, one in twenty waited {duration(long_wait)} or more."
        return Conclusion(title="Usual wait", figure=duration(median), unit="the median", text=text)

    def _idle(self) -> Conclusion:
        title = "Quota that it left unused" if self._now.is_one_queue else "Quota that sat idle"
        return self._in_hours(title, lambda review: review.idle, self._idle_words(), self._bridge(), self._installed())

    def _idle_words(self) -> str:
        now = self._now
        if not now.total.nominal:
            return "There was no quota."
        if not now.idle:
            return "All of it was in use."
        text = f"That is {now.idle / now.total.nominal:.0%} of the quota, or {self._measure.on_average(now.idle)}"
        by_flavor = {self._flavor(name): now.idle_on(name) for name, total in now.by_flavor.items() if total.nominal}
        return f"{text}, most on {self._largest(by_flavor)}." if len(by_flavor) > 1 else f"{text}."

    def _bridge(self) -> str:
        """Says why less was idle than the table has as unused."""
        unused = self._now.total.unused
        taken = round(unused - self._now.idle, 3)
        if not taken:
            return ""
        if self._now.is_one_queue:
            return f"It reserved none of {self._hours(unused)}, but jobs charged in Kueue took {self._hours(taken)}."
        return f"Queues left {self._hours(unused)} unused, of which others took {self._hours(taken)}."

    def _installed(self) -> str:
        """Names the devices that were installed, but in no quota. Flavors may share nodes, so they are not summed."""
        if not is_device(self._measure.resource):
            return ""
        beyond = {self._flavor(name): self._now.beyond_quota_on(name) or 0 for name in self._now.by_flavor}
        return f"Installed but in no quota: {self._largest(beyond)}." if any(beyond.values()) else ""

    def _borrowers(self) -> Conclusion:
        """The card that counts the queues which were over their quota for most of the time."""
        rows = self._rows
        least_seconds = MOSTLY * self._now.covered
        borrowers = [
            key for key, row in rows.items() if row.borrowing_seconds >= least_seconds and can_borrow(key, row)
        ]
        borrowers.sort(key=lambda key: (-rows[key].above_quota, key))
        sentences = [self._borrower_words(key) for key in borrowers[:_MOST_BORROWERS_NAMED]]
        count = len({key.queue for key in borrowers})
        return Conclusion(
            title="Queues that always borrow",
            figure=f"{count:,}",
            unit="queue" if count == 1 else "queues",
            text=" ".join(sentences) or "None was over its quota for half of the time or more.",
        )

    def _borrower_words(self, key: Key) -> str:
        row = self._rows[key]
        share = row.borrowing_seconds / self._now.covered
        limit = f"{flavor_name(key.flavor)} quota" if self._is_one_flavor(key.flavor) else "guarantee"
        text = f"{queue_name(key.queue)} was over its {limit} {share:.0%} of the time"
        if row.elsewhere:  # the table's Borrowed leaves that use out
            return f"{text}, with the jobs that Kueue charges."
        return f"{text}, and borrowed {self._hours(row.borrowed)} {self._measure.hours_name}."

    def _lacked_quota(self) -> Conclusion:
        title = "Demand that more quota would have met"
        if self._now.total.lacked_quota:
            sentences = [self._who_lacked(), self._shared_words(), self._beside_idle()]
        elif self._now.total.unmet_too_big:
            sentences = [f"Only jobs that were too big ever to fit lacked quota for {noun(self._measure.resource)}."]
        else:
            sentences = [f"No job waited for lack of quota for {noun(self._measure.resource)}."]
        return self._in_hours(title, lambda review: review.total.lacked_quota, *sentences)

    def _who_lacked(self) -> str:
        by_name: dict[str, float] = {}
        for key, row in self._rows.items():
            name = queue_name(key.queue) if self._now.has_quota else named(getattr(key, self._now.by))
            by_name[name] = by_name.get(name, 0) + row.lacked_quota
        by_name.pop("", None)
        text = f"Jobs waited for {self._measure.on_average(self._now.total.lacked_quota)}"
        if len(by_name) < 2 or not any(by_name.values()):
            return f"{text}."
        return f"{text}, most {'for' if self._now.by == 'submitter' else 'in'} {self._largest(by_name)}."

    def _shared_words(self) -> str:
        """Warns that some of the demand is shown with other flavors too, so that nobody buys for it twice."""
        by_flavor = self._now.by_flavor
        shared = sum(total.lacked_quota for name, total in by_flavor.items() if is_any(name))
        if not shared:
            return ""
        flavor = vocabulary_of(self._scope).flavor
        is_known = ANY_FLAVOR not in by_flavor or not by_flavor[ANY_FLAVOR].lacked_quota
        verb = "would" if is_known else "may"
        return f"Of those hours, {self._hours(shared)} are shared: more than one {flavor} {verb} have done."

    def _beside_idle(self) -> str:
        """Sets the demand of the flavor that lacked most beside its idle quota. What to buy is for replays to say."""
        now = self._now
        lacked = {
            name: total.lacked_quota + now.shared_with(name) for name, total in now.by_flavor.items() if total.nominal
        }
        if not now.has_quota or now.is_one_queue or not any(lacked.values()):
            return ""
        flavor = max(lacked, key=lambda name: lacked[name])
        figures = f"On {self._flavor(flavor)}, {self._hours(lacked[flavor])} lacked quota"
        if now.shared_with(flavor):
            figures += ", counting the shared,"
        return f"{figures} and {self._hours(now.idle_on(flavor))} sat idle."

    def _other_demand(self) -> Conclusion:
        """Names the main causes of the demand that waited for anything but a little more of this resource."""
        total = self._now.total
        demands = other_demands(total, self._scope)
        main_causes = self._largest({demand.title: demand.amount for demand in demands})
        sentences = [f"The main causes: {main_causes}." if demands else "There was none."]
        if uncertain := sum(demand.amount for demand in demands if demand.is_uncertain):
            sentences.append(f"For {self._hours(uncertain)} of it, more capacity may still have helped.")
        if total.unmet_too_big:
            sentences.append("A job that is too big to fit needs a quota as large as itself.")
        return self._in_hours("Demand that it would not", lambda review: review.total.other_demand, *sentences)
