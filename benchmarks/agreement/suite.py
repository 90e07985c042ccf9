"""What a suite is made of, and what it works with."""

import json
import os
import random
import subprocess
import sys
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from benchmarks.agreement.cluster import ApiError, Cluster, Json, in_parallel
from benchmarks.agreement.settling import Settled, settle
from integrations.cluster.errors import QueuesightError
from integrations.kueue.setup.config import Settings


@dataclass
class Case:
    """One random situation. It shares no object with another, so that many can stand in a cluster at once."""

    suite: str
    seed: int
    rng: random.Random = field(init=False)
    fault: str = ""  # why it cannot be scored, once that is so

    def __post_init__(self) -> None:
        self.rng = random.Random(f"{self.suite} {self.seed}")

    def name(self, part: str) -> str:
        """The name for one of its namespaces, or for any other object that is in no namespace."""
        return f"{self.suite}-{self.seed}-{part}"

    def owns(self, name: str) -> bool:
        """Whether a name, or a namespace/name, is one of this case's."""
        return name.startswith(self.name(""))


@dataclass(frozen=True)
class Comparison:
    """What Queuesight said and what happened. They agree if they are equal."""

    case: Case
    topic: str  # the row of the table in which it is counted
    said: Json
    happened: Json
    kind: str = ""  # the sort of case, such as "preempts", for the tally of what was tried
    note: str = ""  # printed with a disagreement
    abstained: bool = False  # Queuesight said that it did not know, which is counted apart
    left_out: bool = False  # Kueue did not do the same twice, so there is no right answer
    counts: dict[str, int] = field(default_factory=dict)  # of what else happened, to be added to the tally

    @property
    def agrees(self) -> bool:
        return not self.abstained and self.said == self.happened


@dataclass(frozen=True)
class Need:
    """Something that Kueue's configuration must have. `what` completes "It needs ..."."""

    what: str
    is_met: Callable[[Settings], bool]


class Bench:
    """A scratch cluster and the `queuesight` command, for one batch of cases."""

    def __init__(self, cluster: Cluster, cases: Sequence[Case], folder: Path) -> None:
        self.cluster = cluster
        self.cases = cases
        self.folder = folder  # for recordings and manifests
        self._recordings = 0

    def create(self, objects: Iterable[tuple[Case, Sequence[Json]]]) -> None:
        """Creates each case's objects, in order. A case with an object that is refused is not scored."""

        def create_all(pair: tuple[Case, Sequence[Json]]) -> None:
            case, items = pair
            try:
                for item in items:
                    self.cluster.create(item)
            except ApiError as error:
                case.fault = case.fault or str(error)

        in_parallel(create_all, objects)

    def settle(self) -> Settled:
        """Waits for the cluster to come to rest. A case that never does is not scored."""
        settled = settle(self.cluster)
        for case in self.cases:
            if any(map(case.owns, settled.restless)):
                case.fault = case.fault or "Kueue did not come to rest."
        return settled

    def record(self) -> Path:
        self._recordings += 1
        recording = self.folder / f"recording-{self._recordings}.json.gz"
        queuesight("record", "--kubeconfig", self.cluster.kubeconfig, "-o", recording)
        return recording

    def ask(self, recording: Path, *arguments: str | Path) -> Json:
        """The JSON that a command, such as `inspect --fixes`, prints for a recording."""
        answer: Json = json.loads(queuesight(*arguments, "--recording", recording, "-o", "json"))
        return answer

    def forecast(self, recording: Path, jobs: Sequence[Json]) -> dict[str, Json]:
        """The forecast of each job, by namespace/name."""
        file = recording.with_name(f"jobs-for-{recording.stem}")
        file.write_text(json.dumps({"apiVersion": "v1", "kind": "List", "items": list(jobs)}))
        rows = self.ask(recording, "forecast", "-f", file)["forecasts"]
        return {f"{row['namespace']}/{row['name']}": row for row in rows}


@dataclass(frozen=True)
class Suite:
    """A family of cases. `run` builds `bench.cases` in an empty cluster, and compares."""

    name: str  # short, and fit for the start of a namespace's name
    about: str
    run: Callable[[Bench], Iterable[Comparison]]
    needs: tuple[Need, ...] = ()
    batch: int = 50  # cases that stand in the cluster at once


def queuesight(*arguments: str | Path) -> str:
    """Runs the command, with none of the settings that could point it at another cluster."""
    environment = {name: value for name, value in os.environ.items() if not name.startswith("QUEUESIGHT_")}
    command = [sys.executable, "-m", "dashboard", *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True, env=environment, check=False)
    if done.returncode:
        raise QueuesightError(f"queuesight {arguments[0]} failed: {done.stderr.strip()}")
    return done.stdout
