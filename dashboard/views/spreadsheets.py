"""Writes rows as a CSV download in which no text can run as a formula."""

import csv
import io
import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from numbers import Number
from typing import Any

from django.http import HttpResponse, HttpResponseBase, StreamingHttpResponse

from dashboard.access import audit
from dashboard.access.middleware import Request
from dashboard.models.bulk import batches

Rows = Iterable[Sequence[Any]]

ROWS_PER_CHUNK = 500
# Where a spreadsheet may start a new cell or row. Quoting does not stop it: Excel honours a quote only at the start of
# a field, and where its separator is not a comma, our fields start in the middle of its own.
_BREAKS = r",;|\t\n\r\v\f\x1c-\x1e\x85\u2028\u2029"
_SIGNS = r"=+\-@\uff1d\uff0b\uff0d\uff20"  # and their full-width forms
_BEFORE_A_FORMULA = re.compile(
    rf"""
    (?<![^{_BREAKS}])               # at the start, or after a break
    (?=
        (?:["\0]|[^\S{_BREAKS}])*   # quotes and blanks, which the spreadsheet may drop
        [{_SIGNS}]
    )
    | \A(?=[\t\r])
    """,
    re.VERBOSE,
)


def download(request: Request, name: str, columns: Sequence[str], rows: Rows) -> HttpResponseBase:
    """Streams the rows as NAME.csv, and notes the export in the audit log."""
    audit.record(request, "exported", request.get_full_path())
    headers = {"Content-Disposition": f'attachment; filename="{name}.csv"'}
    chunks = csv_chunks(chain([columns], rows))
    return StreamingHttpResponse(chunks, content_type="text/csv; charset=utf-8", headers=headers)


def unavailable(reason: str) -> HttpResponse:
    return HttpResponse(f"{reason} An empty file would say that there is nothing.\n", "text/plain; charset=utf-8", 503)


def csv_chunks(rows: Rows) -> Iterator[str]:
    yield "\N{BYTE ORDER MARK}"
    for batch in batches(rows, ROWS_PER_CHUNK):
        text = io.StringIO()
        plain = csv.writer(text)
        quoted = csv.writer(text, quoting=csv.QUOTE_NONNUMERIC)
        for row in batch:
            # LibreOffice also splits at semicolons and tabs, unless they are in quotes.
            would_split = any(isinstance(cell, str) and (";" in cell or "\t" in cell) for cell in row)
            writer = quoted if would_split else plain
            writer.writerow(map(_without_formulas, row))
        yield text.getvalue()


def _without_formulas(cell: Any) -> Any:
    """Put an apostrophe before whatever a spreadsheet could take for a formula. Numbers stay numbers."""
    if cell is None or isinstance(cell, Number):
        return cell
    return _BEFORE_A_FORMULA.sub("'", str(cell))
