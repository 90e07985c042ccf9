"""Draws a group of nodes small, as SVG. Each colour is one path whose dashes are the cells, to keep thousands light."""

from collections import defaultdict
from collections.abc import Sequence

from django.utils.html import format_html, format_html_join
from django.utils.safestring import SafeString

from dashboard.views.node_map.cells import BAR_CELLS, Strip
from integrations.cluster.availability import LOST, NodeState

MOST_CELLS = BAR_CELLS
ROWS = 8  # of nodes, before a new column starts
PIXELS = 8  # for each cell


def small_picture(lines: Sequence[tuple[NodeState, Strip]]) -> SafeString:
    """A row of cells for each node. An unavailable one is framed, and a lost one also struck out."""
    column_width = max(strip.size for _, strip in lines) + 1
    paths = defaultdict(list)
    marks = defaultdict(list)
    for index, (state, strip) in enumerate(lines):
        column, y = divmod(index, ROWS)
        x = column * column_width
        size = strip.size
        if state != "available":
            marks["frame lost" if state in LOST else "frame"].append(f"M{x - 0.1:g} {y - 0.5}h{size}v1h-{size}z")
        if state in LOST:
            marks["strike"].append(f"M{x} {y - 0.5}l{size} 1m0-1l-{size} 1")
        for run in strip.runs:
            paths[f"{run.colour} whole" if strip.is_bar else run.colour].append(f"M{x} {y}h{run.size}")
            x += run.size
    width = ((len(lines) - 1) // ROWS + 1) * column_width - 0.5
    height = min(len(lines), ROWS) + 0.5
    drawn = ((colour, "".join(steps)) for colour, steps in (*paths.items(), *marks.items()))
    return format_html(
        '<svg viewBox="-.25 -.75 {} {}" width="{}" aria-hidden="true">{}</svg>',
        width,
        height,
        round(width * PIXELS),
        format_html_join("", '<path class="{}" d="{}"/>', drawn),
    )
