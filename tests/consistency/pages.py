"""Reads the figures on a page, from its HTML alone."""

import re
from html.parser import HTMLParser
from xml.etree.ElementTree import TreeBuilder

from tests.dashboard.reading import body

_VOID = {"input", "img", "meta", "link", "br", "hr"}
_SECONDS = {"s": 1, "min": 60, "h": 3600, "d": 86400}
NUMBER = r"(?<![\w.-])\d[\d,]*(?:\.\d+)?(?![\w-])"


class _Parser(HTMLParser):
    def __init__(self):
        super().__init__()
        self.builder = TreeBuilder()

    def handle_starttag(self, tag, attrs):
        self.builder.start(tag, {name: value or "" for name, value in attrs})
        if tag in _VOID:
            self.builder.end(tag)

    def handle_endtag(self, tag):
        self.builder.end(tag)

    def handle_data(self, data):
        self.builder.data(data)


def main_of(response):
    """The page's main element, without its drawings and forms."""
    assert response.status_code == 200
    parser = _Parser()
    main = re.search(r"(?s)<main.*</main>", body(response))[0]
    parser.feed(re.sub(r"(?s)<figure.*?</figure>|<svg.*?</svg>|<form.*?</form>", "", main))
    return parser.builder.close()


def words(element):
    return " ".join(" ".join(element.itertext()).split())


def with_class(element, name):
    return [each for each in element.iter() if name in each.get("class", "").split()]


def card(main, title):
    """The section whose heading starts with this title, or None."""
    return next((each for each in main.iter("section") if words(each).startswith(title)), None)


def rows(section, part="tbody"):
    """The rows of a section's table, each with its cells by the column's heading."""
    if section is None:
        return []
    headings = [words(cell) for cell in section.findall(".//thead/tr/th")]
    table = []
    for row in section.findall(f".//{part}/tr"):
        cells = [cell for cell in row for _ in range(int(cell.get("colspan", 1)))]
        table.append(dict(zip(headings, cells, strict=True)))
    return table


def number(text):
    """The first number in a text, or 0."""
    match = re.search(NUMBER, text)
    return float(match[0].replace(",", "")) if match else 0


def seconds(text):
    """A duration as pages write it, or None."""
    parts = re.findall(r"(\d+) (s|min|h|d)\b", text)
    return sum(int(count) * _SECONDS[unit] for count, unit in parts) if parts else None
