"""Prints a replay as text."""

from collections.abc import Mapping

from dashboard.cli.printing import MAX_ROWS, heading, say, table, table_section
from dashboard.records.periods import iso
from dashboard.records.replays import Figures, Summary, Trust
from dashboard.replay.results import Replay
from dashboard.replay.traces.times import Notation
from dashboard.wording.replays import comparison_rows, figure_words, loop_words, stuck_words, verdict_words
from integrations.units import counted

_MOST_LOOPS = 10
_FIGURES_OF_WAITS = 4  # the first of `figure_words`; cost is its last


def show_trace(replay: Replay, release: str, notation: Notation, notes: list[str]) -> None:
    total = replay.summary.total
    finished = sum(course.finished is not None for course in replay.simulation.courses)
    say(
        f"{counted(total.jobs, 'job')} under Kueue {release}: {total.started:,} started, and {finished:,} finished.",
        "bold",
    )
    _show_groups(replay.summary, replay.summary)
    _show_rest(replay, notation, notes)


def show_history(replay: Replay, trust: Trust, notation: Notation, notes: list[str], *, is_changed: bool) -> None:
    say(f"Replayed from {iso(trust.period.start)} to {iso(trust.period.end)}.", "bold")
    say(verdict_words(trust), "" if trust.verdict == "close" else "yellow")
    headers = ["", "Really", "Replayed"]
    rows: list[tuple[str, ...]] = list(comparison_rows(trust))
    if is_changed:
        after = figure_words(replay.summary.total, replay.summary.resource)
        headers.append("With the change")
        rows = [(label, *cells, after[label]) for label, *cells in rows]
    heading("In all")
    table(headers, rows)
    _show_groups(trust.replayed, replay.summary)
    if is_changed:
        say("An arrow leads from the replay with no change to the one with it.", "dim")
    _show_rest(replay, notation, notes)


def _show_groups(before: Summary, after: Summary) -> None:
    """Two tables for teams and two for queues, so that each fits a narrow terminal."""
    labels = list(figure_words(after.total, after.resource))
    of_waits = labels[:_FIGURES_OF_WAITS]
    of_use = labels[_FIGURES_OF_WAITS:] if after.total.cost.amounts else labels[_FIGURES_OF_WAITS:-1]
    for kind, old, new in (("team", before.teams, after.teams), ("queue", before.queues, after.queues)):
        cells = _cells(old, new, after.resource)
        for title, shown in (("Waits", of_waits), ("Use", of_use)):
            rows = [[name, *(row[label] for label in shown)] for name, row in cells.items()]
            table_section(f"{title} by {kind}", [kind.title(), *shown], rows)


def _cells(before: Mapping[str, Figures], after: Mapping[str, Figures], resource: str) -> dict[str, dict[str, str]]:
    """By label, the figures of each team or queue that has jobs, with both values of any that differs."""
    cells = {}
    for name in sorted({*before, *after}):
        both = [group.get(name, Figures()) for group in (before, after)]
        if any(figures.jobs or figures.used_hours for figures in both):
            old, new = (figure_words(figures, resource) for figures in both)
            cells[name] = {label: _change(old[label], new[label]) for label in new}
    return cells


def _change(old: str, new: str) -> str:
    return new if old == new else f"{old or 'none'} \N{RIGHTWARDS ARROW} {new or 'none'}"


def _show_rest(replay: Replay, notation: Notation, notes: list[str]) -> None:
    if replay.stuck:
        heading(f"{counted(sum(len(stuck.names) for stuck in replay.stuck), 'job')} can never start")
    for stuck in replay.stuck[:MAX_ROWS]:
        say(stuck_words(stuck))
    if replay.loops:
        heading(counted(len(replay.loops), "preemption loop"))
    for loop in replay.loops[:_MOST_LOOPS]:
        say(loop_words(replay.names_of(loop.jobs), notation.write(loop.at)))
    heading("Limits of this replay")
    for note in notes:
        say(note)
    say("--output json has each job's start and end.", "dim")
