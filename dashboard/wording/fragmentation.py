"""Words for a job that has enough free for it, but not together."""

from dashboard.records.scope import Scope
from dashboard.wording.names import flavor_name, job_name, name_list
from integrations.node_answers import Fragmentation, Obstacle
from integrations.units import counted, figure, is_device, listing, words


def figures_words(found: Fragmentation) -> str:
    """Such as "14 h100 GPUs are free, but at most 4 on one node; each pod needs 8." """

    def amount(value: int) -> str:
        return figure(found.resource, value)

    free = _free_words(found)
    if found.most_on_node < found.per_pod:
        return f"{free}, but at most {amount(found.most_on_node)} on one node; each pod needs {amount(found.per_pod)}."
    needed = found.per_pod * found.pods
    domain = _domain_noun(found.level)
    if found.level and found.most_in_domain < needed:
        where = "on one node" if domain == "node" else f"in one {domain}"
        return (
            f"{free}, but at most {amount(found.most_in_domain)} {where}; "
            f"its {counted(found.pods, 'pod needs', 'pods need')} {amount(needed)} there."
        )
    if found.fitting == found.pods:
        return f"{free}, but not so that all of its pods can be placed as it asks; each needs {amount(found.per_pod)}."
    some = f"only {found.fitting} of its {found.pods} pods" if found.fitting else "none of its pods"
    within = f" in one {domain}" if found.level else ""
    return (
        f"{free}, but there is room{within} for {some}, which each need {amount(found.per_pod)} on one node, "
        "beside all else that they ask for."
    )


def _free_words(found: Fragmentation) -> str:
    free = words(found.resource, found.free)
    verb = "is" if free.startswith("1 ") or " of " in free else "are"
    if not found.flavor:
        return f"{free} {verb} free"
    if is_device(found.resource):
        number, _, noun = free.partition(" ")
        return f"{number} {flavor_name(found.flavor)} {noun} {verb} free"
    return f"{free} {verb} free on {flavor_name(found.flavor)}"


def _domain_noun(level: str) -> str:
    name = level.rpartition("/")[2]
    return "node" if name == "hostname" else name


def visible_obstacles(found: Fragmentation, scope: Scope) -> list[Obstacle]:
    return [obstacle for obstacle in found.obstacles if scope.sees(obstacle.ref.namespace)]


def remedy_words(found: Fragmentation, scope: Scope) -> str:
    """Whose end or move would make room. Other teams' jobs are not even counted."""
    if not found.obstacles:
        if found.cut_short:
            return "The search for jobs whose end or move would make room was cut short, and found none."
        return "No other jobs' end or move would make room."
    own = visible_obstacles(found, scope)
    names = [job_name(obstacle.ref) for obstacle in own]
    if len(own) < len(found.obstacles):
        names.insert(0, "some of other teams' work")  # first, since the end of a long list is only counted
    remedy = f"There would be room if {listing(names)} ended or moved."
    if found.cut_short:
        return f"{remedy} The search was cut short, so fewer jobs might do."
    return f"{remedy} No fewer jobs would do." if len(names) > 1 else remedy


def move_words(obstacle: Obstacle, scope: Scope) -> str:
    """Whether a job that is in the way could go elsewhere. Only an admin is told the nodes."""
    if not obstacle.to:
        return "It has no room elsewhere now."
    where = f"on {name_list(obstacle.to)}" if scope.is_admin else "elsewhere"
    return f"It has room {where}{unchecked_words(obstacle.unchecked)}."


def unchecked_words(fields: tuple[str, ...]) -> str:
    """A clause to append to a claim that pods have room, or ""."""
    return f", if its {listing(fields)} {'allows' if len(fields) == 1 else 'allow'} that" if fields else ""


def caution_words(found: Fragmentation) -> str:
    if not found.obstacles:
        return ""
    caution = "A job that moves starts its pods afresh, and another waiting job may take the room first."
    if found.unchecked:
        return f"{caution} The waiting job's {listing(found.unchecked)} may still keep it out."
    return caution
