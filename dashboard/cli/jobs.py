"""`queuesight jobs`, which asks a server or reads its database."""

import os
import sys
from argparse import Namespace
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from typing import TYPE_CHECKING
from urllib.parse import quote

from dashboard.answers.rows import JsonRow
from dashboard.cli.job_text import show_jobs
from dashboard.cli.printing import MAX_ROWS, print_json, warn_of_age
from integrations.cluster.errors import QueuesightError

if TYPE_CHECKING:
    from dashboard.answers.job_list import JobList

_FILTERS = ("from", "to", "namespace", "queue", "submitter", "mine", "node", "state", "outcome", "q")
_ROWS_PER_PAGE = 1000
_AGE_FIELDS = ("readAt", "stale", "unread")


def jobs(arguments: Namespace) -> None:
    """Prints the jobs that pass the filters, the newest first."""
    filters = {name: value for name in _FILTERS if (value := getattr(arguments, name))}
    names_a_database = arguments.data_dir or arguments.demo
    if arguments.server and names_a_database:
        raise QueuesightError("--server cannot be used with --data-dir or --demo.")
    server = arguments.server or ("" if names_a_database else os.environ.get("QUEUESIGHT_SERVER", ""))
    if server:
        if arguments.cluster:
            server = f"{server.rstrip('/')}/clusters/{quote(arguments.cluster, safe='')}"
        _from_server(server, filters, arguments.output)
    elif arguments.mine:
        raise QueuesightError("--mine goes by a token's owner, so it needs --server. Use --submitter NAME.")
    else:
        _from_database(arguments.cluster, filters, arguments.output)


def _from_server(server: str, filters: dict[str, str], output: str) -> None:
    from dashboard.cli.remote import export, pages

    if output == "csv":
        sys.stdout.buffer.write(export(server, "jobs.csv", filters))
        return
    limit = MAX_ROWS + 1 if output == "text" else _ROWS_PER_PAGE
    documents = pages(server, "jobs", {**filters, "limit": str(limit)})
    first = next(documents)
    rows: Iterable[JsonRow] = (row for document in chain([first], documents) for row in document["results"])
    if output == "json":
        rows = list(rows)  # so that a page which fails leaves no half of a document
    _print(iter(rows), {name: first[name] for name in _AGE_FIELDS}, filters, output)


def _from_database(cluster_name: str | None, filters: dict[str, str], output: str) -> None:
    from dashboard.cli.database import database, exclusively
    from dashboard.cli.migrating import apply_migrations

    with database():
        with exclusively():  # and no longer, since whoever reads the output may be slow
            apply_migrations()
        from dashboard.answers.freshness import freshness
        from dashboard.answers.job_rows import JobTable, job_rows
        from dashboard.views.spreadsheets import csv_chunks

        lists = _stored_lists(cluster_name, filters)
        if output == "csv":
            table = JobTable(lists)
            for chunk in csv_chunks(chain([table.columns], table.rows())):
                sys.stdout.buffer.write(chunk.encode())
            return
        rows = (
            {"cluster": job_list.cluster.name, **row}
            for job_list in lists
            for row in job_rows(job_list, job_list.rows().iterator())
        )
        _print(rows, freshness([job_list.cluster for job_list in lists]), filters, output)


def _stored_lists(cluster_name: str | None, filters: dict[str, str]) -> list["JobList"]:
    """The list of each cluster in the database, or of the one that is named."""
    from django.conf import settings

    from dashboard.answers.filters import checked_filters
    from dashboard.answers.job_list import JobList, JobsFilter
    from dashboard.models import Cluster
    from dashboard.records.scope import EVERYTHING

    wanted = checked_filters(JobsFilter, filters)
    clusters = Cluster.objects.exclude(read_at=None).defer("doubts").order_by("name")
    if not clusters.exists():
        raise QueuesightError("No cluster has been read into this database. Check --data-dir, or give --server.")
    # This process is not told which clusters the server polls, so it goes by their times to say which are stale.
    settings.CLUSTERS = {cluster.name: settings.OPTIONS for cluster in clusters}
    if cluster_name:
        clusters = clusters.filter(name=cluster_name)
        if not clusters.exists():
            raise QueuesightError(f"There is no cluster {cluster_name}. See queuesight clusters.")
    return [JobList(EVERYTHING, cluster, wanted) for cluster in clusters]


def _print(rows: Iterator[JsonRow], age: JsonRow, filters: dict[str, str], output: str) -> None:
    if output == "json":
        print_json({"jobs": rows, **age})
        return
    warn_of_age(age)
    shown = list(islice(rows, MAX_ROWS + 1))
    show_jobs(shown[:MAX_ROWS], has_more=len(shown) > MAX_ROWS, has_period="from" in filters or "to" in filters)
