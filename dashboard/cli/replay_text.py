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
_SHORT_LABELS = {"Median wait": "Median", "95th-percentile wait": "95% wait"}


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
    _show_group("Team", before.teams, after.teams, after)
    _show_group("Queue", before.queues, after.queues, after)


def _show_group(kind: str, before: Mapping[str, Figures], after: Mapping[str, Figures], summary: Summary) -> None:
    """A row for each team or queue that has jobs, with both values of any figure that differs."""
    resource = summary.resource
    labels = [label for label, text in figure_words(summary.total, resource).items() if text]
    rows = []
    for name in sorted({*before, *after}):
        both = [group.get(name, Figures()) for group in (before, after)]
        if any(figures.jobs or figures.used_hours for figures in both):
            old, new = (figure_words(figures, resource) for figures in both)
            rows.append([name, *(_change(old[label], new[label]) for label in labels)])
    table_section(f"By {kind.lower()}", [kind, *(_SHORT_LABELS.get(label, label) for label in labels)], rows)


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
        say(loop_words(replay.names_of(loop.jobs), str(notation.write(loop.at))))
    heading("Limits of this replay")
    for note in notes:
        say(note)
    say("--output json has each job's start and end.", "dim")
