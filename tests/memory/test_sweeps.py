"""Waiting folds jobs with like names into one row."""

import html
import re

import pytest

from dashboard.records.sweeps import sweep_of
from dashboard.views import waiting
from tests.clusters import GPU
from tests.dashboard.reading import body, csv_rows, text


@pytest.mark.parametrize(
    ("sweep", "names"),
    [
        ("train-*", "train-1 train-250 train-2026-03-02 train-x7k2p train-bqzwt train-9f86d081 train-k3a9o1ue"),
        ("tune-lr-*-bs-*", "tune-lr-0-001-bs-64 tune-lr-1e-4-bs-8 tune-lr-0.01-bs-128 tune-lr-0p3-bs-16"),
        ("lr*-seed*-ema-*", "lr0.1-seed7-ema-true lr3e-05-seed42-ema-false"),
        ("run*", "run1 run22"),
        ("web-*", "web-7d4b9c8f6d-x7k2p web-3f2b8a1c-abcd-4e5f-9a0b-1c2d3e4f5a6b"),
    ],
)
def test_like_names_are_one_sweep(sweep, names):
    assert set(map(sweep_of, names.split())) == {sweep}


def test_unrelated_names_are_not():
    names = [
        "train-bert",
        "train-llama",
        "train-faced",
        "train-gpt2",
        "train-1",
        "eval-1",
        "train-1-eval",
        "123",
        "456",
        "9f86d081",
        "1c2d3e4f",
    ]

    assert len(set(map(sweep_of, names))) == len(names)


def test_a_sweep_is_one_row_in_every_order_across_pages_and_opens(stage, admin, tenant, monkeypatch):
    monkeypatch.setattr(waiting, "PAGE_SIZE", 2)
    monkeypatch.setattr("dashboard.answers.sweeps.MOST_SHOWN_INSIDE", 2)
    builder = stage.c
    del stage.vision["spec"]["cohortName"]
    builder.local_queue("speech", "shared", "vision")
    builder.job("vision", "holder", {GPU: 8}, on="a100")
    for number in range(6):
        builder.job("vision", f"tune-{number}", {GPU: 2}, minutes=60 - 10 * number)
    builder.job("vision", "ancient", {GPU: 8}, minutes=90)
    builder.job("vision", "tune-99", {GPU: 9}, minutes=45)  # for another cause
    builder.job("speech", "tune-77", {GPU: 1}, minutes=25, queue="shared")
    stage.poll()

    def names(page):
        return re.findall(r'class="name(?: opener)?"[^<]*">([^<]+)</a>', body(page))

    def listed(query):
        return names(admin.get(f"/waiting/?{query}")) + names(admin.get(f"/waiting/?{query}&page=2"))

    assert listed("") == ["ancient", "tune-*", "tune-99", "tune-77"]
    assert listed("sort=newest") == ["tune-*", "tune-77", "tune-99", "ancient"]
    assert listed("sort=size") == ["tune-*", "tune-99", "ancient", "tune-77"]
    assert listed("sort=name") == ["ancient", "tune-*", "tune-77", "tune-99"]
    assert listed("sort=cause") == ["tune-99", "ancient", "tune-*", "tune-77"]
    assert listed("sort=queue") == ["ancient", "tune-*", "tune-99", "tune-77"]
    assert names(admin.get("/waiting/?q=tune-3")) == ["tune-3"]

    closed = admin.get("/waiting/")
    assert "9 jobs 6 of them in 1 sweep" in text(closed)
    assert "6 jobs · 12 accelerators in all vision 1 h the longest" in text(closed)
    assert "Page 1 of 2" in text(closed)
    [address] = re.findall(r'aria-expanded="false"\s+href="([^"]+)"', body(closed))
    opened = admin.get(address)
    assert names(opened) == ["ancient", "tune-*", "tune-0", "tune-1"]
    assert f'id="refresh" hidden hx-get="{address}"' in body(opened)
    [download] = re.findall(r'href="(/export/waiting.csv[^"]*)"', body(opened))
    assert len(csv_rows(admin.get(download))) == 9
    [query] = re.findall(r'href="([^"]+)">All 6 jobs', body(opened))
    query = html.unescape(query)
    assert names(admin.get(f"/waiting/{query}&page=3")) == ["tune-4", "tune-5"]
    assert [row["sweep"] for row in csv_rows(admin.get(f"/export/waiting.csv{query}"))] == ["tune-*"] * 6
    assert [row["sweep"] for row in admin.get("/api/v1/waiting?sweep=tune-*").json()["results"]] == ["tune-*"] * 8
    assert names(tenant("speech").get(address)) == ["tune-77"]


def test_a_page_is_filled_from_beyond_a_long_sweep(stage, admin, monkeypatch):
    monkeypatch.setattr(waiting, "PAGE_SIZE", 2)
    monkeypatch.setattr("dashboard.answers.sweeps._FEW", 3)
    for number in range(25):
        stage.c.job("vision", f"tune-{number}", {GPU: 99}, minutes=60)
    stage.c.job("vision", "latest", {GPU: 99}, minutes=1)
    stage.poll()

    page = admin.get("/waiting/")

    assert re.findall(r'class="name(?: opener)?"[^<]*">([^<]+)</a>', body(page)) == ["tune-*", "latest"]
    assert "26 jobs 25 of them in 1 sweep" in text(page)
