"""The commands of the `queuesight` program, and their flags."""

import argparse
import os
import sys
from collections.abc import Callable, Iterable
from importlib import metadata
from typing import Any, NoReturn, get_args

from dashboard.cli import failing
from dashboard.cli.terminal import printable
from dashboard.config import options
from dashboard.records.job_states import STATES, Result
from dashboard.records.periods import parse_moment
from integrations.cluster.meta import NAMESPACE_NAME

_DATABASE_OPTIONS = (options.DATA_DIR, options.SOURCES[-1])  # the demo has a data folder of its own


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"{self.prog}: {printable(message)}\nSee {self.prog} --help.\n")


class _Commands:
    """Adds commands to a parser. Each is run by the function of its name, in a module of `dashboard.cli`."""

    def __init__(self, parser: argparse.ArgumentParser) -> None:
        self._subparsers = parser.add_subparsers(dest="command", metavar="COMMAND")

    def add(self, name: str, module: str, purpose: str, flags: Iterable[options.Option]) -> argparse.ArgumentParser:
        description = f"{purpose[0].upper()}{purpose[1:]}."
        command = self._subparsers.add_parser(name, help=purpose, description=description)
        command.set_defaults(module=module)
        _add_options(command, flags)
        return command

    def add_question(self, name: str, purpose: str) -> argparse.ArgumentParser:
        """Adds a command that reads a cluster once, and answers in text or JSON."""
        command = self.add(name, "reading", purpose, options.CLUSTER)
        command.add_argument(
            "-o", "--output", choices=("text", "json"), default="text", help="the format (default: text)"
        )
        return command


def build_parser() -> argparse.ArgumentParser:
    is_plugin = os.path.basename(sys.argv[0]).startswith("kubectl-")
    parser = _Parser(
        prog="kubectl queuesight" if is_plugin else "queuesight",
        description="What Kueue and YuniKorn manage, and why each job waits. It only reads.",
    )
    parser.add_argument("--version", action="version", version=f"%(prog)s {metadata.version('queuesight')}")
    commands = _Commands(parser)
    server_options = (*options.CLUSTER, *options.PROMETHEUS, *options.SERVER)
    commands.add("serve", "server", "run the dashboard and its poller", server_options)
    _add_reading_commands(commands)
    _add_usage(commands)
    _add_simulate(commands)
    _add_jobs(commands)
    _add_lint(commands)
    _add_rbac(commands)
    _add_token(commands)
    _add_link(commands)
    _add_database_commands(commands)
    return parser


def _add_reading_commands(commands: _Commands) -> None:
    inspect = commands.add_question("inspect", "read the cluster once and print the report")
    inspect.add_argument("--fixes", action="store_true", help="also work out fixes for each waiting job (slower)")

    triage = commands.add_question("triage", "say which few changes would start the most waiting jobs")
    triage.set_defaults(module="triage")
    triage.add_argument("--diff", action="store_true", help="also print each change as a diff")

    why = commands.add_question("why", "explain one job, pod or Workload")
    why.add_argument("name", metavar="[KIND/]NAME")

    forecast = commands.add_question("forecast", "say what would happen to a job if it were submitted")
    forecast.add_argument("-f", "--filename", required=True, metavar="FILE", help="manifests, or - for standard input")

    preview = commands.add_question(
        "preview", "say what a new configuration, queue or release, or a drain, would change"
    )
    preview.add_argument(
        "-f",
        "--filename",
        metavar="FILE",
        help="a Configuration or its ConfigMap, Namespaces, Nodes, queues, cohorts, flavors; or a queues.yaml",
    )
    preview.add_argument(
        "--to-version", type=_checked(options.any_release), metavar="VERSION", help="the release to move to"
    )
    preview.add_argument("--drain", metavar="SELECTOR", help="drain the nodes with these labels, as in kubectl -l")

    room = commands.add_question("room", "say what a namespace could start now")
    room.set_defaults(module="room")

    for command in (why, forecast, triage, room):
        command.add_argument(
            "--server", metavar="URL", help="ask this Queuesight, with QUEUESIGHT_TOKEN (or set QUEUESIGHT_SERVER)"
        )
    for command in (inspect, forecast, preview, triage):
        command.add_argument(
            "--fail-on",
            choices=failing.CHOICES,
            help="exit with 1 if anything is this severe (error means critical), and with 2 if it cannot be checked",
        )
    for command in (why, forecast, preview, room):
        command.add_argument("-n", "--namespace", metavar="NS", help="the namespace (default: the context's)")

    record = commands.add("record", "reading", "save what Queuesight reads, for --recording", options.CLUSTER)
    record.add_argument(
        "-o", "--output", required=True, metavar="FILE", help="where to save it, such as cluster.json.gz"
    )


