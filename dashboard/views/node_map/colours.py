"""The two ways to colour a job's cells: by its team, or by how busy its GPUs are. A colour is a CSS class."""

from collections import Counter
from collections.abc import Sequence
from functools import lru_cache
from string import ascii_lowercase
from typing import NamedTuple, Protocol

from integrations.report import Node, Occupant
from integrations.units import counted, device_count, percent
from integrations.usage.present import PresentUse

TEAM_COLOURS = 12  # as many as nodes.css has
REST = "rest"  # the teams that have no colour of their own, or the jobs that are not measured
IDLE = "asleep"
OUTSIDE = "outside"


class Key(NamedTuple):
    """One entry of the legend."""

    colour: str
    label: str
    team: str = ""  # that its link picks out
    mark: str = ""


class Colours(Protocol):
    def colour(self, occupant: Occupant) -> str: ...

    def mark(self, occupant: Occupant) -> str:
        """What is written in a job's first cell, so that colour is not all there is to go by."""

    def legend(self) -> list[Key]: ...


class TeamColours:
    """A colour for each of the teams that hold most of the nodes that are shown, or only for one that is picked."""

    def __init__(self, all_nodes: Sequence[Node], shown: Sequence[Node], picked: str = "") -> None:
        everywhere = _teams_by_size(all_nodes)
        here = everywhere if len(shown) == len(all_nodes) else _teams_by_size(shown)
        # The cluster's largest teams keep their colours under any filter. In order of name, those seldom shift.
        largest = sorted(list(everywhere)[:TEAM_COLOURS], key=lambda team: (not everywhere[team], team))
        usual = {team: f"t{index}" for index, team in enumerate(largest)}
        teams = [picked] if picked else sorted(list(here)[:TEAM_COLOURS])
        taken = {usual.get(team) for team in teams}
        spare = (colour for index in range(TEAM_COLOURS) if (colour := f"t{index}") not in taken)
        self._colours = {team: usual.get(team) or next(spare) for team in teams}
        self._marks = _distinct_marks(teams)
        self._others = len(here.keys() - self._colours.keys())

    def colour(self, occupant: Occupant) -> str:
        return self._colours.get(occupant.ref.namespace, REST) if occupant.is_queued else OUTSIDE

    def mark(self, occupant: Occupant) -> str:
        team = occupant.ref.namespace
        if not occupant.is_queued:
            return ""
        if team in self._marks:
            return self._marks[team]
        return "" if _initials(team) in self._marks.values() else _initials(team)

    def legend(self) -> list[Key]:
        keys = [Key(colour, team, team, self._marks[team]) for team, colour in self._colours.items()]
        if self._others:
            keys.append(Key(REST, counted(self._others, "other team")))
        return keys


def _teams_by_size(nodes: Sequence[Node]) -> dict[str, int]:
    """The devices that each team holds. The teams with most come first, and then those with most CPU."""
    devices: Counter[str] = Counter()
    millicores: Counter[str] = Counter()
    for node in nodes:
        for occupant in node.occupants:
            if occupant.is_queued:
                team = occupant.ref.namespace
                devices[team] += device_count(occupant.amounts)
                millicores[team] += occupant.amounts.get("cpu", 0)
    teams = sorted(devices, key=lambda team: (-devices[team], -millicores[team], team))
    return {team: devices[team] for team in teams}


def _distinct_marks(teams: Sequence[str]) -> dict[str, str]:
    """Each team's initials. One whose initials are taken gets another second letter, its own if it can."""
    marks: dict[str, str] = {}
    reserved = set(map(_initials, teams))
    for team in teams:
        mark = _initials(team)
        if mark in marks.values():
            taken = reserved.union(marks.values())
            others = (team[0] + letter for letter in team[1:] + ascii_lowercase if letter.isalnum())
            mark = next(other for other in others if other not in taken)
        marks[team] = mark
    return marks


@lru_cache(maxsize=4096)
def _initials(team: str) -> str:
    """Two letters: vi for vision, and ta for team-a."""
    first, _, last = team.rpartition("-")
    return first[:1] + last[:1] if first else team[:2]


class UseColours:
    """A stronger shade is busier. Use is measured for a whole job, so all its cells are alike."""

    _STEPS = 4

    def __init__(self, uses: Sequence[PresentUse]) -> None:
        self._uses = {use.key: use for use in uses}

    def colour(self, occupant: Occupant) -> str:
        shade = self._shade(self._uses.get(occupant.key))
        return shade if occupant.is_queued else f"{shade} {OUTSIDE}"

    def _shade(self, use: PresentUse | None) -> str:
        if use and use.idle_seconds:
            return IDLE
        if use is None or use.busy is None or use.unknown == "unread":
            return REST
        return f"u{min(int(use.busy * self._STEPS), self._STEPS - 1)}"

    def mark(self, occupant: Occupant) -> str:
        colour = self.colour(occupant)
        if colour == REST or not occupant.is_queued:
            return ""
        return "0" if colour == IDLE else percent(self._uses[occupant.key].busy or 0).removesuffix("%")

    def legend(self) -> list[Key]:
        width = 100 // self._STEPS
        steps = [Key(f"u{step}", f"{step * width} to {(step + 1) * width}%") for step in range(self._STEPS)]
        return [Key(IDLE, "idle now"), *steps, Key(REST, "not measured")]
