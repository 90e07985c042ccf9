"""Reads responses as a person or a spreadsheet would."""

import csv
import html
import io
import re


def body(response):
    return (b"".join(response.streaming_content) if response.streaming else response.content).decode()


def text(response):
    in_sentences = re.sub(r'<(a|code) class="named"[^>]*>([^<]*)</\1>', r"\2", body(response))
    return " ".join(html.unescape(re.sub(r"<[^>]+>", " ", in_sentences)).split())


def csv_rows(response):
    assert response.status_code == 200
    content = body(response)
    assert content.startswith("\N{BYTE ORDER MARK}")
    return list(csv.DictReader(io.StringIO(content[1:])))
