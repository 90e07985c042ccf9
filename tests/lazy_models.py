"""Makes migrations several times as fast in tests. The database gets the same, but for the order of its columns.

After each operation Django makes a class anew for every model that is related to the changed one, which here is nearly
every model. These states make a class only when it is asked for. The tests of `serve`, Compose, backups and the pooler
migrate without them. As a program, this migrates the database that the environment names.
"""

import sys

from django.db.migrations.state import ProjectState, StateApps
from django.utils.functional import cached_property

from dashboard.cli import main


class LazyApps(StateApps):
    def __init__(self, real_apps, models):
        self._unmade = {}
        super().__init__(real_apps, {})
        self._unmade = dict(models)

    def get_model(self, app_label, model_name=None, require_ready=True):
        key = tuple(app_label.split(".")) if model_name is None else (app_label, model_name)
        self._make([(key[0], key[1].lower())])
        return super().get_model(*key, require_ready=require_ready)

    def get_models(self, *args, **kwargs):
        self._make(list(self._unmade))
        return StateApps.get_models.__wrapped__(self, *args, **kwargs)

    get_models.cache_clear = lambda: None  # the registry calls this, since its own method has a cache

    def _make(self, keys):
        """Makes these models, and those that they refer to."""
        while states := [self._unmade.pop(key) for key in keys if key in self._unmade]:
            self.render_multiple(states)
            keys = list(self._pending_operations)


def make_lazily():
    def clone(state):
        vars(state).pop("apps", None)  # an operation is about to change the state, and would remake them
        return ProjectState({key: model.clone() for key, model in state.models.items()}, state.real_apps)

    ProjectState.clone = clone
    ProjectState.apps = cached_property(lambda state: LazyApps(state.real_apps, state.models))
    ProjectState.apps.__set_name__(ProjectState, "apps")


if __name__ == "__main__":
    make_lazily()
    sys.exit(main(["migrate"]))
