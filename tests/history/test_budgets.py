"""Monthly budgets: what is spent, where the month is heading, who is shown and told."""

import pytest

from dashboard import models
from dashboard.history.budgets import spendings
from dashboard.notify.events import gather
from dashboard.records.periods import DAY, HOUR
from dashboard.records.scope import EVERYTHING
from tests.clusters import GPU
from tests.dashboard.reading import text
from tests.dashboard.routes import by_token, signed_in
from tests.history.money import default_cluster, label_teams, set_budget, set_price, two_days

pytestmark = pytest.mark.slow


def run_on(stage, days):
    """Until so many days after noon on 2 March."""
    stage.at(days * DAY + 900).poll()


def standing():
    return [(each.state, each.spent, each.heading) for each in spendings(EVERYTHING, default_cluster())]


def test_a_month_heads_where_its_known_hours_lead_at_the_prices_to_come(stage, admin):
    two_days(stage)
    set_budget("ears", 700, resource=GPU)
    set_budget("ears", 2000)
    assert standing() == [("unknown", None, None), ("within", 48, None)]

    set_price("a100", GPU, 2)
    run_on(stage, 3)
    # 72 hours are known, and 636 are left. The 36 before history began count for nothing.
    assert standing() == [("within", 144, 1416), ("heading-over", 72, 708)]

    set_price("a100", GPU, 30, since="2026-03-31")
    assert standing()[0] == ("heading-over", 144, 1416 + 24 * 28)
    shown = text(admin.get("/budgets/"))
    assert "ears 700 GPU-hours a month Heading over Spent 72.0 GPU-hours (10%). Heading for 708 GPU-hours." in shown
    assert "1 d 12 h of this month was not observed" in shown
    assert "The team ears is heading over its March budget of 2,000 EUR" in text(admin.get("/capacity/"))

    stage.at(29 * DAY + 12 * HOUR + 60).poll()  # April has begun
    assert standing() == [("unknown", None, None)] * 2


def test_a_budget_says_what_it_could_not_count(stage, admin):
    two_days(stage, rolled_up=False)
    set_budget("ears", 50)
    set_price("a100", GPU, 2, since="2026-03-03")
    set_price("a100", GPU, 5, "USD", since="2026-03-04")

    assert (
        "Within, as far as counted Spent at least 48.00 EUR (96%). It is too early to say where it is heading. "
        "Some of what it reserved has no price. Its costs in USD are not counted."
    ) in text(admin.get("/budgets/"))


def test_a_tenant_sees_a_budget_only_with_all_of_its_teams_namespaces(stage, tenant):
    two_days(stage, rolled_up=False)
    set_budget("ears", 10, resource=GPU)
    set_budget("eyes", 10, resource=GPU)

    def teams_shown(client):
        shown = text(client.get("/budgets/")) + text(client.get("/capacity/?from=2026-03-01&to=2026-03-02"))
        return [team for team in ("ears", "eyes") if team in shown.split()]

    assert teams_shown(tenant("speech")) == ["ears"]
    assert teams_shown(by_token(role="reviewer")) == ["ears", "eyes"]
    label_teams(stage.c, speech="eyes", vision="ears")
    stage.poll()
    assert teams_shown(tenant("speech")) == []
    assert teams_shown(tenant("speech", "vision")) == ["ears", "eyes"]


def test_a_channel_hears_once_that_a_team_is_heading_over_and_once_that_it_is_over(stage):
    two_days(stage, rolled_up=False)
    run_on(stage, 3)
    for name, namespaces in (("all", []), ("speech", ["speech"]), ("vision", ["vision"])):
        models.Channel.objects.create(name=name, namespaces=namespaces, events=["budget"])
    set_budget("ears", 1000)
    set_price("a100", GPU, 2)

    def told():
        gather(default_cluster(), ["budget"])
        return list(models.Notice.objects.filter(cleared_at=None).order_by("pk").values_list("channel__name", "text"))

    heading = (
        "The team ears is heading over its March budget of 1,000 EUR: "
        "it has spent 144.00 EUR, and at this rate will spend 1,416 EUR."
    )
    assert told() == [("all", heading), ("speech", heading)]
    models.Price.objects.update(millionths=1)
    assert told() == [("all", heading), ("speech", heading)]
    models.Price.objects.update(millionths=20_000_000)
    over = "The team ears is over its March budget of 1,000 EUR: it has spent 1,440 EUR."
    assert told()[2:] == [("all", over), ("speech", over)]


def test_only_an_admin_in_person_sets_a_budget(stage, admin):
    label_teams(stage.c, vision="eyes")
    stage.poll()
    typed = {"team": "eyes", "resource": "", "amount": "1500,5", "currency": "chf"}

    others = (signed_in("kim", "reviewer"), signed_in("lin", namespaces=["vision"]), by_token(role="admin"))
    assert {client.post("/budgets/", typed).status_code for client in others} <= {404, 405}
    faults = ({"currency": ""}, {"amount": "0"}, {"amount": "1.500"}, {"team": "nobody"})
    assert {admin.post("/budgets/", typed | fault).status_code for fault in faults} == {400}
    assert not models.Budget.objects.exists()

    for changes in ({}, {"amount": "1600"}, {"resource": GPU}):
        admin.post("/budgets/", typed | changes)
    assert set(models.Budget.objects.values_list("resource", "currency", "millionths")) == {
        ("", "CHF", 1_600_000_000),
        (GPU, "", 1_500_500_000),
    }
    assert "1,600.00 CHF a month for eyes (was 1,500.50 CHF)" in text(admin.get("/admin/audit/"))
