import json
import re
from copy import deepcopy

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext

from dashboard.demo.builder import resource_groups
from dashboard.links.jobs import job_url
from dashboard.models import Flavor, History, Job, Queue
from integrations.cluster.yamltext import dump
from integrations.kueue.api import CLUSTER_QUEUES
from tests.clusters import GPU, cluster, job_manifest
from tests.dashboard.browsing import form_on
from tests.dashboard.reading import body, csv_rows, text
from tests.dashboard.runs import previewed

HTMX = {"HX-Request": "true"}


def names(response):
    return re.findall(r'<a class="name"[^>]*>([^<]+)</a>', body(response))


def test_overview_ranks_what_needs_a_person_by_the_capacity_held_up(demo, admin):
    response = admin.get("/")
    assert names(response)[0] == "pretrain-70b"
    assert "rlhf-13b" not in names(response)
    assert "88 of 88 GPUs" in text(response)
    assert re.search(r"Backlog by cause jobs Quota in use such as \S+ 12 ", text(response))


@pytest.mark.parametrize(
    ("query", "expected"),
    [
        ("namespace=genomics&sort=queue", ["fold-batch-13", "variant-qc", "align-reads"]),
        ("cause=behind-head&sort=newest", ["align-reads", "variant-qc"]),
        ("queue=spot&action=admin", ["scrape"]),
        ("namespace=language&action=person&sort=size", ["pretrain-70b", "eval-harness"]),
        pytest.param("q=CHAT-API-7d9c5b-3", ["chat-api"], id="by pod"),
        pytest.param("q=jobset-pretrain", ["pretrain-70b"], id="by Workload"),
        pytest.param("q=%25", [], id="no wildcards"),
    ],
)
def test_the_page_and_the_csv_share_their_filters(demo, admin, query, expected):
    assert names(admin.get(f"/waiting/?{query}")) == expected
    assert [row["name"] for row in csv_rows(admin.get(f"/export/waiting.csv?{query}"))] == expected


@pytest.mark.parametrize(
    ("path", "name"),
    [("/waiting/?cause=tired", "cause"), ("/export/waiting.csv?sort=data", "sort"), ("/coverage/?q=%00", "q")],
)
def test_a_wrong_filter_is_named(demo, admin, path, name):
    response = admin.get(path)
    assert (response.status_code, f"“{name}”" in text(response)) == (400, True)


def test_the_waiting_csv_has_the_answer_in_columns(demo, admin):
    [row] = csv_rows(admin.get("/export/waiting.csv?q=ablation-depth"))
    assert (row["cluster"], row["cause"], row["action"], row["position"]) == ("default", "quota-exhausted", "wait", "2")
    assert row["preempted_by"] == "vision/release-candidate"
    assert row["shortfalls"] == "h100 nvidia.com/gpu=8; a100 nvidia.com/gpu=4"


def test_the_job_page_gives_our_answer_beside_kueues(demo, admin):
    shown = text(admin.get("/jobs/language/Job/rlhf-13b/"))
    assert "others borrow 16, and this queue never reclaims. 16 more must come free." in shown
    assert "Queued : done Quota : stuck here Admitted : to come" in shown
    assert "GPUs 16 0 88 16 short" in shown
    assert "Kueue says: couldn't assign flavors" in shown


def test_a_deployments_page_opens_on_its_waiting_replica_and_links_the_others(demo, admin):
    running = Job.objects.filter(name="chat-api", state="running").first().record
    assert "Needs 4 GPUs on l4" in text(admin.get("/jobs/assistant/Deployment/chat-api/"))
    assert "It is admitted on l4." in text(admin.get(job_url(running)))


def test_advice_says_what_would_start_it_and_why_nothing_is_preempted(demo, admin):
    shown = text(admin.get(f"/advice/{Job.objects.get(name='rlhf-13b').key}/", headers=HTMX))
    assert "Let language take back lent quota from any job." in shown
    assert "+ reclaimWithinCohort: Any" in shown
    assert "vision/video-diffusion vision 0 32 GPUs It borrows, but this queue never reclaims." in shown


