"""The Nodes page's picture, from records alone."""

from collections import Counter

from dashboard.views.node_map.cells import drawn_resources, strip_of
from dashboard.views.node_map.colours import TEAM_COLOURS, TeamColours
from dashboard.views.node_map.picture import Picture
from integrations.report import Flavor, Node, Occupant, Ref
from tests.clusters import GPU

MIG = "nvidia.com/mig-1g.10gb"
UNFILTERED = dict.fromkeys(("q", "flavor", "state", "group"), "")


def job(team, amounts):
    return Occupant(team, Ref(team, "Job", "train"), amounts)


def cells(node, with_quota=()):
    strip = strip_of(node, drawn_resources(node, with_quota), TeamColours([node], [node]), 64)
    return strip.is_bar, [(run.colour, run.size, run.is_slice) for run in strip.runs]


def test_cells_count_gpus_or_slices_and_otherwise_show_cpu():
    mixed = Node("n", "available", {GPU: 2, MIG: 7, "rdma/ib": 64, "cpu": 8000}, occupants=(job("a", {MIG: 3}),))
    assert cells(mixed) == (False, [("free", 2, False), ("t0", 3, True), ("free", 4, True)])
    plain = Node(
        "n", "cordoned", {"cpu": 8000, "rdma/ib": 1}, occupants=(job("a", {"cpu": 4000}),), others={"cpu": 2000}
    )
    assert cells(plain) == (True, [("t0", 8, False), ("outside", 4, False), ("shut", 4, False)])
    assert cells(Node("n", "available", {"google.com/tpu": 4}), ["google.com/tpu"]) == (False, [("free", 4, False)])
    assert cells(Node("n", "available", {GPU: 800}, shares_gpus=True)) == (True, [("free", 16, False)])
    assert cells(Node("n", "available", {GPU: 2}, pods_known=False)) == (False, [("unread", 2, False)])


def test_a_gpu_that_its_node_no_longer_lists_is_drawn_while_a_pod_holds_it():
    node = Node("n", "available", {"cpu": 8000}, occupants=(job("a", {GPU: 2}),))
    assert cells(node) == (False, [("t0", 2, False)])


def test_the_largest_teams_keep_their_colours_under_a_filter_and_others_take_what_is_spare():
    nodes = [Node(f"n{n}", "available", {}, occupants=(job(f"team-{n:02}", {GPU: n}),)) for n in range(1, 16)]
    everywhere = {key.label: key.colour for key in TeamColours(nodes, nodes).legend()}
    assert len(set(everywhere.values())) == TEAM_COLOURS + 1
    assert everywhere["3 other teams"] == "rest"
    narrowed = {key.label: key.colour for key in TeamColours(nodes, nodes[2:4]).legend()}
    assert narrowed == {"team-03": "t1", "team-04": everywhere["team-04"]}


def test_no_other_team_bears_the_letters_of_one_in_the_legend():
    teams = ["fraud", "speech", "spot", "frontier", *(f"{letter}-team" for letter in "abcdeghij")]
    nodes = [Node(team, "available", {}, occupants=(job(team, {GPU: size}),)) for size, team in enumerate(teams, 1)]
    colours = TeamColours(nodes, nodes)
    marks = [colours.mark(node.occupants[0]) for node in nodes]
    assert marks[:4] == ["", "sp", "so", "fr"]
    assert {key.team: key.mark for key in colours.legend() if key.team} == dict(zip(teams[1:], marks[1:], strict=True))


def test_a_node_is_drawn_once_and_counts_in_each_flavor_that_selects_it():
    flavors = {"any": Flavor("any", {GPU: 8}), "a100": Flavor("a100", {GPU: 8}, labels={"model": "a100"})}
    selected_by = {"both": ("a100", "any"), "one": ("any",), "none": ()}
    nodes = [Node(name, "available", {GPU: 8}, flavors=names) for name, names in selected_by.items()]
    sections = Picture(nodes, flavors, UNFILTERED).sections(TeamColours(nodes, nodes))
    assert [(each.name, each.totals[0].free, [tile.label for tile in each.boxes[0].tiles]) for each in sections] == [
        ("a100", 8, ["both"]),
        ("any", 16, ["one"]),
        ("-", 8, ["none"]),
    ]


def test_every_node_of_a_large_cluster_is_in_one_group_that_opens_in_full():
    flavors = {"a100": Flavor("a100", levels=("block", "rack"))}
    nodes = [
        Node(f"n{n}", "available", {GPU: 8}, ("a100",), {"block": f"b{n // 70}", "rack": f"r{n}"}) for n in range(210)
    ]
    overview = Picture(nodes, flavors, UNFILTERED)
    [section] = overview.sections(TeamColours(nodes, nodes))
    assert not overview.is_in_full
    assert [box.group.title for box in section.boxes[2:4]] == ["block b0 · 65 to 70", "block b1 · 1 to 32"]
    opened = [Picture(nodes, flavors, UNFILTERED | {"group": box.group.key}) for box in section.boxes]
    assert all(picture.is_in_full for picture in opened)
    assert Counter(node.name for picture in opened for node in picture.nodes) == Counter(node.name for node in nodes)
