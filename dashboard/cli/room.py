"""`queuesight room`, which asks a server or reads the cluster."""

from argparse import Namespace
from itertools import groupby
from operator import itemgetter

from dashboard.answers.room_rows import room_document
from dashboard.answers.rows import JsonRow
from dashboard.cli import sources
from dashboard.cli.printing import heading, print_json, say, table_section, warn_of_age
from dashboard.records.scope import EVERYTHING
from integrations.cluster.quantity import to_amount
from integrations.units import figure, noun


def room(arguments: Namespace) -> None:
    """Prints what one job could take now in each of a namespace's queues."""
    if server := sources.server(arguments):
        from dashboard.cli.remote import ask

        document = ask(server, "room", {"namespace": sources.remote_namespace(arguments)})
    else:
        schedulers, default_namespace = sources.observe()
        answer = schedulers.room(arguments.namespace or default_namespace)
        document = room_document(answer, EVERYTHING) | sources.freshness(schedulers)
    if arguments.output == "json":
        print_json(document)
    else:
        _show(document)


def _show(document: JsonRow) -> None:
    warn_of_age(document)
    if document["room"]:
        say(f"What would start at once in {document['room'][0]['namespace']}", "bold")
    for (queue, flavor), group in groupby(document["room"], key=itemgetter("queue", "flavor")):
        rows = list(group)
        heading(f"{queue}, on {flavor}")
        for row in [row for row in rows if row["sized"]] or rows[:1]:
            _show_sizes(row)
    headers = ("Queue", "Flavor", "Resource", "Total, by quota", "A pod, by the freest node")
    table_section("The most that one job could take without preempting", headers, list(map(_cells, document["room"])))
    for note in document["notes"]:
        say(note, "yellow")


def _show_sizes(row: JsonRow) -> None:
    for summary in dict.fromkeys(size["summary"] for size in (row["largestPods"], row["largest"]) if size):
        say(summary, "green", indent=2)
    if row["sized"] and not row["largest"]:
        at_what_cost = " without displacing others" if row["preempting"] else ""
        say(f"No job that asks for {noun(row['resource'])} would start{at_what_cost}.", indent=2)
    say(row["bindsSummary"], indent=2)
    for option in row["preempting"]:
        say(f"Up to {option['summary']}.", indent=2)
    if row["needsSummary"] and (row["largest"] or row["preempting"]):
        say(f"Give its pods {row['needsSummary']}.", indent=2)
    for note in row["notes"]:
        say(note, "yellow" if row["inDoubt"] else "dim", indent=2)


def _cells(row: JsonRow) -> tuple[str, ...]:
    resource = row["resource"]
    amounts = (row["total"], row["perPod"])
    figures = ["not known" if each is None else figure(resource, to_amount(resource, each)) for each in amounts]
    return row["queue"], row["flavor"], noun(resource), *figures
