"""The navigation: sections along the top, by the question that is asked, and a section's pages as tabs."""

from collections.abc import Callable
from typing import NamedTuple

from django.urls import reverse

from dashboard.access.middleware import Request
from dashboard.links.addresses import in_cluster


def _anyone(_: Request) -> bool:
    return True


def _sees_jobs(request: Request) -> bool:
    return request.scope.sees_jobs


def _sees_queues(request: Request) -> bool:
    return request.scope.sees_jobs or request.scope.reviews


def _has_placements(request: Request) -> bool:
    return request.scope.sees_jobs and bool(request.cluster.about.rules)


def _reviews(request: Request) -> bool:
    return request.scope.sees_all_queues


def _is_admin(request: Request) -> bool:
    return request.scope.is_admin


def _administers(request: Request) -> bool:
    """Whether this is an admin in person. A token opens no page that changes anything."""
    return request.scope.is_admin and request.user.is_authenticated


class Tab(NamedTuple):
    """One page in the navigation. Pages go by the names of their URLs."""

    title: str
    page: str
    is_offered: Callable[[Request], bool]
    inner_pages: tuple[str, ...] = ()  # those that are reached from it


_ACCESS = "Access"  # it is about no one cluster, so its link stands with the account's
_QUEUES = "Queues and nodes"
SECTIONS = {
    "Overview": [Tab("Overview", "overview", _anyone, ("acknowledge",))],
    "Jobs": [
        Tab("Waiting", "waiting", _sees_jobs, ("advice",)),
        Tab("All jobs", "jobs", _sees_jobs, ("job",)),
        Tab("Usage", "usage", _sees_jobs),
        Tab("Check a job", "check", _sees_jobs),
    ],
    _QUEUES: [
        Tab("Queues", "queues", _sees_queues, ("queue", "flavor")),
        Tab("Nodes", "nodes", _reviews, ("node", "fragmentation")),
        Tab("Preview a drain", "drain", _is_admin),
    ],
    "Capacity": [
        Tab("Capacity", "capacity", _sees_queues),
        Tab("Changes", "changes", _sees_queues),
        Tab("Why waits changed", "why-waits", _sees_queues),
        Tab("Plan", "plan", _reviews, ("plan-paste",)),
        Tab("Advice", "plan-advice", _reviews),
        Tab("Budgets", "budgets", _sees_queues),
        Tab("Prices", "prices", _administers, ("remove-price",)),
    ],
    "Set-up": [
        Tab("Coverage", "coverage", _sees_jobs, ("rules",)),
        Tab("Placement", "placement", _has_placements),
        Tab("Preview a change", "preview", _is_admin),
    ],
    "Health": [
        Tab("Health", "health", _is_admin),
        Tab("Notifications", "channels", _administers, ("channel", "remove-channel")),
    ],
    _ACCESS: [
        Tab("Users", "users", _administers, ("user", "add-user", "delete-user", "view-as")),
        Tab("Tokens", "tokens", _administers),
        Tab("To confirm", "confirmations", _administers),
        Tab("Clusters", "identities", _administers),
        Tab("Audit log", "audit", _administers),
    ],
}


class Link(NamedTuple):
    title: str
    address: str
    current: str  # the value of aria-current, or "" if the reader is elsewhere

    @property
    def short_title(self) -> str:
        """What a narrow window has room for."""
        return self.title.partition(" and ")[0]

    @property
    def rest_of_title(self) -> str:
        return self.title.removeprefix(self.short_title)


class Navigation(NamedTuple):
    sections: list[Link]
    section: str  # the title of the one that the reader is in
    tabs: list[Link]  # of that section


def navigation(request: Request, shown_under: str = "") -> Navigation:
    """The links that a viewer is offered. A view may name the page whose tab is to be marked."""
    here = shown_under or _page_name(request)
    section, current_tab = _place_of(here)
    offered = {title: [tab for tab in tabs if tab.is_offered(request)] for title, tabs in SECTIONS.items()}
    sections = [
        Link(_section_title(title, request), reverse(tabs[0].page), "true" if title == section else "")
        for title, tabs in offered.items()
        if tabs and title != _ACCESS
    ]
    tabs = [
        Link(tab.title, reverse(tab.page), "page" if tab is current_tab else "") for tab in offered.get(section, ())
    ]
    return Navigation(sections, section, tabs)


def _section_title(title: str, request: Request) -> str:
    """A tenant has a home in place of the overview, and sees no nodes."""
    if request.scope.sees_all_queues:
        return title
    return {"Overview": "Home", _QUEUES: "Queues"}.get(title, title)


def _page_name(request: Request) -> str:
    return (request.resolver_match and request.resolver_match.url_name) or ""


def _place_of(page: str) -> tuple[str, Tab | None]:
    """The section and the tab under which a page stands, if any."""
    for section, tabs in SECTIONS.items():
        for tab in tabs:
            if page == tab.page or page in tab.inner_pages:
                return section, tab
    return "", None


def same_page_in(cluster: str, request: Request, shown_under: str = "") -> str:
    """The address of this page in another cluster, with its filters. For one job or queue, its list stands in."""
    here = _page_name(request)
    _, tab = _place_of(shown_under or here)
    if tab is None:
        is_in_every_cluster = here in ("account", "manual")
        return in_cluster(cluster, reverse("overview")) + (request.path_info[1:] if is_in_every_cluster else "")
    address = in_cluster(cluster, reverse(tab.page))
    filters = request.GET.copy()
    for name in ("cluster", "page", "rule"):  # a rule's number means another rule there
        filters.pop(name, None)
    return f"{address}?{filters.urlencode()}" if filters and here == tab.page else address
