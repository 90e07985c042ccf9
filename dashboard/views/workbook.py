"""Capacity as a workbook: a summary of each cluster, the CSV's rows, the prices, and the definitions."""

import io
import tempfile
from collections.abc import Sequence
from datetime import datetime

from xlsxwriter import Workbook

from dashboard.answers.capacity_summary import Summary
from dashboard.answers.errors import BadFilterError
from dashboard.records.periods import moment
from dashboard.views.sheets import EXACT, HOURS, MONEY, Sheet
from dashboard.views.spreadsheets import Rows
from dashboard.views.workbook_summary import add_summary
from dashboard.wording.capacity import Measure
from dashboard.wording.capacity_columns import DEFINITIONS, RULES

CONTENT_TYPE = "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet"
MAX_ROWS = 50_000  # unlike a CSV, a workbook is made whole before any of it is sent


def workbook(summaries: Sequence[Summary], columns: Sequence[str], rows: Rows) -> bytes:
    content = io.BytesIO()
    with tempfile.TemporaryDirectory() as scratch:
        options = {"constant_memory": True, "tmpdir": scratch, "remove_timezone": True}
        with Workbook(content, options) as book:
            for number, summary in enumerate(summaries, 1):
                add_summary(book, "Summary" if number == 1 else f"Summary {number}", summary)
            _add_rows(book, columns, rows)
            if any(summary.rates for summary in summaries):
                _add_prices(book, summaries)
            _add_definitions(book, columns)
    return content.getvalue()


def _add_rows(book: Workbook, columns: Sequence[str], rows: Rows) -> None:
    """The first two columns are times. Figures keep the CSV's six decimals, though fewer are shown."""
    formats = list(map(_number_format, columns))
    sheet = Sheet(book, "Rows", [20, 20, *(max(14, len(column) + 4) for column in columns[2:])])
    sheet.add(columns, style="header")
    sheet.cells.freeze_panes(1, 0)
    for start, end, *cells in rows:
        if sheet.row > MAX_ROWS:
            raise BadFilterError(
                f"That is more than the {MAX_ROWS:,} rows of a workbook. "
                "Use a longer step, a shorter period, a filter, or capacity.csv, which has no limit."
            )
        sheet.add([datetime.fromisoformat(start), datetime.fromisoformat(end), *cells], formats)
    sheet.cells.autofilter(0, 0, sheet.row - 1, len(columns) - 1)


def _number_format(column: str) -> str:
    if column.endswith("cost"):
        return MONEY
    return HOURS if column.endswith(("_hours", "_reserved")) else ""


def _add_prices(book: Workbook, summaries: Sequence[Summary]) -> None:
    formats = ["", "", "", "", EXACT]
    sheet = Sheet(book, "Prices", [20, 20, 24, 12, 14, 10, 24])
    sheet.add(["Cluster", "Flavor", "Resource", "From", "Price", "Currency", "Per"], formats, "header")
    for summary in summaries:
        for rate in summary.rates:
            start = moment(rate.start).date()
            per = Measure(rate.resource, 0).hour_name
            sheet.add([summary.cluster, rate.flavor, rate.resource, start, rate.per_hour, rate.currency, per], formats)


def _add_definitions(book: Workbook, columns: Sequence[str]) -> None:
    sheet = Sheet(book, "Definitions", [26, 120])
    sheet.add(["Throughout", ""], style="header")
    for subject, rule in RULES.items():
        sheet.add([subject, rule], style="wrapped")
    sheet.add()
    sheet.add(["Column", "Definition"], style="header")
    for column in columns:
        sheet.add([column, DEFINITIONS[column]], style="wrapped")
