"""Plays the cohort trees of a long trace side by side, in forked processes. The result is that of one process."""

import multiprocessing
import signal
from collections import defaultdict
from collections.abc import Callable, MutableSequence, Sequence
from concurrent.futures import ProcessPoolExecutor, wait
from concurrent.futures.process import BrokenProcessPool
from functools import cache, partial
from typing import NamedTuple

from integrations.cluster.errors import QueuesightError
from integrations.kueue.simulation.records import Course, Simulation, TraceJob
from integrations.kueue.simulation.simulator import Simulator

JOBS_WORTH_A_PROCESS = 2000
_SECONDS_BETWEEN_REPORTS = 0.2


class _Work(NamedTuple):
    simulator: Simulator
    parts: list[list[TraceJob]]
    submitted: MutableSequence[int]  # by part, and shared between the processes


_work: _Work  # in a child, which inherits it


def play_trace(
    simulator: Simulator, jobs: Sequence[TraceJob], processes: int, on_progress: Callable[[int], None]
) -> Simulation:
    parts = _parts(simulator, jobs, min(processes, len(jobs) // JOBS_WORTH_A_PROCESS))
    if len(parts) <= 1:
        return simulator.run(jobs, on_progress=on_progress)
    forking = multiprocessing.get_context("fork")
    submitted = forking.RawArray("q", len(parts))
    work = _Work(simulator, [[jobs[index] for index in part] for part in parts], submitted)
    with ProcessPoolExecutor(len(parts), forking, _begin, (work,)) as pool:
        futures = [pool.submit(_play_part, number) for number in range(len(parts))]
        while wait(futures, _SECONDS_BETWEEN_REPORTS).not_done:
            on_progress(sum(submitted))
    whole = Simulation([Course()] * len(jobs), ended=min(job.submitted for job in jobs))
    for indexes, future in zip(parts, futures, strict=True):
        try:
            whole = whole.with_part(future.result(), indexes)
        except BrokenProcessPool:
            raise QueuesightError("A process of the simulation was killed, perhaps for lack of memory.") from None
    return whole


def _parts(simulator: Simulator, jobs: Sequence[TraceJob], most: int) -> list[list[int]]:
    """The indexes of the jobs, in parts of about the same size that each have whole trees."""
    if most <= 1:
        return []
    tree_of = cache(simulator.tree_of)
    trees: defaultdict[str, list[int]] = defaultdict(list)
    for index, job in enumerate(jobs):
        trees[tree_of(job.namespace, job.local_queue)].append(index)
    parts: list[list[int]] = [[] for _ in range(min(most, len(trees)))]
    for tree in sorted(trees.values(), key=len, reverse=True):
        min(parts, key=len).extend(tree)
    return [sorted(part) for part in parts]


def _begin(work: _Work) -> None:
    global _work
    _work = work
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # so that Ctrl-C ends it at once, and quietly


def _play_part(number: int) -> Simulation:
    return _work.simulator.run(_work.parts[number], on_progress=partial(_work.submitted.__setitem__, number))
