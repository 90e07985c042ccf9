"""The manual in docs/, so that a page can link to the cause or finding that it shows."""

import re
from functools import cache

import markdown
from django.conf import settings
from django.http import Http404, HttpResponse
from django.utils.safestring import mark_safe

from dashboard.access.middleware import Request
from dashboard.views.page import page, reading

# A row whose first cell is a code, or whose second is, after the name of its group.
_CODE_ROW = re.compile(r"<tr>(?=\s*(?:<td>[^<]*</td>\s*)?<td><code>([a-z-]+)</code>)")
_PAGE_LINK = re.compile(r'href="([a-z-]+)\.md')
_FILE_LINK = re.compile(r'<a href="(?!https?:|#|\.\./[a-z-]+/["#])[^"]*">(.*?)</a>', re.DOTALL)  # into the repository


@reading
def manual(request: Request, name: str) -> HttpResponse:
    titles = _titles()
    if name not in titles:
        raise Http404
    context = {
        "name": name,
        "title": titles[name],
        "body": mark_safe(_chapter(name)),  # noqa: S308  # from files that ship with the product
        "contents": list(titles.items()),
    }
    return page(request, "manual.html", context)


@cache
def _titles() -> dict[str, str]:
    """The title of every file of the manual, by its name without .md."""
    titles = {}
    for path in sorted((settings.ASSETS_DIR / "docs").glob("*.md")):
        first_line, _, _ = path.read_text(encoding="utf-8").partition("\n")
        titles[path.stem] = first_line.lstrip("# ")
    return titles


@cache
def _chapter(name: str) -> str:
    return _to_html((settings.ASSETS_DIR / "docs" / f"{name}.md").read_text(encoding="utf-8"))


def _with_row_ids(html: str) -> str:
    """Lets a page link to the row of a cause or a finding. Of several rows for one code, the first is its own."""
    taken = set(re.findall(r' id="([^"]+)"', html))

    def opening_tag(row: re.Match[str]) -> str:
        code = row[1]
        if code in taken:
            return "<tr>"
        taken.add(code)
        return f'<tr id="{code}">'

    return _CODE_ROW.sub(opening_tag, html)


def _to_html(text: str) -> str:
    tables = {"tables": {"use_align_attribute": True}}
    html = markdown.markdown(text, extensions=["tables", "fenced_code", "toc"], extension_configs=tables)
    html = _with_row_ids(html)
    html = _PAGE_LINK.sub(r'href="../\1/', html)
    html = _FILE_LINK.sub(r"\1", html)  # those files are not served, so only the link's text stays
    # Whatever may scroll sideways must be reachable by keyboard.
    html = html.replace("<table>", '<div class="scroll" tabindex="0"><table>').replace("</table>", "</table></div>")
    return html.replace("<pre>", '<pre tabindex="0">')