def _add_usage(commands: _Commands) -> None:
    purpose = "say how busy each running job's GPUs are, the most idle first"
    usage = commands.add("usage", "usage", purpose, (*options.CLUSTER, *options.PROMETHEUS))
    usage.add_argument("-o", "--output", choices=("text", "json"), default="text", help="the format (default: text)")


def _add_simulate(commands: _Commands) -> None:
    purpose = "play a trace of jobs, or a period of history, under a set-up of Kueue"
    simulate = commands.add("simulate", "simulating", purpose, (options.KUEUE_VERSION, *_DATABASE_OPTIONS))
    simulate.add_argument(
        "-f",
        "--filename",
        action="append",
        metavar="PATH",
        help="a file or folder with a trace's whole set-up, or a change to the stored one; repeat for more",
    )
    simulate.add_argument("--trace", metavar="FILE", help="a CSV file with a row for each job, such as jobs.csv")
    moment = _checked(parse_moment)
    simulate.add_argument("--from", type=moment, metavar="TIME", help="replay stored history from this date or time")
    simulate.add_argument("--to", type=moment, metavar="TIME", help="and up to this one, which is not included")
    simulate.add_argument("--cluster", metavar="NAME", help="whose history, if several clusters are stored")
    simulate.add_argument("-o", "--output", choices=("text", "json"), default="text", help="the format (default: text)")


def _add_jobs(commands: _Commands) -> None:
    purpose = "list past and present jobs, with their waits, hours, use and cost"
    jobs = commands.add("jobs", "jobs", purpose, _DATABASE_OPTIONS)
    jobs.add_argument(
        "--server", metavar="URL", help="ask this Queuesight, with QUEUESIGHT_TOKEN (or set QUEUESIGHT_SERVER)"
    )
    jobs.add_argument("--cluster", metavar="NAME", help="only this cluster (default: all)")
    jobs.add_argument("--from", metavar="TIME", help="the start of a period, like 2026-03-01 or 2026-03-01T14:30:00Z")
    jobs.add_argument("--to", metavar="TIME", help="its end, which is not included")
    jobs.add_argument("-n", "--namespace", metavar="NS", help="only this namespace (default: all that you may see)")
    jobs.add_argument("--queue", metavar="NAME", help="only this ClusterQueue, or queue of YuniKorn's")
    jobs.add_argument("--submitter", metavar="NAME", help="only jobs marked with this name")
    jobs.add_argument("--mine", action="store_const", const="true", help="only jobs marked with the token owner's name")
    jobs.add_argument("--node", metavar="NAME", help="only jobs that had a pod on this node (for admins)")
    jobs.add_argument("--state", choices=STATES, help="only jobs in this state")
    jobs.add_argument(
        "--outcome",
        choices=get_args(Result),
        help="only jobs that ended so; abandoned is deleted while waiting, and preempted is at least once",
    )
    jobs.add_argument("--search", dest="q", metavar="TEXT", help="part of NS/NAME, or of a pod or a submitter")
    jobs.add_argument(
        "-o", "--output", choices=("text", "json", "csv"), default="text", help="the format (default: text)"
    )


def _add_lint(commands: _Commands) -> None:
    lint = commands.add("lint", "linting", "check queue and job manifests, with or without a cluster", options.CLUSTER)
    lint.add_argument("paths", nargs="+", metavar="PATH", help="files, folders, or - for standard input")
    lint.add_argument(
        "--base", action="append", default=[], metavar="PATH", help="the tree as it was, so that deletions count"
    )
    lint.add_argument("--server", metavar="URL", help="ask this Queuesight, with an admin's QUEUESIGHT_TOKEN")
    lint.add_argument(
        "-n", "--namespace", type=_checked(_check_namespace), metavar="NS", help="for manifests that name none"
    )
    lint.add_argument(
        "-o", "--output", choices=("text", "json", "markdown"), default="text", help="the format (default: text)"
    )
    lint.add_argument(
        "--fail-on",
        choices=failing.CHOICES,
        default="error",
        help="exit with 1 if a problem is this severe (default: error); it exits with 2 if it cannot check",
    )


