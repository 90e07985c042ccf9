"""The rows of the Capacity page's tables, with their figures as text."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

from dashboard.records.prices import Bill
from dashboard.records.review import Review, can_borrow, group_of
from dashboard.records.scope import Scope
from dashboard.records.tally import Key, Tallies, Tally, total_of
from dashboard.views.bars import Segment, segments
from dashboard.wording.capacity import Measure, change_words, flavor_words, number, share_words
from dashboard.wording.conclusions import other_demands
from dashboard.wording.flavors import outside_note
from dashboard.wording.money import cost_words
from dashboard.wording.vocabulary import vocabulary_of
from integrations.any_flavor import is_any

Row = dict[str, Any]

# The figures of a Tally that the tables give in hours.
_IN_HOURS = (
    "nominal",
    "reserved",
    "borrowed",
    "unused",
    "idle",
    "elsewhere",
    "lacked_quota",
    "other_demand",
    "allocatable",
    "unmanaged",
)


class CauseRow(NamedTuple):
    title: str
    hours: str
    is_uncertain: bool
    segments: list[Segment]


@dataclass(frozen=True)
class Tables:
    """Makes the rows for one period, and the period that it is compared with."""

    now: Review
    earlier: Review | None
    measure: Measure
    scope: Scope

    def flavor_totals(self) -> list[Row]:
        """A row for each flavor, over all the pages of the main table."""
        now = self.now
        rows = []
        for flavor, total in now.by_flavor.items():
            if not flavor and not now.has_quota:  # it only has nodes
                continue
            beyond_quota = now.beyond_quota_on(flavor)
            if not (any(_amounts(total, 0).values()) or beyond_quota):
                continue
            shared = now.shared_with(flavor)
            row = self._sums(total, now.idle_on(flavor)) | {
                "name": flavor_words(flavor, vocabulary_of(self.scope)),
                "is_demand": is_any(flavor),
                "beyond_quota": None if beyond_quota is None else self.measure.hours(beyond_quota),
                "shared": self.measure.hours(shared) if shared else "",
            }
            rows.append(row)
        return rows

    def grand_totals(self) -> list[Row]:
        """The sum over all flavors: in hours, as a mean, and for the period before."""
        now = self.now
        means = {name: number(self.measure.mean(amount)) for name, amount in _amounts(now.total, now.idle).items()}
        rows = [
            self._sums(now.total, now.idle) | {"name": "Total"},
            means | {"name": f"{self.measure.units} on average"},
        ]
        if earlier := self.earlier:
            amounts = _amounts(earlier.total, earlier.idle)
            hours = {name: self.measure.hours(earlier.scaled(amount, like=now)) for name, amount in amounts.items()}
            rows.append(hours | {"name": "The period before"})
        return rows

    def _sums(self, total: Tally, idle: float) -> Row:
        hours = {name: self.measure.hours(amount) for name, amount in _amounts(total, idle).items()}
        return {**hours, **self._use_and_cost(total), "total": total, "waits": total.usual_and_long_wait}

    def _use_and_cost(self, total: Tally) -> Row:
        """What was not measured is left empty."""
        cells = _cost_cells(total.bill or Bill())
        if total.measured:
            cells["used"] = self.measure.hours(total.used)
            cells["measured_share"] = share_words(total.measured, total.reserved)
        return cells

    def causes(self) -> list[CauseRow]:
        """All unmet demand: first what lacked quota, then the rest by cause. Bars are measured against the largest."""
        total = self.now.total
        demands = other_demands(total, self.scope)
        largest = max([total.lacked_quota, *(demand.amount for demand in demands)])

        def row(title: str, amount: float, kind: str, *, is_uncertain: bool = False) -> CauseRow:
            bar = segments({kind: round(1000 * amount / largest)}, 1000)
            return CauseRow(title, self.measure.hours(amount), is_uncertain, bar)

        rows = [row("Lacked quota", total.lacked_quota, "used")] if total.lacked_quota else []
        return rows + [row(title, amount, "other", is_uncertain=uncertain) for title, amount, uncertain in demands]

    def group(self, totals: Tallies, earlier: Tallies) -> list[Row]:
        """The rows of one queue, namespace, team, submitter or flavor, and where there are several, their sum."""
        rows = [self._row(key, total, earlier.get(key, Tally()).reserved) for key, total in totals.items()]
        if len(rows) == 1:
            return rows
        first = next(iter(totals))
        group = group_of(first, self.now.by)
        # It may have had other rows then.
        reserved_before = sum(total.reserved for key, total in earlier.items() if group_of(key, self.now.by) == group)
        return [*rows, self._row(first, total_of(totals.values()), reserved_before, is_sum=True)]

    def _row(self, key: Key, total: Tally, reserved_before: float, *, is_sum: bool = False) -> Row:
        measure = self.measure
        within_quota = total.reserved - total.borrowed
        parts = {"used": within_quota, "other": total.occupied, "idle": total.idle, "borrowed": total.borrowed}
        before = self.earlier.scaled(reserved_before, like=self.now) if self.earlier else 0
        return {
            "key": key,
            "total": total,
            "is_sum": is_sum,
            "is_demand": is_any(key.flavor) and not is_sum,
            "flavor": flavor_words(key.flavor, vocabulary_of(self.scope)),
            "segments": segments({kind: round(amount) for kind, amount in parts.items()}, round(sum(parts.values()))),
            **{name: measure.hours(getattr(total, name)) for name in _IN_HOURS},
            **self._use_and_cost(total),
            "started": f"{total.started:,}",
            "preemptions": f"{total.preemptions:,}",
            "borrowing": "" if is_sum or self.now.by != "queue" else self._borrowing_words(key, total),
            "nodes_known": total.node_seconds == measure.covered,
            "outside_note": outside_note(key.flavor),
            "change": change_words(total.reserved, before),
            "before": measure.hours(before) if before else "",
            "peak": number(measure.amount(total.peak)).removesuffix(".0"),
            "p95": number(measure.amount(total.high_level(measure.covered))).removesuffix(".0"),
            "waits": total.usual_and_long_wait,
        }

    def _borrowing_words(self, key: Key, total: Tally) -> str:
        if not total.borrowing_seconds:
            return ""
        if not can_borrow(key, total):
            return "no guarantee"
        return f"{total.borrowing_seconds / self.measure.covered:.0%} of the time"


def team_totals(bills: Mapping[str, Bill]) -> Row:
    """The table of what each team cost: the dearest first, where costs can be compared."""
    whole = sum(bills.values(), Bill())
    teams = list(bills)
    if len(whole.reserved.amounts) == 1:
        teams.sort(key=lambda team: -(bills[team].reserved.amount or 0))
    return {
        "rows": [{"name": team, **_cost_cells(bills[team])} for team in teams],
        "total": {"name": "Total", **_cost_cells(whole)},
        "lacks_prices": whole.reserved.lacks_prices,
    }


def _cost_cells(bill: Bill) -> Row:
    return {
        "cost": cost_words(bill.reserved),
        "lacks_price": bill.reserved.lacks_prices and not bill.reserved.amounts,
        "idle_cost": cost_words(bill.idle),
        "preempted_cost": cost_words(bill.preempted),
    }


def _amounts(total: Tally, idle: float) -> dict[str, float]:
    """The columns of the table of totals that can be added up."""
    return {
        "nominal": total.nominal,
        "reserved": total.reserved,
        "elsewhere": total.elsewhere,
        "unused": total.unused,
        "taken": round(total.unused - idle, 3),
        "idle": idle,
        "lacked_quota": total.lacked_quota,
        "other_demand": total.other_demand,
    }
