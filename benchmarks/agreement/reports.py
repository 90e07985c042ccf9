"""Queuesight's report itself, for the figures that pages show and that no command prints as JSON."""

from pathlib import Path

from integrations.cluster.recording import RecordedTransport, load_recording
from integrations.observe import read_cluster
from integrations.report import Report
from integrations.schedulers import Schedulers


def report_of(recording: Path, *, just_changed: bool = False) -> Report:
    """With `just_changed` it is the report of the first poll after a change, when Kueue may not have caught up."""
    return schedulers_of(recording).analyse(set() if just_changed else None)


def schedulers_of(recording: Path) -> Schedulers:
    transport = RecordedTransport(load_recording(recording), str(recording))
    return Schedulers(read_cluster(transport), transport.now())
