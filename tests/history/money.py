"""Puts prices and budgets straight into the database, and moves a cluster through two days that they apply to."""

from datetime import UTC, datetime

from dashboard import models
from dashboard.history.upkeep import roll_up_all
from dashboard.records.periods import DAY, HOUR
from dashboard.records.prices import MILLION
from integrations.activity import epoch
from tests.clusters import GPU
from tests.usage.stored import store_use

TWO_DAYS = {"from": "2026-03-02T12:00:00Z", "to": "2026-03-04T12:00:00Z"}


def default_cluster():
    return models.Cluster.objects.get(name="default")


def set_price(flavor, resource, amount, currency="EUR", since="2026-01-01"):
    start = epoch(datetime.fromisoformat(since).replace(tzinfo=UTC))
    amounts = {"millionths": round(amount * MILLION), "currency": currency}
    return default_cluster().price_set.create(flavor=flavor, resource=resource, start=start, **amounts)


def set_budget(team, amount, currency="EUR", resource=""):
    currency = "" if resource else currency
    return default_cluster().budget_set.create(
        team=team, resource=resource, currency=currency, millionths=amount * MILLION
    )


def label_teams(builder, **teams):
    for namespace in builder.items["namespaces"]:
        if team := teams.get(namespace["metadata"]["name"]):
            namespace["metadata"].setdefault("labels", {})["queuesight/team"] = team


def submitted_by(job, name):
    job.owner["metadata"]["annotations"] = {"queuesight/submitter": name}
    return job


def two_days(stage, *, rolled_up=True, person="Ada"):
    """From noon on 2 March, vision (team eyes) and speech (team ears) reserve GPUs.

    train has 4 for all 48 hours, is a quarter busy, and names `person`. tune has 2 until it is preempted after 6 hours.
    asr, of speech, has 1 throughout. Only train was measured.
    """
    label_teams(stage.c, vision="eyes", speech="ears")
    submitted_by(stage.run("vision", "train", 4), person)
    tune = stage.run("vision", "tune", 2)
    asr = submitted_by(stage.run("speech", "asr", 1), "bo")
    stage.poll()
    stage.at(6 * HOUR).preempt(tune, asr)
    stage.poll()
    stage.at(2 * DAY + 900).poll()
    start = epoch(stage.start)
    train = models.PastJob.objects.get(name="train")
    store_use(default_cluster(), train.key, start, start + 2 * DAY, devices=4, busy=0.25)
    if rolled_up:
        roll_up_all()
    return stage


def usual_prices():
    """A GPU-hour costs 2 EUR for the first 12 of those hours, and then 3."""
    set_price("a100", GPU, 2)
    set_price("a100", GPU, 3, since="2026-03-03")
