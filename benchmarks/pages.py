"""Times the pages of a running `queuesight serve`, alone and with browsers refreshing while it polls."""

import os
import signal
import statistics
import subprocess
import time
import uuid
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple
from urllib.parse import urlsplit

import psycopg
import requests
import urllib3

from benchmarks.cluster import PER_TEAM, team_name
from benchmarks.measure import QUEUESIGHT, ROOT, environment, free_port, resident_mb
from benchmarks.objects import BatchJob
from benchmarks.server import Served

POLL_SECONDS = 5
SAMPLES = 5
SLOWEST = 5  # so many pages are asked for twice more with nothing kept, since one of them decides the target
BROWSERS = 50
REFRESH_SECONDS = 5
REFRESHES = 6  # three times as often as by default
READY_SECONDS = 120
SETTLING_POLLS = 3  # begun before pages are timed. Until the second has ended, Capacity has nothing to show


class Page(NamedTuple):
    role: str
    path: str


class Answer(NamedTuple):
    seconds: float
    status: int
    size: int


@dataclass
class Timings:
    ready_seconds: float
    fresh: dict[Page, list[Answer]]  # each from a web process that had answered nothing before
    pages: dict[Page, list[Answer]]
    refreshes: list[Answer]
    polls_until_shown: int  # begun between a job being submitted and its page being there
    plan_seconds: float  # from the first poll being stored until there is an action plan
    polls_until_plan: int  # begun in that time
    resident_mb: list[float]  # of the web workers and the poller


def listed_pages(containing: str = "") -> list[Page]:
    job = BatchJob(team_name(1), f"train-{PER_TEAM - 4}", 1, 1, "")
    names = {"team": job.team, "job": job.name, "key": job.workload()["metadata"]["uid"]}
    lines = Path(__file__).with_name("paths.txt").read_text().splitlines()
    listed = [Page(*line.format_map(names).split()) for line in lines if line.strip() and not line.startswith("#")]
    return [page for page in listed if containing in page.path]


@contextmanager
def scratch_database(url: str) -> Iterator[str]:
    """A new database on that Postgres server, so that the one that `url` names is left alone."""
    name = f"queuesight_benchmark_{uuid.uuid4().hex[:8]}"
    with psycopg.connect(url, autocommit=True) as server:
        server.execute(f"CREATE DATABASE {name}")
        try:
            yield urlsplit(url)._replace(path=f"/{name}").geturl()
        finally:
            server.execute(f"DROP DATABASE {name} WITH (FORCE)")


class _Dashboard:
    def __init__(self, port: int, credentials: dict[str, dict[str, str]]) -> None:
        self._pool = urllib3.HTTPConnectionPool("127.0.0.1", port, maxsize=BROWSERS, retries=False, timeout=30)
        self._credentials = credentials  # headers, by role

    def get(self, page: Page, *, refresh: bool = False) -> Answer:
        headers = {"Connection": "close", **self._credentials.get(page.role, {})}
        began = time.perf_counter()
        with suppress(urllib3.exceptions.HTTPError):
            reply = self._pool.request("GET", page.path, headers=headers | ({"HX-Request": "true"} if refresh else {}))
            return Answer(time.perf_counter() - began, reply.status, len(reply.data))
        return Answer(time.perf_counter() - began, 0, 0)

    def seconds_until_there(self, page: Page, patience: float) -> float:
        began = time.perf_counter()
        while self.get(page).status != 200:
            if time.perf_counter() - began > patience:
                raise SystemExit(f"{page.path} did not answer within {patience} s.")
            time.sleep(0.2)
        return time.perf_counter() - began

    def browse(self, pages: list[Page], served: Served) -> list[Answer]:
        start = time.monotonic()

        def browser(number: int) -> list[Answer]:
            answers = []
            for turn in range(REFRESHES):
                time.sleep(max(0, start + (turn + number / BROWSERS) * REFRESH_SECONDS - time.monotonic()))
                if number == 0:
                    served.churn()
                answers.append(self.get(pages[number % len(pages)], refresh=True))
            return answers

        with ThreadPoolExecutor(BROWSERS) as pool:
            return [answer for answers in pool.map(browser, range(BROWSERS)) for answer in answers]


class _WebProcesses:
    """Those of one `serve`, which this benchmark has started."""

    def __init__(self, server: subprocess.Popen[bytes]) -> None:
        self._server = server

    def _pids(self) -> set[str]:
        """They are forked from the server, so unlike its other children they have its arguments."""
        table = subprocess.check_output(["ps", "-Aww", "-o", "pid=,ppid=,args="], text=True)
        rows = [line.split() for line in table.splitlines()]
        return {pid for pid, parent, *arguments in rows if int(parent) == self._server.pid and "serve" in arguments}

    def replace(self) -> None:
        """Has gunicorn fork new ones from the server, which answers no request and so has kept nothing."""
        old = self._pids()
        if not old:
            raise SystemExit("The server has no web processes to replace.")
        os.kill(self._server.pid, signal.SIGHUP)
        deadline = time.monotonic() + READY_SECONDS
        while (now := self._pids()) & old or len(now) < len(old):
            if time.monotonic() > deadline:
                raise SystemExit("The web processes were not replaced.")
            time.sleep(0.05)


