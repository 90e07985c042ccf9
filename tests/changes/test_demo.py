"""The demo's made-up changes lead to the cluster that it has today."""

from datetime import UTC, datetime

from dashboard.demo.changes import other_changes
from dashboard.demo.cluster import build
from dashboard.records.periods import DAY
from integrations.activity import epoch
from tests.clusters import GPU, schedulers_of


def test_the_demos_changes_account_for_the_nodes_that_are_unavailable():
    report = schedulers_of(build(datetime.now(UTC))).analyse()
    now = epoch(report.at)
    todays = [change for change in other_changes(report, now - 30 * DAY) if now - DAY < change.at < now]
    moved = {name: move for change in todays for move, nodes in change.nodes.moves.items() for name in nodes.names}
    assert moved == {node.name: node.state for node in report.nodes if node.state != "available"}
    left = {change.name: change.nodes.amounts_after[GPU] for change in sorted(todays, key=lambda change: change.at)}
    assert left == {flavor.name: flavor.available[GPU] for flavor in report.flavors if flavor.name in ("h100", "l4")}
