"""A workbook's first sheet: two charts, and under them the tables from which they are drawn."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any, NamedTuple

from xlsxwriter import Workbook

from dashboard.answers.capacity_summary import Owner, Summary
from dashboard.records.periods import HOUR, moment
from dashboard.records.prices import Bill
from dashboard.records.tally import total_of
from dashboard.views.sheets import HOURS, MONEY, Sheet
from dashboard.wording.capacity import Measure
from integrations.units import duration

_MOST_BARS = 12
_CHART_ROWS = 19
_CHART_SIZE = {"width": 600, "height": 360}  # in pixels, which those rows have room for
_STEP_FORMATS = {"hour": "yyyy-mm-dd hh:mm", "day": "yyyy-mm-dd", "month": "yyyy-mm"}
_BLUE = "#3F62E0"
_PALE_BLUE = "#B4C3F7"
_GREY = "#9AA1AC"
_AMBER = "#E39A1C"
_RED = "#B3261E"
_BLACK = "#222222"
_GRID = {"visible": True, "line": {"color": "#E3E6EC"}}


class _Table(NamedTuple):
    """Where a table stands on its sheet, for a chart to refer to."""

    sheet: str
    header_row: int
    headers: Sequence[str]
    length: int

    def series(self, header: str) -> dict[str, Any]:
        """One column, against the first."""
        column = self.headers.index(header)
        first = self.header_row + 1
        last = self.header_row + self.length
        return {
            "name": [self.sheet, self.header_row, column],
            "categories": [self.sheet, first, 0, last, 0],
            "values": [self.sheet, first, column, last, column],
        }


def add_summary(book: Workbook, name: str, summary: Summary) -> None:
    sheet = Sheet(book, name, [26, *[17] * 8])
    sheet.cells.hide_gridlines(2)
    _add_heading(sheet, summary)
    if not summary.owners:
        is_known = summary.over_time.evidence.covered(*summary.period)
        sheet.add(["Nothing was reserved or waited for." if is_known else "That is a gap, not zero use."])
        return
    charts_row = sheet.row
    sheet.row += _CHART_ROWS
    whole = sum((owner.bill for owner in summary.owners), Bill())
    owners = _add_owners(sheet, summary, whole)
    sheet.add()
    steps = _add_steps(sheet, summary)
    sheet.cells.insert_chart(charts_row, 0, _steps_chart(book, steps, summary))
    beside = {"x_offset": _CHART_SIZE["width"] + 10}
    sheet.cells.insert_chart(charts_row, 0, _owners_chart(book, owners, summary, whole), beside)


def _add_heading(sheet: Sheet, summary: Summary) -> None:
    """Says what the figures are of, and what they lack."""
    period = summary.period
    sheet.add([f"Capacity of {summary.cluster}"], style="title")
    for label, edge in zip(("From (UTC)", "Until (UTC)"), period, strict=True):
        sheet.add([label, moment(edge)], ["", _STEP_FORMATS["hour"]])
    for name, value in summary.filters.items():
        sheet.add([f"Only the {name}", value])
    if not summary.is_everyones and "namespace" not in summary.filters:
        sheet.add(["This sheet has only your own namespaces."])
    if summary.is_simulated:
        sheet.add(["This is a demo. Its history and prices are made up."])
    if gap := period.seconds - summary.over_time.evidence.covered(*period):
        sheet.add([f"{duration(gap)} of this period was not observed, and counts for nothing here."])
    sheet.add()


def _add_owners(sheet: Sheet, summary: Summary, whole: Bill) -> _Table:
    """The table of teams. Each currency has columns of its own."""
    measure = Measure(summary.resource, 0)
    currencies = sorted(whole.reserved.amounts)
    headers = [summary.by.capitalize(), "Reserved", "Measured", "Used", "Lacked quota"]
    for currency in currencies:
        headers += _cost_headers(currency)
    formats = ["", *[HOURS] * 4, *[MONEY] * (3 * len(currencies))]
    owners = summary.owners
    if len(currencies) == 1:
        owners = sorted(owners, key=lambda owner: -(owner.bill.reserved.amount or 0))
    of_cost = ", and the cost of every resource" if currencies and "resource" not in summary.filters else ""
    sheet.add([f"By {summary.by}: {measure.hours_name}{of_cost}"], style="heading")
    table = _Table(sheet.name, sheet.row, headers, min(len(owners), _MOST_BARS))
    sheet.cells.set_row(sheet.row, 30)  # for two lines
    sheet.add(headers, formats, "header")
    for owner in owners:
        sheet.add(_owner_cells(owner, measure, currencies), formats)
    everyone = Owner("Total", total_of(owner.total for owner in owners), whole)
    sheet.add(_owner_cells(everyone, measure, currencies), formats, "total")
    return table


def _cost_headers(currency: str) -> list[str]:
    return [f"Cost, {currency}", f"Of which idle, {currency}", f"Of which preempted, {currency}"]


def _owner_cells(owner: Owner, measure: Measure, currencies: Sequence[str]) -> list[Any]:
    total = owner.total
    use = (total.measured, total.used) if total.measured else (None, None)
    amounts = (total.reserved, *use, total.lacked_quota)
    cells: list[Any] = [owner.name or "No team"]
    cells += [None if amount is None else measure.amount(amount) / HOUR for amount in amounts]
    for currency in currencies:
        cells += [cost.amount_in(currency) for cost in (owner.bill.reserved, owner.bill.idle, owner.bill.preempted)]
    if currencies and owner.bill.reserved.lacks_prices:
        cells.append("Lacks some prices")
    return cells


def _add_steps(sheet: Sheet, summary: Summary) -> _Table:
    """The table over time. It has means, so that a step which is only partly known does not look like a lull."""
    totals = summary.over_time
    headers = ["From", "Reserved", "Measured", "Used", "Lacked quota", *(["Quota"] if summary.has_quota else [])]
    formats = [_STEP_FORMATS[totals.step], *[HOURS] * (len(headers) - 1)]
    sheet.add([f"By {totals.step}: {Measure(summary.resource, 0).units} on average"], style="heading")
    table = _Table(sheet.name, sheet.row, headers, len(totals.by_step))
    sheet.add(headers, ["", *formats[1:]], "header")
    for (start, end), total in zip(pairwise(totals.edges), totals.by_step, strict=True):
        measure = Measure(summary.resource, totals.evidence.covered(start, end))
        use = (total.measured, total.used) if total.measured else (None, None)
        amounts = (total.reserved, *use, total.lacked_quota, total.nominal)[: len(headers) - 1]
        means = [measure.mean(amount) if measure.covered and amount is not None else None for amount in amounts]
        sheet.add([moment(start), *means], formats)
    return table


def _steps_chart(book: Workbook, table: _Table, summary: Summary) -> Any:
    """Is there enough? Reservations and their use as columns, under lines for quota and for what lacked it."""
    chart = book.add_chart({"type": "column"})
    for header, colour in _reserved_and_used(summary).items():
        chart.add_series({**table.series(header), "fill": {"color": colour}, "gap": 30, "overlap": 100})
    lines = book.add_chart({"type": "line"})
    lines.add_series({**table.series("Lacked quota"), "line": {"color": _AMBER, "width": 1.75}})
    if summary.has_quota:
        lines.add_series({**table.series("Quota"), "line": {"color": _BLACK, "width": 1.5}})
    chart.combine(lines)
    chart.set_x_axis({"text_axis": True, "num_format": _STEP_FORMATS[summary.over_time.step]})
    chart.set_y_axis({"major_gridlines": _GRID, "num_format": "General", "min": 0})
    return _finished(chart, f"Mean {Measure(summary.resource, 0).units}, by {summary.over_time.step}")


def _owners_chart(book: Workbook, table: _Table, summary: Summary, whole: Bill) -> Any:
    """Who spent it? In money if there is one currency, and otherwise in hours."""
    cost = whole.reserved
    if cost.amount is not None:
        title = f"Cost by {summary.by}, in {cost.currency}{' (lacks some prices)' if cost.lacks_prices else ''}"
        reserved, idle, preempted = _cost_headers(cost.currency)
        colours = {reserved: _BLUE, **({idle: _AMBER} if whole.idle.amounts else {}), preempted: _RED}
    else:
        title = f"Reserved by {summary.by}, in {Measure(summary.resource, 0).hours_name}"
        colours = _reserved_and_used(summary)
    if len(summary.owners) > table.length:
        title += f": the first {table.length} of {len(summary.owners):,}"
    chart = book.add_chart({"type": "bar"})
    for header, colour in colours.items():
        chart.add_series({**table.series(header), "fill": {"color": colour}, "gap": 50})
    chart.set_y_axis({"reverse": True})
    chart.set_x_axis({"major_gridlines": _GRID, "num_format": "#,##0", "label_position": "high", "min": 0})
    return _finished(chart, title)


def _reserved_and_used(summary: Summary) -> dict[str, str]:
    """The columns to draw, with their colours. What was measured is one, so that the rest does not look idle."""
    if any(owner.total.measured for owner in summary.owners):
        return {"Reserved": _GREY, "Measured": _PALE_BLUE, "Used": _BLUE}
    return {"Reserved": _BLUE}


def _finished(chart: Any, title: str) -> Any:
    """A title must begin with words of ours, since one that begins with = is taken for a reference."""
    chart.set_title({"name": title, "name_font": {"size": 12}})
    chart.set_legend({"position": "bottom"})
    chart.set_size(_CHART_SIZE)
    return chart
