"""The units and figures of the Capacity page and its CSV, and the names of their rows."""

from typing import NamedTuple

from dashboard.records.periods import HOUR
from dashboard.wording.vocabulary import Vocabulary
from integrations.any_flavor import ANY_FLAVOR, flavors_in, is_any
from integrations.cluster.quantity import is_bytes
from integrations.units import listing, noun, percent, unit_of
from integrations.yunikorn.api import FLAVOR as YUNIKORN


def number(value: float) -> str:
    """A figure with fewer decimals the larger it is."""
    if value >= 100 or not value:
        return f"{value:,.0f}"
    if value >= 1:
        return f"{value:.1f}"
    return f"{value:.2g}"


class Measure(NamedTuple):
    """Turns a resource's totals over a period, in amount-seconds, into hours and means."""

    resource: str
    covered: int  # the seconds of the period that are known

    @property
    def units(self) -> str:
        return "GiB" if is_bytes(self.resource) else noun(self.resource)

    @property
    def hours_name(self) -> str:
        """What the resource's hours are called, such as "GPU-hours"."""
        if self.units == self.resource:  # it has no noun of its own, so a final s is no plural
            return f"{self.resource}-hours"
        return f"{self.units.removesuffix('s')}-hours"

    @property
    def hour_name(self) -> str:
        return self.hours_name.removesuffix("s")

    def amount(self, amount: float) -> float:
        """Converts a stored amount to the unit in which it is shown."""
        _, unit_size = unit_of(self.resource)
        return amount / unit_size

    def hours(self, amount_seconds: float) -> str:
        hours = self.amount(amount_seconds) / HOUR
        return "< 0.01" if 0 < hours < 0.01 else number(hours)

    def mean(self, amount_seconds: float) -> float:
        return self.amount(amount_seconds) / self.covered if self.covered else 0

    def on_average(self, amount_seconds: float) -> str:
        return f"{number(self.mean(amount_seconds))} {self.units} on average"


def change_words(now: float, earlier: float) -> str:
    """The change between two amounts, of which the earlier is already scaled to as many known seconds."""
    if not earlier:
        return "none before" if now else "no change"
    share = now / earlier - 1
    return "no change" if abs(share) < 0.005 else f"{share:+,.0%}".replace("-", "\N{MINUS SIGN}")


def share_words(part: float, whole: float) -> str:
    """A share in percent, which is never rounded to none or to all."""
    share = part / whole
    if 0 < share < 0.005:
        return "< 1%"
    return "> 99%" if 0.995 <= share < 1 - 1e-9 else percent(share)


def flavor_words(flavor: str, vocabulary: Vocabulary) -> str:
    """What to call the flavor of a total, which may be several, none, or no flavor at all but YuniKorn's queues."""
    if flavor == YUNIKORN:
        return "YuniKorn's queues"
    if flavor == ANY_FLAVOR:
        return f"shared: {vocabulary.flavors} not recorded"
    if usable := flavors_in(flavor):
        return f"shared: {listing(usable, conjunction='or')}"
    if is_any(flavor):
        return f"no {vocabulary.flavor} suits"
    return flavor or f"nodes in no {vocabulary.flavor}"