def _add_rbac(commands: _Commands) -> None:
    rbac = commands.add("rbac", "rbac", "print the read-only ClusterRole that Queuesight needs", ())
    rbac.add_argument("--role-bindings", action="store_true", help="with what QUEUESIGHT_ROLE_BINDINGS needs")
    rbac.add_argument("--yunikorn", choices=("config", "proxy"), help="print one of the two Roles for YuniKorn instead")
    rbac.add_argument(
        "-n",
        "--namespace",
        type=_checked(_check_namespace),
        metavar="NS",
        help="YuniKorn's namespace (default: yunikorn)",
    )


def _add_token(commands: _Commands) -> None:
    token = commands.add("token", "accounts", "print a new read-only bearer token", _DATABASE_OPTIONS)
    choice = token.add_mutually_exclusive_group(required=True)
    choice.add_argument("--admin", action="store_true", help="it sees everything")
    choice.add_argument("--reviewer", action="store_true", help="it sees every queue, but no job")
    choice.add_argument(
        "--namespace",
        action="append",
        type=_checked(_check_namespace_in_cluster),
        metavar="NS",
        help="it sees this namespace, or CLUSTER/NS; repeat for more",
    )
    choice.add_argument("--list", action="store_true", help="list the tokens instead")
    choice.add_argument("--revoke", type=int, metavar="ID", help="revoke this token instead")
    token.add_argument("--days", type=int, default=90, metavar="N", help="when it expires (default: 90)")
    token.add_argument("--name", default="", help="what it is for")


def _add_link(commands: _Commands) -> None:
    purpose = "print a one-time link that signs someone in, to set a password"
    link = commands.add("link", "accounts", purpose, _DATABASE_OPTIONS)
    link.add_argument(
        "--username", default="admin", metavar="NAME", help="who; a new name is made an admin (default: admin)"
    )
    link.add_argument(
        "--make-admin", action="store_true", help="also make an existing user an admin, and switch them on"
    )


def _add_database_commands(commands: _Commands) -> None:
    purpose = "list the stored clusters, or join a rebuilt one to the old"
    clusters = commands.add("clusters", "clusters", purpose, _DATABASE_OPTIONS)
    clusters.add_argument("name", nargs="?", metavar="NEW", help="the rebuilt cluster")
    clusters.add_argument("--continues", metavar="OLD", help="give NEW the history and grants of OLD, for good")

    migrate = commands.add("migrate", "database", "create or upgrade the database", _DATABASE_OPTIONS)
    migrate.add_argument("--wait", action="store_true", help="change nothing, and wait until another process has")
    migrate.add_argument("--wait-for-database", action="store_true", help="first wait until Postgres answers")

    backup = commands.add(
        "backup", "backup", "copy the database to a SQLite file, even while it is in use", _DATABASE_OPTIONS
    )
    backup.add_argument("file", metavar="FILE", help="a new file, or - for standard output")

    purpose = "load a backup into the database, be it SQLite or Postgres"
    restore = commands.add("restore", "backup", purpose, _DATABASE_OPTIONS)
    restore.add_argument("file", metavar="FILE", help="made by backup, or - for standard input")
    restore.add_argument("--replace", action="store_true", help="discard what the database holds now")


def _add_options(command: argparse.ArgumentParser, flags: Iterable[options.Option]) -> None:
    """Adds a flag for each option. Of those that say where the cluster is, only one may be given."""
    sources = None
    for option in flags:
        add_argument = command.add_argument
        if option in options.SOURCES:
            sources = sources or command.add_mutually_exclusive_group()
            add_argument = sources.add_argument
        if option.parse is options.boolean:
            add_argument(option.flag, action="store_const", const="true", help=option.help)
        else:
            add_argument(option.flag, type=_checked(option.parse), metavar=option.metavar, help=option.help)


def _checked(parse: Callable[[str], Any]) -> Callable[[str], str]:
    """An argparse type that refuses what `parse` does, and otherwise keeps the text as it was typed."""

    def check(text: str) -> str:
        try:
            parse(text)
        except ValueError as error:
            raise argparse.ArgumentTypeError(f"{error}, not {text!r}") from error
        return text

    return check


def _check_namespace(text: str) -> None:
    if not NAMESPACE_NAME.fullmatch(text):
        raise ValueError("must be one namespace's name")


def _check_namespace_in_cluster(text: str) -> None:
    _check_namespace(text.rpartition("/")[2])
