"""Nodes gained and lost."""

import pytest

from integrations.cluster.objects import NODES
from integrations.timeline.batches import MAX_BATCHES_A_DAY
from tests.changes.editing import listed, recorded, wrote
from tests.clusters import GPU
from tests.dashboard.reading import text


def add_node(stage, name):
    node = stage.c.node(name, {GPU: 8}, {"model": "a100"})
    node["metadata"]["creationTimestamp"] = stage.c.ago(0)
    return node


def set_ready(node, status):
    node["status"]["conditions"][0]["status"] = status


def moves():
    return [
        (change.before, change.after, {move: moved.count for move, moved in change.nodes.moves.items()})
        for change in recorded()
        if change.nodes
    ]


@pytest.fixture
def nodes(stage):
    return [add_node(stage, f"gpu-{number}") for number in range(4)]


def test_a_batch_over_several_polls_is_one_entry_and_its_return_another(stage, nodes, admin):
    stage.c.flavor("any")
    set_ready(nodes[3], "False")  # as a node is at first
    stage.at(10).poll()
    set_ready(nodes[3], "True")
    stage.at(20).poll()
    for second, node in ((30, nodes[0]), (40, nodes[1])):
        node["spec"]["unschedulable"] = True
        wrote(stage, node, "kured", "spec", "unschedulable", counted=False)
        stage.at(second).poll()
    for node in nodes[:2]:
        node["spec"]["unschedulable"] = False
    stage.at(50).poll()

    assert moves() == [(0, 4, {"added": 4}), (4, 2, {"cordoned": 2}), (2, 4, {"uncordoned": 2})]
    _, cordoned, _ = listed(admin, "queue=vision")
    assert (cordoned["name"], cordoned["manager"], cordoned["at"]) == ("a100", "kured", stage.iso(30))
    assert cordoned["summary"] == (
        "Nodes of a100: 2 nodes were cordoned (gpu-0 and gpu-1). "
        "Available nodes went from 4 to 2, and their GPUs went from 32 to 16."
    )


def test_each_way_of_losing_a_node_is_told_but_not_a_flavor_that_selects_others(stage, nodes):
    stage.at(10).poll()
    set_ready(nodes[0], "Unknown")
    nodes[1]["status"]["allocatable"][GPU] = "7"
    nodes[2]["metadata"]["labels"]["model"] = "broken"
    nodes[3]["spec"]["taints"] = [{"key": "ToBeDeletedByClusterAutoscaler", "effect": "NoSchedule"}]
    stage.at(20).poll()
    stage.c.items[NODES.name].remove(nodes[3])
    stage.c.flavor("broken", nodeLabels={"model": "broken"})
    stage.at(30).poll()

    assert moves()[1:] == [
        (0, 1, {"relabelled-in": 1}),
        (4, 1, {"not-ready": 1, "lost-devices": 1, "relabelled-out": 1, "removed": 1}),
    ]


def test_an_autoscalers_churn_fills_few_entries_a_day(stage, admin):
    for hour in range(3):
        batch = [add_node(stage, f"spot-{hour}-{number}") for number in range(12)]
        stage.at(hour * 3600 + 10).poll()
        stage.c.items[NODES.name] = [node for node in stage.c.items[NODES.name] if node not in batch]
        stage.at(hour * 3600 + 20).poll()

    assert len(moves()) == MAX_BATCHES_A_DAY
    assert moves()[-1] == (12, 0, {"removed": 24, "added": 12})
    assert len(recorded()[-1].nodes.moves["removed"].names) == 10
    assert "It went on until 14:00." in text(admin.get("/changes/"))
