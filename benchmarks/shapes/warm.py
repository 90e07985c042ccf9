"""Runs `inspect` several times in one process, and prints the CPU time of each run but the first, which loads it."""

import gc
import sys
import time
from contextlib import redirect_stdout

from dashboard.cli import main


def _cpu_seconds(kubeconfig: str, output: str) -> float:
    gc.collect()
    began = time.process_time()
    with open(output, "w") as file, redirect_stdout(file):
        if main(["inspect", "--output=json", f"--kubeconfig={kubeconfig}"]):
            sys.exit("inspect failed")
    return time.process_time() - began


if __name__ == "__main__":
    warm_up_on, measured, output_file = sys.argv[1:]
    _cpu_seconds(warm_up_on, output_file)
    print(_cpu_seconds(warm_up_on, output_file), _cpu_seconds(measured, output_file))
