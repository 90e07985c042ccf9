"""Follows the links of a site as one viewer, and notes each that leads nowhere."""

import re
from collections import Counter, deque
from html.parser import HTMLParser
from urllib.parse import parse_qs, unquote, urldefrag, urljoin, urlsplit

from tests.dashboard.reading import body

_CLICKABLE = ("a", "button", "summary")


class _Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.size = len(html)
        self.links = []
        self.ids = Counter()
        self.nested_links = []
        self._inside = Counter()
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        attributes = dict(attributes)
        self.links += [attributes[name] for name in ("href", "hx-get") if name in attributes and tag != "link"]
        if "id" in attributes:
            self.ids[attributes["id"]] += 1
        if tag == "a" and any(self._inside[outer] for outer in _CLICKABLE):
            self.nested_links.append(attributes["href"])
        self._inside[tag] += 1

    def handle_endtag(self, tag):
        self._inside[tag] -= 1


def _shape_of(address):
    """What addresses of one route have in common. Each queue, flavor and chapter has a shape of its own."""
    parts = urlsplit(address)
    path = parts.path
    for route in ("/jobs/", "/advice/"):
        before, found, rest = path.partition(route)
        if rest:
            path = f"{before}{found}*"
    return path, *sorted(parse_qs(parts.query))


class Crawl:
    """Opens the first few addresses of each shape. Those of more than two filters are only combinations of others."""

    def __init__(self, client, start, *, each_shape=2, each_job_shape=6, leaving_out=None):
        self.faults = []
        self.pages = {}  # by address
        self._client = client
        anchors = set()
        seen = {start}
        shapes = Counter()
        left = deque([(start, "the start")])
        while left:
            address, source = left.popleft()
            for link in self._open(address, source):
                target, anchor = urldefrag(urljoin(address, link))
                if urlsplit(target).scheme or (leaving_out and re.search(leaving_out, target)):
                    continue
                shape = _shape_of(target)
                most = each_job_shape if shape[0].endswith("/jobs/*") else each_shape
                if anchor:
                    anchors.add((target, unquote(anchor), address))
                is_wanted = anchor or (shapes[shape] < most and len(shape) <= 3)
                if is_wanted and target not in seen:
                    seen.add(target)
                    shapes[shape] += 1
                    left.append((target, address))
        for target, anchor, source in sorted(anchors):
            if target in self.pages and self.pages[target].ids[anchor] != 1:
                self.faults.append(f"{source} links to {target}#{anchor}, which is not there just once")

    def _open(self, address, source):
        """Returns the links of the page at an address."""
        response = self._client.get(address, follow=True, headers={"Accept": "text/html"})
        if response.status_code != 200:
            self.faults.append(f"{source} links to {address}, which gives {response.status_code}")
            return []
        content = body(response)
        if "⟦" in content:
            self.faults.append(f"{address} has a placeholder")
        if not response["Content-Type"].startswith("text/html"):
            return []
        page = self.pages[address] = _Page(content)
        self.faults += [f"{address} has {link} within a link or a button" for link in page.nested_links]
        return page.links
