"""Runs a command and measures it. It is started from a small process, since peak memory is inherited."""

import json
import os
import socket
import subprocess
import sys
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).parent.parent
QUEUESIGHT = (sys.executable, "-m", "dashboard")


class Cost(NamedTuple):
    seconds: float
    cpu_seconds: float
    peak_mb: float


def environment(**settings: str) -> dict[str, str]:
    """With none of the caller's own Queuesight settings, so that no real cluster or database is touched."""
    own = ("QUEUESIGHT_", "DATABASE_URL", "REDIS_URL", "KUBECONFIG", "DJANGO_")
    return {name: value for name, value in os.environ.items() if not name.startswith(own)} | {
        "PYTHONPATH": str(ROOT),
        **settings,
    }


def measure(command: Sequence[str | Path], output: Path, env: Mapping[str, str] | None = None) -> Cost:
    launcher = [sys.executable, "-S", __file__, output, *command]
    return Cost(*json.loads(subprocess.check_output(launcher, cwd=ROOT, env=env or environment())))


def resident_mb(*, children: bool = False, pid: int = 0) -> list[float]:
    """Of a process, by default this one, or of each of its children."""
    table = subprocess.check_output(["ps", "-A", "-o", "pid=,ppid=,rss="], text=True)
    rows = [[int(cell) for cell in line.split()] for line in table.splitlines()]
    return [row[2] * 1024 / 1e6 for row in rows if row[children] == (pid or os.getpid())]


def _launch(output: str, *command: str) -> None:
    began = time.perf_counter()
    with open(output, "wb") as file:
        _, status, usage = os.wait4(subprocess.Popen(command, stdout=file).pid, 0)
    peak = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e6
    print(json.dumps(Cost(time.perf_counter() - began, usage.ru_utime + usage.ru_stime, peak)))
    sys.exit(os.waitstatus_to_exitcode(status))


if __name__ == "__main__":
    _launch(*sys.argv[1:])


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return int(probe.getsockname()[1])
