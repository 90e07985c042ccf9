"""The child of `serve` that reads each cluster's Prometheus. Catching up takes CPU time that no poller may lose."""

import sys
import threading
from functools import partial

from django.conf import settings

from dashboard.cli.pollers import become_child_of, repeat
from dashboard.config.prometheus import measures_use

LOOK_SECONDS = 2  # for whether a cluster is due


def main(parent: int) -> None:
    become_child_of(parent)
    from dashboard.sync.collector import collect

    for name, options in settings.CLUSTERS.items():
        if measures_use(options):  # each has a thread, so that one that stalls holds up no other
            threading.Thread(target=repeat, args=(partial(collect, name), LOOK_SECONDS)).start()
    threading.Event().wait()


if __name__ == "__main__":
    main(int(sys.argv[1]))
