"""The shapes. Each takes a size, and has as many jobs again for each step in it."""

from benchmarks.cluster import team_name
from benchmarks.objects import Json
from benchmarks.shapes.site import NODES_PER_RACK, Site

TEAMS_PER_LINK = 5
LARGE_TEAMS = 250
LARGE_ORGANISATIONS = 10
_TOPOLOGY_REQUESTS: tuple[Json, ...] = (
    {"required": "rack"},
    {"required": "rack"},
    {"required": "block"},
    {"preferred": "rack"},
    {"unconstrained": True},
    {"required": "block", "podSetSliceRequiredTopology": "rack", "podSetSliceSize": 2},
)


def topology(nodes: int) -> Site:
    """One queue with quota to spare. Each node has 3 GPUs free, and each waiting job, no two alike, needs 4 a pod."""
    site = Site(has_topology=True, shares_fairly=False)
    team = team_name(0)
    site.add_team(team, "", 8 * nodes)
    for host in site.add_nodes(nodes):
        site.add_running(team, [host], gpus=5, millicores=1000)
    for number in range(nodes // 2):
        site.add_waiting(team, pods=2 + number % 4, gpus=4, millicores=1000 + number, topology={"required": "rack"})
    return site.open()


def fair_sharing(teams: int) -> Site:
    """One cohort. Every other team borrows all of its neighbour's quota, whose first job must find victims."""
    site = Site(has_topology=False, shares_fairly=True)
    for number, host in enumerate(site.add_nodes(teams)):
        _add_borrower_or_lender(site, number, "all", host)
    return site.open()


def chain(cohorts: int) -> Site:
    """The same teams, five to a cohort, with each cohort the parent of the next."""
    site = Site(has_topology=False, shares_fairly=True)
    for level in range(cohorts):
        site.add_cohort(f"level-{level}", parent=f"level-{level - 1}" if level else "")
    for number, host in enumerate(site.add_nodes(cohorts * TEAMS_PER_LINK)):
        _add_borrower_or_lender(site, number, f"level-{number // TEAMS_PER_LINK}", host)
    return site.open()


def _add_borrower_or_lender(site: Site, number: int, cohort: str, host: str) -> None:
    team = team_name(number)
    site.add_team(team, cohort, gpus=4)
    for _ in range(0 if number % 2 else 8):
        site.add_running(team, [host], gpus=1, millicores=1000)
    for index in range(5):
        site.add_waiting(team, pods=1, gpus=3 + index % 4, millicores=1000 + 5 * number + index)


def large(nodes: int) -> Site:
    """Both at once: 250 teams in 10 cohorts share racks of nodes, and two jobs wait for each node.

    About a tenth of the GPUs are free, but never 4 on a node. Some nodes run out of CPUs before GPUs. Teams differ in
    weight and in how much they borrow, one in ten is StrictFIFO, and most first jobs have victims to look for.
    """
    site = Site(has_topology=True, shares_fairly=True)
    teams = [team_name(number) for number in range(LARGE_TEAMS)]
    for number in range(LARGE_ORGANISATIONS):
        site.add_cohort(f"organisation-{number}", parent="all")
    for number, team in enumerate(teams):
        site.add_team(
            team,
            f"organisation-{number % LARGE_ORGANISATIONS}",
            gpus=8 * nodes // LARGE_TEAMS,
            fairSharing={"weight": str(1 + number % 3)},
            queueingStrategy="StrictFIFO" if number % 10 == 7 else "BestEffortFIFO",
        )
    hosts = site.add_nodes(nodes)
    appetites = [site.random.uniform(0.3, 2) for _ in teams]
    for start in range(0, nodes, NODES_PER_RACK):
        _fill_rack(site, hosts[start : start + NODES_PER_RACK], teams, appetites)
    for _ in range(2 * nodes):
        gpus = site.random.choice((4, 8, 8))
        site.add_waiting(
            site.random.choice(teams),
            pods=site.random.choice((2, 2, 2, 4, 4, 8)),
            gpus=gpus,
            millicores=gpus * 100 * site.random.randint(20, 120),
            topology=site.random.choice(_TOPOLOGY_REQUESTS),
            priority=site.random.choice((0, 0, 0, 100)),
        )
    return site.open()


def _fill_rack(site: Site, hosts: list[str], teams: list[str], appetites: list[float]) -> None:
    """Gives most of a rack to jobs that take whole nodes, and shares each other node between two small ones."""

    def run(on: list[str], gpus: int) -> None:
        [team] = site.random.choices(teams, appetites)
        millicores = gpus * 100 * site.random.randint(20, 120)
        site.add_running(team, on, gpus, millicores, priority=site.random.choice((0, 0, 100)))

    split = site.random.randint(1, 5)
    run(hosts[:split], gpus=8)
    run(hosts[split:6], gpus=8)
    for host in hosts[6:]:
        run([host], gpus=4)
        run([host], gpus=site.random.choice((1, 2, 3)))
