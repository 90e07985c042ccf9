"""The `queuesight` program. Each command imports what it needs when it runs, so that the quick ones stay quick."""

import argparse
import os
import sys
from collections.abc import Sequence
from importlib import import_module

from dashboard.cli import failing
from dashboard.cli.parser import build_parser
from dashboard.cli.terminal import printable
from dashboard.config import options
from integrations.cluster.errors import QueuesightError


def _export(arguments: argparse.Namespace) -> None:
    """Turns flags into environment variables, which Django's settings and child processes read."""
    flags = (*options.CLUSTER, *options.PROMETHEUS, *options.SERVER)
    given = [option for option in flags if getattr(arguments, option.name, None)]
    if any(option in given for option in options.SOURCES):  # a flag overrides a variable that names another source
        for option in options.SOURCES:
            os.environ.pop(option.variable, None)
    for option in given:
        os.environ[option.variable] = getattr(arguments, option.name)


def _require_text(arguments: argparse.Namespace) -> None:
    """Refuses bytes that are not text, in the arguments that are stored or sent. A path may be any bytes."""
    for name in ("name", "namespace", "username", "server", "cluster", "queue", "submitter", "node", "q"):
        value = getattr(arguments, name, None) or ""
        if any("\ud800" <= character <= "\udfff" for character in "".join(value)):
            raise QueuesightError(f"The {name} is not UTF-8 text.")


def main(argv: Sequence[str] | None = None) -> int:
    """Runs the command that the arguments name, and returns the exit status."""
    parser = build_parser()
    arguments = parser.parse_args(argv)
    if arguments.command is None:
        parser.print_help()
        return 0
    _export(arguments)
    try:
        _require_text(arguments)
        module = import_module(f"dashboard.cli.{arguments.module}")
        run_command = getattr(module, arguments.command)
        status: int | None = run_command(arguments)
        sys.stdout.flush()
    except QueuesightError as error:
        print(f"queuesight: {printable(str(error))}", file=sys.stderr)
        return failing.COULD_NOT_CHECK if getattr(arguments, "fail_on", None) else 1
    except KeyboardInterrupt:
        return 130
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # or Python reports it again as it exits
        return 141
    return status or 0
