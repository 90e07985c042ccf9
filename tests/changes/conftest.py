from datetime import UTC, datetime

import pytest

from tests.dashboard.conftest import admin, serve, tenant  # noqa: F401
from tests.history.conftest import both  # noqa: F401
from tests.history.stage import Stage

ALSO_SERVED = ("workloads", "jobs", "pods", "nodes", "cohorts")


class BareStage(Stage):
    """Serves few kinds that have no objects, which halves the cost of a poll."""

    def build(self):
        builder = super().build()
        builder.items = {name: items for name, items in builder.items.items() if items or name.startswith(ALSO_SERVED)}
        return builder


@pytest.fixture
def stage(serve, monkeypatch, settings):  # noqa: F811
    settings.SESSION_COOKIE_AGE = 10**8
    return BareStage(serve, monkeypatch, datetime(2026, 3, 2, 12, tzinfo=UTC))
