"""`queuesight simulate`. With a trace it needs neither a cluster nor a database."""

import sys
from argparse import Namespace
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from datetime import UTC, datetime

from dashboard.answers.problems import problem_rows, refusal_words
from dashboard.answers.replay_rows import replay_document, trust_row
from dashboard.cli import printing, replay_text
from dashboard.cli.lint_files import file_at, files_at
from dashboard.cli.terminal import printable
from dashboard.config import options
from dashboard.records.periods import Period, parse_moment
from dashboard.replay.replayer import Replayer
from dashboard.replay.set_up import SetUp, from_manifests, kueue_state, with_change
from dashboard.replay.trace_replay import replay_trace
from dashboard.replay.traces.reading import MAX_BYTES, read_trace
from dashboard.replay.traces.site import Site
from dashboard.replay.traces.times import Notation
from dashboard.wording.replays import limits_words, trace_limits_words
from integrations.cluster.errors import QueuesightError
from integrations.cluster.garbage import keeping_everything
from integrations.cluster.manifests import Manifest
from integrations.kueue.releases import release_named
from integrations.lint.tree import read_tree
from integrations.remarks import errors_among
from integrations.whatif import Refusal

_OF_HISTORY = ("from", "to", "data_dir", "demo", "cluster")


def simulate(arguments: Namespace) -> None:
    keeping_everything()
    try:
        if arguments.trace:
            _play_trace(arguments)
        else:
            _replay_history(arguments)
    except Refusal as refusal:
        raise QueuesightError(refusal_words(problem_rows(refusal.remarks))) from refusal


def _play_trace(arguments: Namespace) -> None:
    if others := [name for name in _OF_HISTORY if getattr(arguments, name)]:
        raise QueuesightError(
            f"--{others[0].replace('_', '-')} is for stored history, and cannot be used with --trace."
        )
    if not arguments.filename:
        raise QueuesightError("A trace needs the set-up to play it under. Add -f with its flavors and queues.")
    if arguments.trace == "-" and "-" in arguments.filename:
        raise QueuesightError("Only one of -f and --trace can be standard input.")
    release = release_named(options.KUEUE_VERSION.from_environment())
    state, assumptions = from_manifests(_manifests_at(arguments.filename), release, datetime.now(UTC))
    file = file_at(arguments.trace, MAX_BYTES)
    trace = read_trace(file.content, file.name, Site.of(state))
    for note in trace.notes:
        print(f"Note: {printable(note)}", file=sys.stderr)
    with _progress() as report:
        replay = replay_trace(state, trace, lambda done: report(done, len(trace.jobs)))

    notes = [*assumptions, *trace_limits_words(replay.simulation.unmodelled, trace.assumed)]
    if arguments.output == "json":
        release_row = {"kueueVersion": str(state.settings.release)}
        printing.print_json(replay_document(replay, trace.notation, trace.assumed, notes) | release_row)
    else:
        replay_text.show_trace(replay, str(state.settings.release), trace.notation, notes)


def _replay_history(arguments: Namespace) -> None:
    from dashboard.cli.stored_past import stored_past

    if not (getattr(arguments, "from") and arguments.to):
        raise QueuesightError("Give -f MANIFESTS and --trace FILE, or --from and --to to replay stored history.")
    manifests = _manifests_at(arguments.filename) if arguments.filename else []
    wanted = Period(parse_moment(getattr(arguments, "from")), parse_moment(arguments.to))
    schedulers, past = stored_past(arguments.cluster, wanted)
    today = kueue_state(schedulers)
    changed, assumptions = with_change(today, manifests) if manifests else SetUp(today, [])
    with _progress() as report:
        replayer = Replayer(today, past, report)
        trust = replayer.trust
        replay = replayer.replay(changed) if manifests else replayer.baseline

    unmodelled = list(dict.fromkeys([*trust.unmodelled, *replay.simulation.unmodelled]))
    notes = [*assumptions, *limits_words(trust, replay.simulation.unmodelled)]
    notation = Notation(has_dates=True)
    if arguments.output == "json":
        more = {"kueueVersion": str(changed.settings.release), "unmodelled": unmodelled, "trust": trust_row(trust)}
        printing.print_json(replay_document(replay, notation, trust.assumed, notes) | more)
    else:
        replay_text.show_history(replay, trust, notation, notes, is_changed=bool(manifests))


def _manifests_at(paths: Sequence[str]) -> list[Manifest]:
    """The manifests in these files and folders. Raises Refusal if one of the files cannot be read."""
    tree = read_tree(file for path in paths for file in files_at(path))
    if errors := errors_among(tree.remarks):
        raise Refusal(errors)
    if not tree.manifests:
        raise QueuesightError(f"There are no manifests in {', '.join(paths)}.")
    return tree.manifests


@contextmanager
def _progress() -> Iterator[Callable[[int, int], None]]:
    """Yields a function that takes how many jobs have been played, and of how many. At a terminal, it moves a bar."""
    if not sys.stderr.isatty():
        yield lambda done, total: None
        return
    with printing.progress_bar("Playing", "jobs") as update:
        yield lambda done, total: update("jobs", done, total)
