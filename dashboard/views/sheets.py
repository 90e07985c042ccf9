"""Writes typed cells to a workbook's sheets, from the top down. Text is always text: never a formula or a link."""

from collections.abc import Iterable, Sequence
from datetime import date, datetime
from typing import Any

from xlsxwriter import Workbook

HOURS = "#,##0.0"
MONEY = "#,##0.00"
EXACT = "0.000000"
DATE = "yyyy-mm-dd"
TIME = "yyyy-mm-dd hh:mm:ss"

_STYLES: dict[str, dict[str, Any]] = {
    "plain": {},
    "title": {"bold": True, "font_size": 15},
    "heading": {"bold": True, "font_size": 12},
    "header": {"bold": True, "bottom": 1, "bg_color": "#EEF1F6", "text_wrap": True, "valign": "bottom"},
    "total": {"bold": True, "top": 1},
    "wrapped": {"text_wrap": True, "valign": "top"},
}


class Sheet:
    """One sheet, and the row that is written next. A spreadsheet shows number formats in its reader's own language."""

    def __init__(self, book: Workbook, name: str, widths: Sequence[float]) -> None:
        self.name = name
        self.row = 0
        self.cells = book.add_worksheet(name)
        self._book = book
        self._formats: dict[tuple[str, str, str], Any] = {}
        for column, width in enumerate(widths):
            self.cells.set_column(column, column, width)
        self.cells.set_landscape()
        self.cells.fit_to_pages(1, 0)

    def add(self, values: Iterable[Any] = (), formats: Sequence[str] = (), style: str = "plain") -> None:
        """Writes a row. `formats` has the number format of each column. None and "" leave a cell empty."""
        for column, value in enumerate(values):
            number_format = formats[column] if column < len(formats) else ""
            if value is None or value == "":
                if style != "plain":
                    self.cells.write_blank(self.row, column, None, self._format(style))
            elif isinstance(value, str):
                align = "right" if number_format and style == "header" else ""
                self.cells.write_string(self.row, column, value, self._format(style, align=align))
            elif isinstance(value, date):
                default = TIME if isinstance(value, datetime) else DATE
                self.cells.write_datetime(
                    self.row, column, value, self._format(style, number_format or default, "left")
                )
            else:
                self.cells.write_number(self.row, column, float(value), self._format(style, number_format))
        self.row += 1

    def _format(self, style: str, number_format: str = "", align: str = "") -> Any:
        key = style, number_format, align
        if key not in self._formats:
            options = {**_STYLES[style], "num_format": number_format, "align": align}
            self._formats[key] = self._book.add_format({name: value for name, value in options.items() if value})
        return self._formats[key]
