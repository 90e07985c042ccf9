"""`queuesight triage`: what to do first, from one read of the cluster or from a server's latest plan."""

from argparse import Namespace

from dashboard.answers.rows import JsonRow
from dashboard.answers.triage_rows import SEARCH_SECONDS, triage_document
from dashboard.cli import printing, sources
from dashboard.cli.failing import exit_status
from dashboard.records.scope import EVERYTHING
from dashboard.wording import triage as words
from integrations.triage import Wishes
from integrations.units import counted

GROUPS_SHOWN = 10


def triage(arguments: Namespace) -> int:
    if server := sources.server(arguments):
        from dashboard.cli.remote import ask

        document = ask(server, "triage")
    else:
        schedulers, _ = sources.observe()
        plan = schedulers.triage(schedulers.analyse(), Wishes(), SEARCH_SECONDS)
        document = triage_document(plan, EVERYTHING) | sources.freshness(schedulers)
    if arguments.output == "json":
        printing.print_json(document)
    else:
        _show(document, with_diffs=arguments.diff)
    return exit_status(arguments.fail_on, [document["severity"]])


def _show(document: JsonRow, *, with_diffs: bool) -> None:
    printing.warn_of_age(document)
    if document["summary"]:
        printing.say(document["summary"], "bold")
    printing.say(document["smallPrint"], "dim")
    if document["groups"]:
        _show_groups(document)
        printing.heading("What to do first")
        printing.say(words.advice(has_actions=bool(document["actions"]), is_cut_short=document["cutShort"]), "dim")
    elif not document["notes"]:
        printing.say(words.NOTHING_WAITS)
    for note in document["notes"]:
        printing.say(note, "yellow")
    for number, action in enumerate(document["actions"], 1):
        _show_action(number, action, with_diff=with_diffs)


def _show_groups(document: JsonRow) -> None:
    printing.heading("Why jobs wait")
    groups = document["groups"][:GROUPS_SHOWN]
    rows = [(each["summary"], f"{each['jobs']:,}", f"{each['gpus']:,}", *each["examples"][:1]) for each in groups]
    printing.table(("Root cause", "Jobs", "GPUs", "Such as"), rows)
    if smaller := document["groupCount"] - len(groups):
        printing.say(f"And {counted(smaller, 'smaller cause')}.", "dim")


def _show_action(number: int, action: JsonRow, *, with_diff: bool) -> None:
    printing.heading(f"{number}. {action['who'].capitalize()}: {action['summary']}")
    printing.say(action["effect"], indent=3)
    for warning in action["warnings"]:
        printing.say(warning, "yellow", indent=3)
    printing.say(action["cost"], "dim", indent=3)
    if action["command"]:
        printing.say_command(action["command"])
    if with_diff and action["diff"]:
        printing.say_lines((f"   {line}", "dim") for line in action["diff"].splitlines())
