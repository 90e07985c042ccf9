"""The Capacity page's cards about what reservations were used for, and what they cost."""

from dashboard.records.prices import Bill, Cost
from dashboard.records.tally import Tally
from dashboard.wording.capacity import Measure, share_words
from dashboard.wording.conclusions import Conclusion
from dashboard.wording.money import cost_words
from integrations.units import counted, noun


def use_and_cost_cards(total: Tally, every_resource: Bill | None, measure: Measure) -> list[Conclusion]:
    """The cards for one resource's total. There are none unless there are prices, or its use was measured.

    `every_resource` is the bill for the same period and filters, over all resources. It is None without prices.
    """
    bill = total.bill or Bill()
    cards = []
    if every_resource:
        cards.append(_cost(bill, every_resource.reserved, measure))
    if total.measured:
        cards.append(_idle(total, bill.idle, measure))
    return [*cards, _preempted(total, bill.preempted, measure)] if cards else []


def _cost(bill: Bill, of_every_resource: Cost, measure: Measure) -> Conclusion:
    sentences = []
    if bill.unpriced:
        sentences.append(f"There is no price for {measure.hours(bill.unpriced)} {measure.hours_name}.")
    if of_every_resource.amounts and cost_words(of_every_resource) != cost_words(bill.reserved):
        sentences.append(f"With every other resource, it is {cost_words(of_every_resource)}.")
    return Conclusion(
        title=f"Cost of {noun(measure.resource)}",
        figure=cost_words(bill.reserved) or "\N{EN DASH}",
        unit="",
        text=" ".join(sentences) or "That is what was reserved, at each day's price.",
    )


def _idle(total: Tally, cost: Cost, measure: Measure) -> Conclusion:
    idle = total.measured - total.used
    text = f"That is {share_words(idle, total.measured)} of what was measured{_and_cost(cost)}."
    if round(total.measured) < round(total.reserved):
        share = share_words(total.measured, total.reserved)
        text += f" Of what was reserved, {share} was measured; the rest is unknown, not idle."
    return Conclusion("Reserved, but idle", measure.hours(idle), measure.hours_name, text)


def _preempted(total: Tally, cost: Cost, measure: Measure) -> Conclusion:
    text = "No job was preempted."
    if total.preemptions:
        text = f"That was reserved by {counted(total.preemptions, 'attempt')} until preempted{_and_cost(cost)}."
    return Conclusion("Work that was preempted", measure.hours(total.preempted), measure.hours_name, text)


def _and_cost(cost: Cost) -> str:
    return f", and cost {cost_words(cost)}" if cost.amounts else ""
