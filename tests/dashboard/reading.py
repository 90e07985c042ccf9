"""Reads responses as a person or a spreadsheet would."""

import csv
import html
import io
import re
import zipfile


def body(response):
    """Of a workbook, it is the XML of all its sheets and charts."""
    if "spreadsheetml" in response.get("Content-Type", ""):
        with zipfile.ZipFile(io.BytesIO(response.content)) as parts:
            return "".join(parts.read(name).decode() for name in parts.namelist() if re.match(r"xl/.*\.xml$", name))
    return (b"".join(response.streaming_content) if response.streaming else response.content).decode()


def text(response):
    in_sentences = re.sub(r'<(a|code) class="named"[^>]*>([^<]*)</\1>', r"\2", body(response))
    return " ".join(html.unescape(re.sub(r"<[^>]+>", " ", in_sentences)).split())


def csv_rows(response):
    assert response.status_code == 200
    content = body(response)
    assert content.startswith("\N{BYTE ORDER MARK}")
    return list(csv.DictReader(io.StringIO(content[1:])))
