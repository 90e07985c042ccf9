"""Advice in words: what to buy, and what to move."""

from dashboard.records.plans import Advice, Curve, Move
from dashboard.wording.capacity import number
from dashboard.wording.money import cost_words
from dashboard.wording.names import flavor_name, name_list, queue_name
from dashboard.wording.plan_steps import amount_on, hardware_words, step_words
from integrations.kueue.planning.steps import AddQuota, Step
from integrations.units import counted, duration, figure, is_device, listing

TOO_FAR = "The replay is too far from what really happened to advise by."
_MOST_NAMED = 3


def answer_words(advice: Advice) -> str:
    """The one thing to do first."""
    if advice.trust.verdict == "far":
        return TOO_FAR
    if advice.moves:
        move = advice.moves[0]
        payers = [outcome.name for outcome in move.queues if outcome.moved(1)]
        price = f" That is at some cost to {name_list(payers, queue_name)}." if payers else ""
        return f"{step_words(move.made[0]).order}: with no more quota, {saving_words(move)}.{price}"
    if curve := best_purchase(advice.curves):
        return curve_words(curve)
    if advice.is_cut_short:
        return "Time ran out before any change was found that clearly cuts waits."
    if advice.curves:
        return "None of the changes that were tried clearly cuts waits."
    waited_hours = advice.trust.replayed.total.waited_hours
    if waited_hours < 1:
        return "Next to no job waited, so there is nothing to buy or to move."
    return (
        f"Jobs waited for {duration(waited_hours * 3600)} in all, but hardly for any flavor's main resource, "
        "such as its GPUs. Advice tries nothing else, so use a plan."
    )


def best_purchase(curves: list[Curve]) -> Curve | None:
    """The curve whose best point saves most waiting for each unit added. Devices come before CPUs."""

    def worth(curve: Curve) -> tuple[bool, float]:
        best = curve.best or curve.points[-1]
        return is_device(curve.resource), (curve.points[0].waited_hours - best.waited_hours) / best.added

    return max((curve for curve in curves if curve.best), key=worth, default=None)


def saving_words(move: Move) -> str:
    share = move.total.saved_hours / move.total.before.waited_hours
    of_all = f"{share:.0%}" if share >= 0.01 else "under 1%"
    return f"jobs wait {number(move.total.saved_hours)} hours less, which is {of_all} of all waiting"


def curve_words(curve: Curve) -> str:
    today, *others = curve.points
    queues = (
        name_list(curve.queues, queue_name) if len(curve.queues) <= _MOST_NAMED else f"its {len(curve.queues)} queues"
    )
    whose = f"the 95th-percentile wait in {queues}"
    if best := curve.best:
        added = amount_on(curve.flavor, curve.resource, best.added)
        text = f"Adding {added} cuts {whose} from {duration(today.p95_wait)} to {duration(best.p95_wait)}"
        text += f", for {cost_words(best.cost)} in the period." if best.cost.amounts else "."
        lowest = min((point for point in others if point.is_clear), key=lambda point: point.p95_wait)
        if lowest.added > best.added:
            text += f" With {figure(curve.resource, lowest.added)} it is {duration(lowest.p95_wait)}."
        return text
    if not others:
        return f"No more of {flavor_name(curve.flavor)} could be tried."
    most = amount_on(curve.flavor, curve.resource, others[-1].added)
    return f"Adding up to {most} does not clearly cut {whose}, which is {duration(today.p95_wait)}."


def recipients_words(steps: list[Step]) -> str:
    """Who gets the added quota: "vision 16 and speech 8", or just "vision"."""
    added = [step for step in steps if isinstance(step, AddQuota)]
    if len(added) == 1:
        return queue_name(added[0].queue)
    return listing([f"{queue_name(step.queue)} {figure(step.resource, step.amount)}" for step in added])


def search_words(advice: Advice) -> str:
    """How far the search for moves went."""
    tried = counted(advice.moves_tried, "move")
    if not advice.moves_tried:
        return "No move was tried." if advice.moves_untried else "No move suggested itself."
    if not advice.moves:
        return f"Of {tried} tried, none clearly cuts waits."
    return f"The best of {tried} tried. Each was replayed alone, so their gains do not add up."


def cut_short_words(advice: Advice) -> str:
    """Empty if the search ran to its end."""
    left = []
    if flavors := [*(curve.flavor for curve in advice.curves if not curve.is_whole), *advice.unreached_flavors]:
        left.append(f"some amounts of {name_list(flavors, flavor_name)}")
    if advice.moves_untried:
        left.append(counted(advice.moves_untried, "move"))
    if not left:
        return ""
    return f"The search ran out of time, and did not try {', nor '.join(left)}. A shorter period gets further."


def buying_words(advice: Advice, resource: str, flavor: str) -> list[str]:
    """For the Capacity page: what the advice says of one resource, on one flavor or with "" on any."""
    if advice.trust.verdict == "far":
        return [TOO_FAR]
    curves = [curve for curve in advice.curves if curve.resource == resource and flavor in ("", curve.flavor)]
    sentences = []
    if best := best_purchase(curves):
        sentences.append(curve_words(best))
        sentences += [hardware_words(best.hardware)] if best.hardware else []
    elif curves:
        flavors = listing([flavor_name(curve.flavor) for curve in curves], conjunction="or")
        sentences.append(f"More of {flavors} does not clearly cut the 95th-percentile wait.")
    elif flavor in advice.calm_flavors:
        sentences.append(f"Next to no job waited for {flavor_name(flavor)}.")
    if advice.moves:
        sentences.append(f"{counted(len(advice.moves), 'change')} would cut waits with no more quota.")
    if advice.is_cut_short:
        sentences.append("The search was cut short.")
    return sentences or ["It found nothing to buy here."]
