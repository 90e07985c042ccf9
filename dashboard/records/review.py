"""One period's totals of one resource, added up once for the Capacity page's cards and tables alike."""

from dataclasses import dataclass
from functools import cached_property

from dashboard.records.tally import BY_OWNER, By, Key, Tallies, Tally, total_of, totals_by
from integrations.any_flavor import flavors_in, is_any
from integrations.yunikorn.api import FLAVOR as YUNIKORN


def can_borrow(key: Key, total: Tally) -> bool:
    """Whether use above the quota means anything. A YuniKorn queue that has no guarantee has no line to cross."""
    return key.flavor != YUNIKORN or bool(total.nominal)


def group_of(key: Key, by: By) -> tuple[str, str]:
    """The queue, cohort, namespace, team, submitter or flavor under which the table puts a row."""
    return getattr(key, by), key.pool


@dataclass(frozen=True)
class Review:
    """All that the page is about. Amounts are in amount-seconds, as in a Tally."""

    by: By  # how the page's table is grouped
    tallies: Tallies  # in that grouping, or a coarser one
    covered: int  # the seconds of the period that are known
    is_one_queue: bool = False

    @property
    def has_quota(self) -> bool:
        """Whether the table's rows own quota. Namespaces, teams and people own none."""
        return self.by not in BY_OWNER

    def scaled(self, amount: float, like: "Review") -> float:
        """One of this period's amounts, as it would be over as many known seconds as the other period has."""
        return amount * like.covered / self.covered

    @cached_property
    def by_flavor(self) -> dict[str, Tally]:
        """The most reserved first, and last the demand that is not for one flavor."""
        totals = totals_by(self.tallies, lambda key: key.flavor)
        order = sorted(totals, key=lambda flavor: (is_any(flavor), -totals[flavor].reserved, flavor))
        return {flavor: totals[flavor] for flavor in order}

    @cached_property
    def total(self) -> Tally:
        return total_of(self.by_flavor.values())

    def idle_on(self, flavor: str) -> float:
        """The unused quota that no other queue took either. Of a single queue, it is not known what others borrowed."""
        total = self.by_flavor[flavor]
        return total.idle if self.is_one_queue else max(0, total.idle - total.above_quota)

    @property
    def idle(self) -> float:
        return sum(map(self.idle_on, self.by_flavor))

    def shared_with(self, flavor: str) -> float:
        """The demand that lacked quota, and could have used this flavor among others."""
        return sum(total.lacked_quota for name, total in self.by_flavor.items() if flavor in flavors_in(name))

    def beyond_quota_on(self, flavor: str) -> float | None:
        """What a flavor's nodes had above its quota. The flavor "" has the nodes of none. None is unknown."""
        total = self.by_flavor[flavor]
        if not flavor:
            return total.allocatable
        if flavor == YUNIKORN or total.node_seconds != self.covered:  # its queues may use every node
            return None
        return max(0, total.allocatable - total.nominal)