def _time_with_nothing_kept(dashboard: _Dashboard, web: _WebProcesses, pages: list[Page]) -> dict[Page, list[Answer]]:
    def first_answer(page: Page) -> Answer:
        web.replace()
        return dashboard.get(page)

    answers = {page: [first_answer(page)] for page in pages if not is_export(page)}
    slowest = sorted(answers, key=lambda page: answers[page][0].seconds)[-SLOWEST:]
    for page in slowest * 2:
        answers[page].append(first_answer(page))
    return answers


def _output(env: dict[str, str], *arguments: str) -> str:
    command = [*QUEUESIGHT, *arguments]
    return subprocess.check_output(command, cwd=ROOT, env=env, text=True, stderr=subprocess.DEVNULL).strip()


def _bearer(env: dict[str, str], *flags: str) -> dict[str, str]:
    return {"Authorization": f"Bearer {_output(env, 'token', *flags)}"}


def _signed_in(env: dict[str, str], port: int) -> dict[str, str]:
    """The cookie of an admin who has followed a sign-in link."""
    link = f"http://127.0.0.1:{port}{urlsplit(_output(env, 'link').split()[-1]).path}"
    with requests.Session() as browser:
        browser.trust_env = False
        form = browser.get(link).text
        token = form.partition('name="csrfmiddlewaretoken" value="')[2].partition('"')[0]
        browser.post(link, {"csrfmiddlewaretoken": token}, allow_redirects=False)
        return {"Cookie": "; ".join(f"{cookie.name}={cookie.value}" for cookie in browser.cookies)}


def time_pages(served: Served, data: Path, database_url: str = "", *, fresh: bool, containing: str = "") -> Timings:
    """With `fresh`, each page is first timed with nothing kept from an earlier request."""
    port = free_port()
    env = environment(QUEUESIGHT_DATA_DIR=str(data), **({"DATABASE_URL": database_url} if database_url else {}))
    credentials = {"admin": _bearer(env, "--admin"), "tenant": _bearer(env, "--namespace", team_name(1))}
    begun = served.polls()
    flags = [f"--kubeconfig={served.kubeconfig}", f"--port={port}", f"--poll-seconds={POLL_SECONDS}"]
    with data.with_suffix(".log").open("wb") as log:
        server = subprocess.Popen([*QUEUESIGHT, "serve", *flags], cwd=ROOT, env=env, stdout=log, stderr=log)
    try:
        dashboard = _Dashboard(port, credentials)
        pages = listed_pages(containing)
        ready = dashboard.seconds_until_there(Page("nobody", "/readyz"), READY_SECONDS)
        polls = served.polls()
        plan_seconds = dashboard.seconds_until_there(Page("admin", "/api/v1/triage"), READY_SECONDS)
        until_plan = served.polls() - polls
        credentials["person"] = _signed_in(env, port)
        deadline = time.monotonic() + READY_SECONDS
        while served.polls() < begun + SETTLING_POLLS:
            if time.monotonic() > deadline:
                raise SystemExit(f"Polling stopped. See {log.name}.")
            time.sleep(0.2)
        first = _time_with_nothing_kept(dashboard, _WebProcesses(server), pages) if fresh else {}
        timed = {page: [dashboard.get(page) for _ in range(1 if is_export(page) else SAMPLES)] for page in pages}
        polls = served.polls()
        (namespace, name) = served.churn()
        dashboard.seconds_until_there(Page("admin", f"/jobs/{namespace}/Job/{name}/"), READY_SECONDS)
        shown = served.polls() - polls
        refreshes = dashboard.browse([page for page in pages if is_refreshed(page)], served)
        resident = resident_mb(children=True, pid=server.pid)
        return Timings(ready, first, timed, refreshes, shown, plan_seconds, until_plan, resident)
    finally:
        server.terminate()
        server.wait()


def is_refreshed(page: Page) -> bool:
    """Whether it shows the cluster, and is asked for again and again."""
    is_still = page.role in ("person", "nobody") or page.path.startswith("/manual/")
    return not (is_still or is_export(page) or is_advice(page))


def is_export(page: Page) -> bool:
    return page.path.startswith("/export/")


def is_advice(page: Page) -> bool:
    """A job's fixes, which its page fetches once it is shown, and which `why` has too."""
    return page.path.startswith(("/advice/", "/api/v1/why"))


def median_seconds(answers: list[Answer]) -> float:
    return statistics.median(answer.seconds for answer in answers)
