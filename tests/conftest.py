import gc
import os

import pytest
from hypothesis import HealthCheck, settings

from tests.lazy_models import make_lazily

settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, max_examples=60, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


def pytest_configure():
    make_lazily()


def pytest_itemcollected(item):
    if item.get_closest_marker("django_db") or {"django_db_setup", "db", "empty_database"} & set(item.fixturenames):
        item.add_marker("database")


def pytest_collection_modifyitems(items):
    """Spreads the files that start whole servers among the others, so that few run at once and none runs last."""
    files = list(dict.fromkeys(item.path for item in items))
    heavy = [path for path in files if path.parent.name in ("running", "faults")]
    light = [path for path in files if path not in heavy]
    places = {path: index / len(light) for index, path in enumerate(light)}
    places |= {path: 0.45 * index / len(heavy) for index, path in enumerate(heavy)}
    items.sort(key=lambda item: (places[item.path], item.path))


def pytest_collection_finish():
    """Spares the cycle collector the modules and the thousands of test cases, which live to the end."""
    gc.collect()
    gc.freeze()
    gc.set_threshold(20_000)


@pytest.fixture(autouse=True)
def _environment_is_restored():
    """The command line turns its flags into environment variables, and the cycle collector off."""
    before = dict(os.environ)
    yield
    os.environ.clear()
    os.environ.update(before)
    gc.enable()


@pytest.fixture(autouse=True)
def _kept_answers_are_forgotten():
    """Totals and room are cached by a cluster's number and time, which tests repeat."""
    from dashboard.answers import room
    from dashboard.history.budgets import _totals_by_team
    from dashboard.history.figures import _from_intervals
    from dashboard.history.use.totals import _from_series

    room._kept.clear()
    _from_intervals.cache_clear()
    _from_series.cache_clear()
    _totals_by_team.cache_clear()
