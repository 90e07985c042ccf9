"""The text output for fragmentation, and for what a change to nodes would do."""

from dashboard.answers.rows import JsonRow
from dashboard.cli.printing import heading, say, table, table_section
from dashboard.wording import drains
from dashboard.wording.capacity import number
from integrations.node_answers import Displaced, NodeEffects
from integrations.units import amounts_words, counted, listing

_STYLES = {"critical": "bold red", "warning": "bold yellow"}


def show_fragmentation(row: JsonRow) -> None:
    heading("Free, but not together")
    say(f"{row['summary']} {row['remedy']}")
    if row["jobs"]:
        cells = [(_name(job), job["pods"], job["holds"], job["summary"]) for job in row["jobs"]]
        table(("Job", "Pods", "Holds", "Could it move?"), cells)
    say(row["caution"], "dim")


def _name(row: JsonRow) -> str:
    return f"{row['kind']} {row['namespace']}/{row['name']}"


def show_node_effects(effects: NodeEffects) -> None:
    say(drains.summary_words(effects), _STYLES.get(effects.severity or "", "bold"))
    for gap in drains.gap_words(effects):
        say(gap, "yellow", indent=2)
    if len(effects.drained) > 1:
        say(f"Nodes: {listing(effects.drained, 20)}.", "dim")
    say(drains.staying_words(effects), "dim")
    headers = ("Job", "On these nodes", "GPU-hours lost", "Then")
    table_section("Displaced jobs", headers, [_displaced_cells(job) for job in effects.displaced])
    owners = [
        (owner.namespace, listing(owner.submitters), owner.jobs, owner.without_place, number(owner.gpu_hours))
        for owner in drains.owners(effects)
    ]
    table_section("Whom to tell", ("Namespace", "Submitters", "Jobs", "With no place", "GPU-hours lost"), owners)
    never_fit = [(ref.kind, ref) for ref in effects.never_fit]
    table_section("Waiting jobs that could then never fit", ("Kind", "Job"), never_fit)
    say(" ")
    for assumption in drains.assumption_words(effects):
        say(f"Assumed: {assumption}", "dim")


def _displaced_cells(job: Displaced) -> tuple[str, ...]:
    size = ", ".join(filter(None, (counted(job.pods, "pod"), amounts_words(job.holds, 1))))
    hours = drains.gpu_hours([job])
    then = f"{drains.FATE_TITLES[job.fate]}. {drains.fate_words(job)}"
    return f"{job.ref.kind} {job.ref}", size, number(hours) if hours else "", then
