"""In the demo and in each recording, the pages agree with each other and with themselves."""

import json
import re
from itertools import groupby, product
from math import inf

import pytest

from dashboard import models
from dashboard.answers.whatif import insight_of
from dashboard.records.scope import EVERYTHING, Scope
from dashboard.wording.names import Name, collecting
from integrations.units import by_importance
from tests.consistency.conftest import reader
from tests.consistency.pages import NUMBER, card, number, rows, seconds, with_class, words
from tests.consistency.sentences import all_that_is_said

pytestmark = [pytest.mark.slow, pytest.mark.django_db]


def listed(page):
    """How many jobs a list says that it has."""
    return number(words(next(page.iter("h2"))))


def stat(overview, title):
    return next(
        number(words(each.find("strong"))) for each in with_class(overview, "stat") if words(each).startswith(title)
    )


def test_a_count_is_the_same_on_every_page(site):
    overview = site.page("/")
    waiting = stat(overview, "Waiting")

    assert listed(site.page("/waiting/")) == waiting
    assert listed(site.page("/jobs/?state=waiting")) == waiting
    assert listed(site.page("/jobs/?state=running")) == stat(overview, "Running")
    assert listed(site.page("/waiting/?action=person")) == stat(overview, "Need a person")
    causes = [row for row in card(overview, "Backlog by cause").iter("li") if row.find("span/a") is not None]
    counts = [number(words(with_class(row, "figure")[0])) for row in causes]
    if "rarer cause" not in words(overview):
        assert sum(counts) == waiting
    for row, count in list(zip(causes, counts, strict=True))[: None if site.is_demo else 1]:
        assert listed(site.page(row.find("span/a").get("href"))) == count


def test_a_queue_has_the_jobs_that_the_list_of_queues_counts(site):
    queues = [
        row for row in rows(site.page("/queues/?sort=waiting").find(".//section")) if number(words(row["Waiting"]))
    ]

    assert queues or not site.is_demo
    for row in queues[: None if site.is_demo else 1]:
        name = words(row["Name"].find("a"))
        assert listed(site.page(f"/waiting/?queue={name}&sort=queue")) == number(words(row["Waiting"]))
        assert listed(site.page(f"/jobs/?queue={name}&state=running")) == number(words(row["Running"]))


def test_a_tenant_and_a_reviewer_are_given_the_admins_counts(site):
    waiting = models.Job.objects.filter(state="waiting").order_by("-repeats", "key")
    namespace = waiting.values_list("namespace", flat=True).first() or "default"
    own = listed(site.page(f"/waiting/?namespace={namespace}"))
    others = stat(site.page("/"), "Waiting") - own

    home = reader(namespaces=[namespace])("/")
    assert number(words(with_class(home, "answer")[0])) == own
    assert len(rows(card(home, "Waiting"))) == min(own, 15)
    reviewers = reader(role="reviewer", namespaces=[namespace])("/waiting/")
    assert listed(reviewers) == own
    assert number(words(reviewers).partition("also counts")[2]) == others


def test_a_node_has_the_same_room_on_every_page(site):
    free = {}
    for flavor in models.Flavor.objects.values_list("key", flat=True)[: None if site.is_demo else 2]:
        for row in rows(card(site.page(f"/flavors/{flavor}/"), "By node")):
            node = words(row.pop("Name"))
            for resource, cell in row.items():
                assert free.setdefault((node, resource), words(cell)) == words(cell), node
    assert free or not site.is_demo


def initial(row):
    """The first letter of a job's name. Beyond it, databases differ over where a hyphen goes."""
    return words(row["Job"].find("a"))[0]


def size(text):
    """Devices and then CPUs, from the one amount that a row shows. More than one kind of device is not shown."""
    match = re.search(rf"({NUMBER}) (CPUs?|(?:AMD )?GPUs?|TPUs?|accelerators?|\S+/\S+)", text)
    if match is None:
        return 0, 0
    return (0, number(match[1])) if match[2].startswith("CPU") else (number(match[1]), 0)


