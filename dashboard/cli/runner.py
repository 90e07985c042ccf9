"""The child of `serve` that does the background runs, one at a time."""

import sys
import time

from django.db import close_old_connections

from dashboard.cli.pollers import become_child_of
from dashboard.config.failures import attempt

LOOK_SECONDS = 0.25


def main(parent: int) -> None:
    become_child_of(parent)
    from dashboard.answers.run_kinds import KINDS
    from dashboard.runs.worker import work_on_next

    def work_off() -> None:
        while work_on_next(KINDS):
            pass

    while True:
        attempt(work_off)
        close_old_connections()
        time.sleep(LOOK_SECONDS)


if __name__ == "__main__":
    main(int(sys.argv[1]))
