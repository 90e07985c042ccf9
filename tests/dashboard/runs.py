"""Plays the worker for background runs, in the test's own process."""

from dashboard.answers.run_kinds import KINDS
from dashboard.runs.worker import work_on_next

PREVIEW_PAGE = "/coverage/preview/"


def work_off():
    while work_on_next(KINDS):
        pass


def previewed(client, **sent):
    """The page of a preview, once its run has ended."""
    started = client.post(PREVIEW_PAGE, sent)
    assert started.status_code == 302
    work_off()
    return client.get(started.url)