def place(row):
    queue, _, position = words(row["Queue"]).partition(" position ")
    return "" if queue == "none" else queue, number(position) or inf


def fullness(row):
    """Of the fullest bar that a queue's row shows."""
    bars = (
        re.match(rf"({NUMBER}) of (?:at most )?({NUMBER})", words(bar)) for bar in with_class(row["Quota"], "figure")
    )
    shares = [(number(bar[1]), number(bar[2])) for bar in bars if bar]
    return max((used / quota if quota else inf for used, quota in shares if used), default=0)


def duration(column):
    return lambda row: -1 if seconds(words(row[column])) is None else seconds(words(row[column]))


# Each address, what its rows go by, and whether the largest comes first.
SORTS = {
    "/waiting/": (duration("Waited"), True),
    "/waiting/?sort=newest": (lambda row: seconds(row["Waited"].text), False),
    "/waiting/?sort=size": (lambda row: size(words(row["Job"].find("span"))), True),
    "/waiting/?sort=queue": (place, False),
    "/waiting/?sort=name": (initial, False),
    "/jobs/": (duration("Created"), False),
    "/jobs/?sort=oldest": (duration("Created"), True),
    "/jobs/?sort=size": (lambda row: size(words(row["Size"])), True),
    "/jobs/?sort=waited": (duration("Waited"), True),
    "/jobs/?sort=ran": (duration("Ran"), True),
    "/jobs/?sort=name": (initial, False),
    "/queues/?sort=waiting": (lambda row: number(words(row["Waiting"])), True),
    "/queues/?sort=fullest": (fullness, True),
    "/queues/?sort=emptiest": (fullness, False),
}


# These only turn another round, so the demo alone has them.
REVERSED = ("/waiting/?sort=newest", "/jobs/?sort=oldest", "/queues/?sort=emptiest")


def test_every_sort_is_sorted(site):
    unsorted = {}
    for path, (value_of, is_descending) in SORTS.items():
        if path in REVERSED and not site.is_demo:
            continue
        values = [value_of(row) for row in rows(site.page(path).find(".//section"))]
        assert values or not site.is_demo
        if values != sorted(values, reverse=is_descending):
            unsorted[path] = values
    assert not unsorted, list(unsorted)
    by_cause = rows(site.page("/waiting/?sort=cause").find(".//section"))
    causes = [cause for cause, _ in groupby(words(row["Why it waits"].find("strong")) for row in by_cause)]
    assert len(causes) == len(set(causes))


def capacity_filters(site):
    """Every mix of filters for the demo. For a recording, each kind of filter once."""
    quotas = [(row.name, quota) for row in models.Queue.objects.filter(is_group=False) for quota in row.record.quotas]
    busiest = (
        models.Job.objects.filter(state="waiting", queue__in=[queue for queue, _ in quotas]).order_by("key").first()
    )
    if site.is_demo:
        groupings = ["by=queue", "by=namespace", "by=flavor", "queue=speech", "namespace=vision", "queue=root.data.etl"]
        mixes = product(groupings, ["nvidia.com/gpu", "cpu"], ["", "h100", "YuniKorn"])
        return ["resource=memory", *(f"{by}&resource={resource}&flavor={flavor}" for by, resource, flavor in mixes)]
    if busiest is None:
        return ["by=queue"]
    quota = min(
        (quota for queue, quota in quotas if queue == busiest.queue), key=lambda quota: by_importance(quota.resource)
    )
    one_queue = f"queue={busiest.queue}&flavor={quota.flavor}&resource={quota.resource}"
    return ["by=queue", "by=namespace", f"by=flavor&flavor={quota.flavor}", one_queue]


def sum_of(figures):
    """A sum, give or take the rounding of its parts and of itself."""
    slack = sum(0.5 if figure >= 100 else 0.05 for figure in (*figures, sum(figures)) if figure)
    return pytest.approx(sum(figures), abs=slack + 0.01)