def test_advice_says_why_a_running_job_has_its_flavor(demo, admin):
    shown = text(admin.get(f"/advice/{Job.objects.get(name='tts-base').key}/"))
    assert "h100 has too little free" in shown
    assert "a100 has room for it within the queue's own quota. In use" in shown


@pytest.mark.slow
def test_every_job_queue_and_flavor_of_the_demo_has_a_page(demo, admin):
    paths = [path for row in Job.objects.all() for path in (job_url(row.record), f"/advice/{row.key}/")]
    paths += [f"/queues/{row.name}/" for row in Queue.objects.filter(is_group=False)]
    paths += [f"/flavors/{row.key}/" for row in Flavor.objects.all()]
    assert len(paths) > 100
    assert {path: status for path in paths if (status := admin.get(path).status_code) != 200} == {}


def test_queues_show_the_tree_the_order_and_policies_in_words(demo, admin):
    assert names(admin.get("/queues/?q=products"))[:3] == ["ads", "assistant", "search"]
    assert "32 of 48 GPUs , 16 lent" in text(admin.get("/queues/"))
    assert names(admin.get("/queues/genomics/")) == ["fold-batch-13", "variant-qc", "align-reads"]
    assert "Flavors are tried in the order h100, a100." in text(admin.get("/queues/vision/"))
    assert "The rack with most room is r1 : 8 GPUs" in text(admin.get("/flavors/gb200/"))


def test_fair_shares_are_shown_when_fair_sharing_is_on(serve, admin):
    builder = cluster("a100", fairSharing={"preemptionStrategies": ["LessThanInitialShare"]})
    builder.team("lender", {"a100": {GPU: 8}}, cohort="all")
    builder.team("borrower", {"a100": {GPU: 2}}, cohort="all", fairSharing={"weight": "2"})
    builder.job("borrower", "run", {GPU: 6}, on="a100")
    serve(builder)
    assert "4 borrowed 200 weight 2" in text(admin.get("/queues/"))


def test_coverage_groups_alike_namespaces_and_opens_the_rules(demo, admin):
    assert "kube-system, kueue-system with" in text(admin.get("/coverage/"))
    assert "language" not in text(admin.get("/coverage/?verdict=stranded"))
    rules = text(admin.get("/coverage/rules/?namespace=sandbox&integration=batch/job", headers=HTMX))
    assert "With a queue label Stranded" in rules
    assert "the controller skips it even with a queue" in rules
    [row] = csv_rows(admin.get("/export/coverage.csv?namespace=data-platform&integration=pod"))
    assert (row["labelled"], row["unlabelled"], row["installed"]) == ("managed", "managed", "true")


def test_check_a_job_forecasts_without_calling_the_cluster(demo, admin):
    demo.api.requests.clear()
    manifest = dump(job_manifest("genomics", {GPU: 64})).replace("\n", "\r\n")
    assert "genomics can never give more than 16" in text(admin.post("/check/", {"manifests": manifest}))
    assert demo.api.requests == []


def test_check_a_job_keeps_the_text_when_it_names_a_fault(demo, admin):
    response = admin.post("/check/", {"manifests": dump(job_manifest("genomics", {"memory": "4GB"}))})
    assert response.status_code == 400
    assert '"4GB", which is not a quantity' in text(response)
    assert "memory: 4GB" in body(response)


def test_preview_starts_from_the_present_configuration_and_warns_of_platform_services(demo, admin):
    [present] = form_on(admin.get("/coverage/preview/"), "Preview").values["manifests"]
    shown = text(previewed(admin, manifests=f"{present}manageJobsWithoutQueueName: true\n"))
    assert "and hold 3 platform services" in shown
    assert "cert-manager/cert-manager-webhook" in shown
    assert "would refuse to start" in text(previewed(admin, version="0.14.8"))


