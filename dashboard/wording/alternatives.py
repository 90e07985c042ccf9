"""Words for the nearest jobs that would start, in place of one that would wait."""

from dashboard.records.scope import Scope
from dashboard.wording.fixes.changes import resizing_words
from dashboard.wording.names import flavor_name, name_list
from integrations import changes
from integrations.cluster.selectors import HOSTNAME
from integrations.whatif import Alternative, Forecast


def visible_alternatives(forecast: Forecast, scope: Scope) -> list[Alternative]:
    """Without those that select a node by its name, which only an admin may learn."""
    return [each for each in forecast.alternatives if scope.is_admin or not _names_a_node(each.change)]


def _names_a_node(change: changes.Resizing) -> bool:
    return isinstance(change, changes.MatchFlavor) and HOSTNAME in change.node_selector


def alternative_words(alternative: Alternative) -> str:
    """Says what to change, and what would then happen."""
    where = f" on {name_list(alternative.flavors, flavor_name)}" if alternative.flavors else ""
    if alternative.has_checks:
        then = f"get quota now{where}, and then have to pass admission checks"
    elif alternative.nodes == "lacking":
        then = f"get quota now{where}, but its pods would wait unless an autoscaler adds nodes"
    else:
        then = f"start now{where}"
    return f"With {resizing_words(alternative.change)}, it would {then}."
