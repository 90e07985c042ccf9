"""capacity.xlsx, read by a library that did not write it, and by LibreOffice."""

import csv
import io
import os
import shutil
import subprocess
from datetime import datetime
from itertools import chain

import openpyxl
import pytest

from dashboard import models
from dashboard.answers.capacity_table import COLUMNS
from dashboard.views import workbook
from dashboard.wording.capacity_columns import DEFINITIONS
from tests.clusters import GPU
from tests.dashboard.reading import body, csv_rows
from tests.history.money import TWO_DAYS, set_price, two_days, usual_prices

pytestmark = pytest.mark.slow

ODD_NAMES = ("=1+1", "https://example.com/a", "<r><t>x</t></r>", "a&b\x01\ufffe\"'\N{GRINNING FACE}", "007", "{=a1}")


def opened(client, **query):
    return openpyxl.load_workbook(io.BytesIO(client.get("/export/capacity.xlsx", TWO_DAYS | query).content))


def values(sheet):
    """Its rows, without the empty cells at their ends."""
    rows = [list(row) for row in sheet.iter_rows(values_only=True)]
    for row in rows:
        while row and row[-1] is None:
            row.pop()
    return rows


def as_in_csv(value):
    if isinstance(value, datetime):
        return f"{value.isoformat()}Z"
    return "" if value is None else value


def as_typed(cell):
    try:
        return float(cell)
    except ValueError:
        return cell


def test_it_has_the_csvs_rows_typed_a_summary_the_prices_and_the_definitions(stage, admin, monkeypatch):
    two_days(stage)
    usual_prices()
    set_price("a100", GPU, 9, since="2026-04-01")

    assert set(chain(*COLUMNS.values())) <= set(DEFINITIONS)
    for by in ("team", "queue"):
        book = opened(admin, by=by, step="day")
        expected = csv_rows(admin.get("/export/capacity.csv", TWO_DAYS | {"by": by, "step": "day"}))
        header, *rows = book["Rows"].iter_rows(values_only=True)
        assert [dict(zip(header, map(as_in_csv, row), strict=True)) for row in rows] == [
            {column: as_typed(cell) for column, cell in row.items()} for row in expected
        ]
        assert values(book["Definitions"])[-len(header) :] == [[column, DEFINITIONS[column]] for column in header]

    summary = values(book["Summary"])
    assert ["eyes", 204, 192, 48, 0, 552, 396, 24] in summary
    assert ["ears", 48, None, None, 0, 132, None, 0] in summary
    assert ["Total", 252, 192, 48, 0, 684, 396, 24] in summary
    assert [datetime.fromisoformat("2026-03-02T12:00"), 7, 4, 1, 0, 12] in summary
    assert [(row[3].month, row[4]) for row in values(book["Prices"])[1:]] == [(1, 2), (3, 3)]
    charts = body(admin.get("/export/capacity.xlsx", TWO_DAYS))
    assert ("Cost by team, in EUR" in charts, "Mean GPUs, by hour" in charts) == (True, True)
    assert models.AuditEntry.objects.filter(action="exported", detail__contains="capacity.xlsx").exists()

    assert ["That is a gap, not zero use."] in values(opened(admin, to="2026-01-02", **{"from": "2026-01-01"}).active)
    monkeypatch.setattr(workbook, "MAX_ROWS", 5)
    too_long = admin.get("/export/capacity.xlsx", TWO_DAYS | {"step": "day"})
    assert (too_long.status_code, "capacity.csv, which has no limit" in body(too_long)) == (400, True)


def test_names_from_the_cluster_stay_text(stage, admin):
    two_days(stage)
    hours = models.Total.objects.filter(grain="hour", submitter="ada").order_by("start")
    for hour, name in zip(list(hours), ODD_NAMES, strict=False):
        models.Total.objects.filter(grain="hour", start=hour.start, team="eyes").update(team=name)
        models.Total.objects.filter(pk=hour.pk).update(submitter=name)

    book = opened(admin, by="submitter", to="2026-03-02T20:00:00Z")

    cells = [cell for sheet in book for row in sheet.iter_rows() for cell in row]
    assert [cell for cell in cells if cell.data_type == "f" or cell.hyperlink] == []
    escaped = {name.replace("\x01", "_x0001_").replace("\ufffe", "_xFFFE_") for name in ODD_NAMES}  # as the format does
    assert escaped <= {row[3] for row in values(book["Rows"])}
    assert escaped <= {row[0] for row in values(book["Summary"]) if row}


@pytest.mark.skipif(not shutil.which("soffice"), reason="LibreOffice is not installed")
def test_libreoffice_opens_it_in_english_and_in_german_with_the_csvs_figures(stage, admin, tmp_path):
    two_days(stage, person="=1+1")
    set_price("a100", GPU, 12.345678)
    query = TWO_DAYS | {"by": "submitter"}
    (tmp_path / "capacity.xlsx").write_bytes(admin.get("/export/capacity.xlsx", query).content)
    expected = csv_rows(admin.get("/export/capacity.csv", query))
    # Every sheet, in UTF-8 and with its cells as they are shown.
    to_csv = "csv:Text - txt - csv (StarCalc):59,34,76,1,,0,false,true,true,false,false,-1"
    profile = f"-env:UserInstallation={(tmp_path / 'profile').as_uri()}"

    for locale, thousands, decimals, total in (("en_US", ",", ".", "3,111.11"), ("de_DE", ".", ",", "3.111,11")):
        command = ["soffice", profile, "--headless", "--convert-to", to_csv, "--outdir", locale, "capacity.xlsx"]
        environment = {**os.environ, "LC_ALL": f"{locale}.UTF-8"}
        subprocess.run(command, cwd=tmp_path, env=environment, check=True, capture_output=True, timeout=120)

        assert f";{total};" in (tmp_path / locale / "capacity-Summary.csv").read_text()
        shown = list(csv.DictReader(io.StringIO((tmp_path / locale / "capacity-Rows.csv").read_text()), delimiter=";"))
        assert [(row["submitter"], row["period_end"]) for row in shown] == [
            (name, "2026-03-04 12:00:00") for name in ("", "=1+1", "bo")
        ]
        for row, csv_row in zip(shown, expected, strict=True):
            for column in ("reserved_hours", "used_hours", "started", "cost", "idle_cost"):
                figure = as_typed(row[column].replace(thousands, "").replace(decimals, "."))
                assert figure == pytest.approx(as_typed(csv_row[column]), abs=0.005), (locale, column)
