"""Reads and analyses a cluster as the settings say."""

from collections.abc import Mapping
from typing import Any

from django.conf import settings

from integrations.cluster.reader import WATCH_SECONDS
from integrations.cluster.snapshot import Snapshot
from integrations.cluster.transport import Transport
from integrations.kueue.activity import activity_of
from integrations.kueue.analysis import analyse
from integrations.kueue.releases import release_named
from integrations.observe import Survey, observe
from integrations.people import with_people

POSITIONS_SECONDS = 10


def survey(transport: Transport, previous: Snapshot, doubts: set[str], values: Mapping[str, Any]) -> Survey:
    """`values` are the cluster's options."""
    state = observe(
        transport,
        previous,
        release=release_named(values["kueue_version"]),
        watch_seconds=min(WATCH_SECONDS, settings.POLL_SECONDS),
        positions_seconds=POSITIONS_SECONDS,
        role_bindings=settings.CONVENTIONS.role_bindings,
    )
    report = with_people(analyse(state, doubts), state, settings.CONVENTIONS)
    return Survey(state.snapshot, report, state, [activity_of(state, report)])
