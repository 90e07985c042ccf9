"""Keeps a child process from outliving its parent."""

import os
import time


def exit_with(parent: int) -> None:
    """Ends this process as soon as its parent has gone. Call it in a thread of its own."""
    while os.getppid() == parent:
        time.sleep(0.2)
    os._exit(0)  # all work is stored in one transaction, so stopping at any point loses nothing