def test_text_from_the_cluster_stays_text(serve, admin):
    markup, formula = "<img src=x onerror=alert(1)>", "=cmd|' /C calc'!A0"
    builder = cluster("a100")
    builder.team("vision", {"a100": {GPU: 8}})
    builder.job("vision", markup, {GPU: 1}, queue=markup, says=f"{formula}\0{markup}")
    builder.job("vision", "+1", {GPU: 1}, queue="@sum", priority=-5)
    serve(builder)
    row = Job.objects.get(name=markup)

    for path in ("/", "/waiting/", job_url(row.record), f"/advice/{row.key}/", "/coverage/?verdict=managed"):
        assert "&lt;img src=x" in body(admin.get(path))
        assert "<img src=x" not in body(admin.get(path))
    first, second = csv_rows(admin.get("/export/waiting.csv?sort=size&q=%2B1")) + csv_rows(
        admin.get("/export/waiting.csv?q=img")
    )
    assert (first["name"], first["local_queue"], first["priority"]) == ("'+1", "'@sum", "-5")
    assert second["scheduler_message"].startswith(f"'{formula}")


PAGES = ("/", "/waiting/", "/queues/", "/queues/team-0/", "/flavors/a100/", "/coverage/", "/health/", "/check/")
PAGES += ("/jobs/team-0/Job/wait-0/", "/export/waiting.csv", "/export/coverage.csv")


def test_no_page_costs_more_queries_for_more_rows_or_writes(serve, admin):
    builder = cluster("a100")

    def queries_with(teams, jobs):
        for team in teams:
            builder.team(f"team-{team}", {"a100": {GPU: 8}}, cohort=f"cohort-{team % 3}")
            builder.node(f"node-{team}", {GPU: 8}, {"model": "a100"})
            builder.job(f"team-{team}", "run", {GPU: 8}, on="a100")
        for team in {0, *teams}:
            for index in jobs:
                builder.job(
                    f"team-{team}", f"wait-{index}", {GPU: 1 + 40 * index}, queue="typo" if index % 4 == 1 else "main"
                )
        served.poll()
        History.objects.all().delete()  # whether a queue has any to draw depends on the clock
        counts = {}
        for path in PAGES:
            with CaptureQueriesContext(connection) as queries:
                assert body(admin.get(path))
            writes = [query["sql"] for query in queries if query["sql"].startswith(("INSERT", "UPDATE", "DELETE"))]
            assert all("auditentry" in sql and "/export/" in path for sql in writes)
            counts[path] = len(queries)
        return counts

    served = serve(builder)
    with_few = queries_with([0], range(8))
    with_many = queries_with(range(1, 12), range(8, 14))
    assert [path for path in PAGES if with_many[path] > with_few[path]] == []


def test_a_model_that_runs_out_of_time_says_so_and_claims_nothing(serve, admin, monkeypatch):
    monkeypatch.setattr("integrations.kueue.whatif.trial.TRIAL_SECONDS", 0)
    monkeypatch.setattr("integrations.kueue.whatif.preview.PLAYOUT_SECONDS", 0)
    builder = cluster("a100")
    builder.team("vision", {"a100": {GPU: 8}})
    builder.job("vision", "running", {GPU: 8}, on="a100")
    builder.job("vision", "mine", {GPU: 4})
    serve(builder)
    larger = deepcopy(builder.find(CLUSTER_QUEUES, "vision"))
    larger["spec"]["resourceGroups"] = resource_groups({"a100": {GPU: 12}})
    larger |= {"apiVersion": "kueue.x-k8s.io/v1beta2", "kind": "ClusterQueue"}

    advice = text(admin.get(f"/advice/{Job.objects.get(name='mine').key}/"))
    preview = text(previewed(admin, manifests=json.dumps(larger)))

    assert "ran out of time" in advice
    assert "No fix was found" not in advice
    assert "vision/running" in advice
    assert "would start or be preempted is not known" in preview
    assert "0 jobs would start" not in preview
