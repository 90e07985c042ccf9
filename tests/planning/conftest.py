from datetime import UTC, datetime

import pytest

from tests.clusters import GPU, cluster
from tests.dashboard.conftest import ada, admin, serve  # noqa: F401
from tests.history.stage import Stage

HOUR = 3600


class TwoTeams(Stage):
    """vision may not borrow the 16 GPUs of speech, which uses half of them."""

    def build(self):
        builder = cluster("a100")
        builder.now = self.start
        builder.node("hushnode", {GPU: 8}, {"model": "a100"})
        builder.team("vision", {"a100": {GPU: (8, 0)}}, cohort="research")
        self.speech = builder.team("speech", {"a100": {GPU: 16}}, cohort="research")
        return builder

    def play(self, hours):
        """Each hour speech runs a job of 8 GPUs for 20 min, and vision three, which wait 0, 10 and 20 min."""
        for hour in range(hours):
            start = hour * HOUR + 60
            talk = self.at(start).run("speech", f"secret-talk-{hour}", 8)
            jobs = [self.submit("vision", f"secret-job-{hour}-{index}", 8) for index in range(3)]
            self.api.publish()
            for index, job in enumerate(jobs):
                self.admit(job)
                self.at(start + 600 * (index + 1)).finish(job)
                self.delete(job)
                if index == 1:
                    self.finish(talk)
                    self.delete(talk)
        self.at(hours * HOUR).poll()
        return self


@pytest.fixture
def teams(serve, monkeypatch, settings):  # noqa: F811
    settings.SESSION_COOKIE_AGE = 10**8
    return TwoTeams(serve, monkeypatch, datetime(2026, 3, 2, 12, tzinfo=UTC))
