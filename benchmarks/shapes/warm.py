"""Runs `inspect` on two clusters in turn, in one process, and prints the CPU time that each takes after start-up."""

import gc
import json
import sys
import time
from contextlib import redirect_stdout

from dashboard.cli import main

RUNS = 5


def _cpu_seconds(kubeconfig: str) -> float:
    """The output goes beside the kubeconfig."""
    gc.collect()
    began = time.process_time()
    with open(f"{kubeconfig}.json", "w") as file, redirect_stdout(file):
        if main(["inspect", "--output=json", f"--kubeconfig={kubeconfig}"]):
            sys.exit("inspect failed")
    return time.process_time() - began


if __name__ == "__main__":
    _cpu_seconds(sys.argv[1])  # this one imports the modules
    print(json.dumps([[_cpu_seconds(kubeconfig) for kubeconfig in sys.argv[1:]] for _ in range(RUNS)]))
