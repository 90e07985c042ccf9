"""How a job in history stands, and how it ended. docs/jobs.md defines each."""

from typing import Literal

STATES = ("waiting", "running", "finished", "deleted")
Result = Literal["succeeded", "failed", "preempted", "abandoned", "deleted", "finished", "unknown"]