def column_sum(table, heading):
    """A row that is itself a sum is left out."""
    parts = [row for row in table if not words(next(iter(row.values()))).endswith(" total")]
    return sum_of([number(words(row[heading])) for row in parts])


def numbers_in(text):
    return {number(match) for match in re.findall(NUMBER, text)}


def what_the_tables_give(page):
    """Each number in the page's tables, each cell's own sum, and the sums that the page tells a reader to make."""
    totals = card(page, "Totals")
    causes = card(page, "Unmet demand by cause")
    cells = [words(cell) for cell in page.iter("td")]
    given = numbers_in(" ".join([*cells, "" if causes is None else words(causes)]))
    sums = [sum_of(list(map(number, cell.split("+")))) for cell in cells if "shared" in cell]
    if causes is not None:
        sums.append(sum_of([number(words(row)) for row in causes.iter("li") if "may have helped" in words(row)]))
    shared = [row for row in rows(totals) if words(row["Flavor"]).startswith("shared")]
    sums.append(sum_of([number(words(row["Lacked quota"])) for row in shared]))
    return given, sums


def check_cards(page, table):
    [total, *_] = rows(card(page, "Totals"), "tfoot") or [{}]
    cards = {words(each.find("h2")): each for each in with_class(page, "conclusions")[-1]}
    figures = {title: number(words(with_class(each, "figure")[0])) for title, each in cards.items()}
    *_, for_quota, for_other = table[0]
    assert figures["Demand that more quota would have met"] == column_sum(table, for_quota)
    assert figures["Demand that it would not"] == column_sum(table, for_other)
    if "Reserved" in figures:
        assert figures["Reserved"] == column_sum(table, "Reserved")
    for title in figures.keys() & {"Quota that sat idle", "Quota that it left unused"}:
        taken = number(words(total["Taken by others"])) if "Taken by others" in total else 0
        assert figures[title] + taken == column_sum(table, "Unused quota")
    if "Queues that always borrow" in figures:
        mostly = [row for row in table if re.search(r"\b([5-9]\d|100)% of the time", words(row["Borrowed"]))]
        assert figures.pop("Queues that always borrow") == len({words(row["Queue"]).split()[0] for row in mostly})

    for each in with_class(page, "conclusions")[0]:
        if words(each.find("h2")).startswith("Cost of"):
            assert words(total["Cost"]).startswith(words(with_class(each, "figure")[0]).strip("\N{EN DASH}"))

    given, sums = what_the_tables_give(page)
    for each in cards.values():
        sentences = re.sub(
            r"\d[\d,]*%(?! of the time)",
            "",
            words(each.findall("p")[-1]) + " " + " ".join(map(words, with_class(each, "sub"))),
        )
        for figure in numbers_in(sentences) - given:
            assert figure in sums, words(each)


def test_each_capacity_card_follows_from_the_tables(site):
    checked = 0
    for query in capacity_filters(site):
        page = site.page(f"/capacity/?period=24h&rows=all&{query}")
        if table := rows(card(page, "By ")):
            check_cards(page, table)
            checked += 1
    assert checked


def test_setting_names_apart_changes_no_word(site):
    waiting = list(models.Job.objects.filter(state="waiting").order_by("key"))
    tenant = Scope(frozenset(row.namespace for row in waiting[:1]))
    with_fixes = waiting if site.is_demo else []
    fixes = {row.key: insight_of(EVERYTHING, row.cluster, row.record).fixes for row in with_fixes}

    for scope in (tenant, EVERYTHING):
        with collecting() as collected:
            parts = collected.split(all_that_is_said(scope, fixes))
        restored = [
            json.dumps(part.text, ensure_ascii=False)[1:-1] if isinstance(part, Name) else part for part in parts
        ]

        assert "".join(restored) == all_that_is_said(scope, fixes)
    assert not site.is_demo or {name.kind for name in collected.names} >= {"queue", "flavor", "job", "other"}
