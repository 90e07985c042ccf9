"""An acknowledged finding or hold is quiet everywhere, until its date or until it gets worse."""

from dashboard import models
from dashboard.notify.delivery import notify
from dashboard.records.periods import DAY, HOUR
from integrations.kueue import api
from integrations.kueue.jobs.frameworks import JOB
from tests.clusters import GPU, cluster
from tests.dashboard.browsing import faults_in
from tests.dashboard.reading import body, text
from tests.dashboard.routes import by_token, signed_in
from tests.dashboard.test_monitoring import TOKEN, samples
from tests.memory.acknowledging import acknowledge
from tests.notify.steps import add_channel, poll_and_notify

NOTE = "Rack <b>7</b> is being moved"


def stop_vision(stage):
    stage.vision["spec"]["stopPolicy"] = "Hold"
    stage.submit("vision", "parked", 2)
    stage.at(60).poll()
    return models.Concern.objects.get(is_hold=True)


def concerns(client, query=""):
    return client.get(f"/api/v1/concerns?{query}").json()["results"]


def test_a_stopped_queue_leaves_overview_notices_and_alerts_until_its_date(stage, admin, hook, settings):
    settings.METRICS_TOKEN = TOKEN
    hold = stop_vision(stage)
    add_channel(admin, hook.url, events=["slow", "finding"])
    needs_admin = ("", "admin", "cluster-queue-stopped", "default", "vision")
    assert samples()["unacknowledged_waiting_jobs", *needs_admin] == 1
    assert "Need a person 1 " in text(admin.get("/"))

    acknowledge(admin, hold, NOTE)
    poll_and_notify(stage, 2 * HOUR)

    overview = admin.get("/")
    said = f"Acknowledged by ada until 9 Mar 2026: {NOTE}"
    assert "Need a person 0 and 1 acknowledged" in text(overview)
    assert said in text(overview)
    assert NOTE not in body(overview)
    assert said in text(admin.get("/queues/vision/"))
    assert "parked" not in "".join(hook.messages)
    gauges = samples()
    assert gauges["waiting_jobs", *needs_admin] == 1
    assert not [name for name, *_ in gauges if name.startswith(("unacknowledged_waiting", "unacknowledged_oldest"))]
    [row] = concerns(admin, "acknowledged=true")
    assert row["acknowledged"] == {"until": "2026-03-09T00:00:00Z", "by": "ada", "note": NOTE}
    assert NOTE in models.AuditEntry.objects.get(action="acknowledged", actor="ada").detail

    poll_and_notify(stage, 7 * DAY)
    notify()

    assert "Back since 9 Mar. Its acknowledgement ran out." in text(admin.get("/"))
    assert "".join(hook.messages).count("Back. Its acknowledgement ran out.") == 1
    assert "vision/parked has waited" in hook.messages[-1]
    assert samples()["unacknowledged_waiting_jobs", *needs_admin] == 1


def test_it_comes_back_once_when_markedly_more_is_held_up_and_says_so(stage, admin):
    hold = stop_vision(stage)
    acknowledge(admin, hold)
    stage.submit("vision", "second", 7)
    stage.at(120).poll()
    assert len(concerns(admin, "acknowledged=true")) == 1

    last = stage.submit("vision", "third", 1)
    stage.at(180).poll()
    stage.delete(last)
    stage.at(240).poll()

    why = "It got worse: the accelerators that it holds up rose from 2 to 10."
    assert why in text(admin.get("/"))
    assert [row["back"] for row in concerns(admin) if row["type"] == "hold"] == [why]
    acknowledge(admin, hold)
    assert why not in text(admin.get("/"))


def test_it_outlasts_a_blink_and_an_empty_queue_but_what_comes_back_later_is_new(stage, admin):
    acknowledge(admin, stop_vision(stage))
    stage.c.items[api.WORKLOADS.name].clear()
    stage.c.items[JOB.resource.name].clear()

    def resume_between(start, end):
        stage.vision["spec"]["stopPolicy"] = "None"
        stage.at(start).poll()
        stage.vision["spec"]["stopPolicy"] = "Hold"
        stage.at(end).poll()
        [hold] = [row for row in concerns(admin) if row["type"] == "hold"]
        return hold["firstSeen"], bool(hold["acknowledged"])

    assert resume_between(120, 180) == (stage.iso(60), True)
    assert resume_between(240, HOUR) == (stage.iso(HOUR), False)


def test_a_finding_stays_quiet_for_a_like_job_and_is_back_for_another(serve, admin, settings):
    settings.METRICS_TOKEN = TOKEN
    builder = cluster("a100", managedJobsNamespaceSelector={"matchLabels": {"batch": "yes"}})
    builder.team("vision", {"a100": {GPU: 8}})
    builder.held("vision", "nightly-1", {GPU: 1})
    served = serve(builder)
    [finding] = [row for row in concerns(admin) if row["code"] == "objects-stranded"]
    acknowledge(admin, models.Concern.objects.get(key=finding["key"]))
    builder.held("vision", "nightly-2", {GPU: 1})
    served.poll()

    gauges = samples()
    critical = ("default", "critical", "objects-stranded")
    assert gauges["findings", *sorted(critical)] == 1
    assert ("unacknowledged_findings", *sorted(critical)) not in gauges
    assert (gauges["stranded_objects", "default"], gauges["unacknowledged_stranded_objects", "default"]) == (2, 0)
    assert "<code>objects-stranded</code>" not in body(admin.get("/"))
    assert "Acknowledged by ada" in text(admin.get("/health/"))
    [row] = by_token(namespaces=["vision"]).get("/api/v1/findings?code=objects-stranded").json()["results"]
    assert (row["firstSeen"], row["acknowledged"]["by"], row["acknowledged"]["note"]) == (
        finding["firstSeen"],
        None,
        None,
    )

    builder.held("vision", "payroll", {GPU: 1})
    served.poll()

    assert "It got worse: it spread to Job payroll." in text(admin.get("/"))
    assert "<code>objects-stranded</code>" in body(admin.get("/"))


def test_only_an_admin_in_person_acknowledges_and_nobody_else_sees_the_note(stage, admin):
    hold = stop_vision(stage)
    form = f"/acknowledge/{hold.key}/"
    tenant = signed_in("vera", namespaces=["vision"])
    reviewer = signed_in("rui", "reviewer")
    for client in tenant, reviewer, by_token(role="admin"):
        assert client.post(form, {"note": "No", "until": "2026-03-09"}).status_code == 404
    for until in "2026-03-02", "2027-06-01", "soon":
        assert set(faults_in(admin.post(form, {"note": " ", "until": until}))) == {"note", "until"}
    assert not models.Acknowledgement.objects.exists()

    acknowledge(admin, hold, "hush")

    for client in tenant, reviewer:
        assert "has acknowledged it until 9 Mar 2026" in text(client.get("/queues/vision/"))
        shown = "".join(text(client.get(path)) for path in ("/", "/queues/vision/", "/api/v1/concerns"))
        assert not {"hush", "ada"} & set(shown.replace('"', " ").split())
    assert concerns(signed_in("sam", namespaces=["speech"])) == []
    assert "Withdrew" in text(admin.post(f"{form}withdraw/", follow=True))
    assert concerns(admin, "acknowledged=true") == []
