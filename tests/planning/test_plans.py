"""The Plan page, from its form to a result that others open later."""

from django.db import connection
from django.test.utils import CaptureQueriesContext

from dashboard.api import runs
from dashboard.models import Cluster, KeptAnswer, Run
from dashboard.runs.asking import clear_out
from integrations.cluster.yamltext import dump
from tests.clusters import GPU
from tests.dashboard.browsing import address_of
from tests.dashboard.reading import body, csv_rows, text
from tests.dashboard.routes import HTMX, by_token, signed_in
from tests.dashboard.runs import work_off
from tests.history.money import set_price
from tests.yunikorn.clusters import leaf, yunikorn

ADD = f"add:a100:{GPU}"
SOURCE = f"from:a100:{GPU}"
DATES = {"from": "2026-03-02T12:00:00Z", "to": "2026-03-02T14:00:00Z"}


def replayed(browser, page, **typed):
    address = address_of(browser.press("Replay", page, **DATES, **typed))
    work_off()
    return browser.get(address)


def test_a_plan_says_who_gains_and_what_it_takes_and_outlasts_its_run(teams, ada):
    teams.play(2)
    set_price("a100", GPU, 2)
    started = ada.press("Replay", "/plan/?queue=vision", **DATES, **{ADD: 16})
    address = address_of(started)
    assert "has not begun" in text(started)
    work_off()
    assert ada.get(address, headers=HTMX)["HX-Refresh"] == "true"
    teams.at(100 * 86400)
    clear_out()
    reviewer = signed_in("rae", "reviewer")

    with CaptureQueriesContext(connection) as queries:
        page = text(reviewer.get(address))

    assert not Run.objects.exists()
    assert {query["sql"].split()[0] for query in queries} == {"SELECT"}
    assert "vision waits less, and nobody loses: the 95th-percentile wait of all jobs falls from 20 min to 0 s." in page
    assert "would take 2 more nodes like today's" in page
    assert "the quota would have cost 64.00 EUR more" in page
    assert "95th-percentile wait 20 min 20 min" in page  # really, and replayed
    assert "People submit differently" in page
    assert "+ nominalQuota: '24'" in page
    rows = csv_rows(reviewer.get(f"/export/plans/{KeptAnswer.objects.get().pk}.csv"))
    figures = [(row["case"], row["wait_p50_seconds"], row["cost"]) for row in rows if row["name"] == "vision"]
    assert figures == [("actual", "600", "16.0"), ("before", "600", "16.0"), ("after", "0", "16.0")] * 2
    assert "Add 16 GPUs of a100 to vision" in text(reviewer.get("/plan/"))


def test_those_who_lose_are_named_first_and_only_an_admin_is_told_their_jobs(teams, ada):
    teams.play(2)
    draft = ada.press("Show", "/plan/?queue=vision", next_queue="speech", **{ADD: 12, SOURCE: "speech"})
    assert "vision goes from 8 to 20 and speech from 16 to 4" in text(draft)

    result = replayed(ada, draft, **{f"borrowingLimit:a100:{GPU}": 0})

    page = text(result)
    assert "vision waits less, but speech waits longer" in page
    assert page.index("speech Loses") < page.index("vision Gains")
    assert "2 jobs of speech could never start: secret-talk-0 and secret-talk-1." in page
    for_reviewer = text(signed_in("rae", "reviewer").get(address_of(result)))
    assert "2 jobs of speech could never start." in for_reviewer
    assert "secret" not in for_reviewer
    assert "had less quota than the plan takes" not in page

    teams.at(7300).set_quota(teams.speech, 32)
    teams.at(7400).poll()
    moved_too_much = replayed(ada, "/plan/?queue=vision", **{ADD: 24, SOURCE: "speech"})
    assert "speech had less quota than the plan takes" in text(moved_too_much)


def test_pasted_manifests_are_shown_again_only_to_admins_and_their_author(teams, ada):
    teams.play(2)
    queue = {"apiVersion": "kueue.x-k8s.io/v1beta2", "kind": "ClusterQueue", "metadata": {"name": "vision"}}
    queue["spec"] = {"namespaceSelector": {"matchLabels": {"owner": "hush-person"}}}

    result = replayed(ada, "/plan/paste/", manifests=dump(queue))

    again = f"/plan/paste/?plan={KeptAnswer.objects.get().pk}"
    reviewer = signed_in("rae", "reviewer")
    assert "Nobody gains, and vision waits longer" in text(result)
    assert all("hush-person" in body(page) for page in (result, ada.get(again)))
    assert not any("hush" in body(reviewer.get(address)) for address in (address_of(result), again, "/plan/"))
    refused = ada.press("Replay", "/plan/paste/", manifests=dump(queue | {"spec": {"queueingStrategy": "Fair"}}))
    assert (refused.status_code, "Kueue would refuse this. Line 6" in text(refused)) == (400, True)


def test_bad_input_is_explained_and_kept_and_starts_nothing(teams, ada):
    teams.at(7200).poll()
    cases = [
        ({ADD: "1.5"}, "Enter a whole number."),
        ({ADD: "-9"}, "vision has 8 GPUs on a100, so it cannot give up 9 GPUs."),
        ({ADD: "0", SOURCE: "speech"}, "Say how many to move."),
        ({f"lendingLimit:a100:{GPU}": "lots"}, "Enter a number, or “no limit”."),
        ({f"lendingLimit:a100:{GPU}": "9"}, "Kueue would refuse this."),
        ({ADD: "8", "from": "2031-01-01"}, "The period is in the future"),
        ({ADD: "8", "steps": "[{"}, "cannot be read"),
        ({ADD: "0"}, "leaves the set-up as it is today"),
    ]
    for typed, problem in cases:
        page = ada.press("Replay", "/plan/?queue=vision", **typed)
        assert (page.status_code, problem in text(page)) == (400, True), typed
        assert f'value="{next(iter(typed.values()))}"' in body(page)
    assert not Run.objects.exists()
    assert "No job waited or ran in that period" in text(replayed(ada, "/plan/?queue=vision", **{ADD: 8}))


def test_a_change_that_no_longer_fits_can_be_removed_from_a_draft(teams, ada):
    teams.at(7200).poll()
    draft = '/plan/?steps=[{"do":"weight","queue":"gone","weight":"2"},{"do":"fair-sharing","on":true}]'
    assert "There is no ClusterQueue gone." in text(ada.get(draft))

    mended = text(ada.press("Remove", draft, remove="0"))

    assert "Turn fair sharing on" in mended
    assert "gone" not in mended


def test_too_little_history_says_what_to_do(teams, admin):
    for address in ("/plan/", "/plan/paste/", "/plan/advice/"):
        assert "Leave it running" in text(admin.get(address))
        assert admin.post(address, {"replay": ""}).status_code == 400


def test_yunikorn_is_not_modelled(serve, admin):
    serve(yunikorn(leaf("web", 4)).cluster)

    assert all("YuniKorn is not modelled" in text(admin.get(page)) for page in ("/plan/", "/plan/advice/"))
    assert "What to buy" not in text(admin.get("/capacity/"))
    assert "not modelled" in admin.post("/api/v1/plans", {}, "application/json").json()["detail"]


def test_the_api_has_the_same_plan(teams, monkeypatch):
    teams.play(2)
    monkeypatch.setattr(runs, "PATIENCE_SECONDS", 0)
    client = by_token(role="reviewer")
    change = {"do": "limit", "queue": "vision", "flavor": "a100", "resource": GPU, "field": "borrowingLimit"}

    def ask(**more):
        return client.post("/api/v1/plans", {"changes": [change | more], **DATES}, "application/json")

    started = ask(amount="8")
    work_off()
    plan = client.get(started["Location"]).json()

    assert started.status_code == 202
    assert plan["changes"] == ["Let vision borrow up to 8 GPUs of a100. Its limit was 0."]
    assert [row["wait_p95_seconds"] for row in plan["figures"] if row["by"] == "total"] == [1200, 1200, 600]
    assert plan["page"] == f"/plan/{KeptAnswer.objects.get(cluster=Cluster.objects.get()).pk}/"
    assert "Change 1 is wrong" in ask(amount="many").json()["detail"]
    assert "Kueue would refuse vision" in ask(amount=-1).json()["detail"]
