"""No page links to one that is not there, or that its viewer may not open."""

import re

import pytest
from django.test import Client

from dashboard import models
from dashboard.wording.findings import WORDINGS
from integrations.causes import CAUSES
from tests.consistency.conftest import client_for
from tests.consistency.crawl import Crawl
from tests.dashboard.reading import text

pytestmark = pytest.mark.django_db
in_the_demo = pytest.mark.parametrize("site", ["demo"], indirect=True)


def signed_in(role, *namespaces):
    user = models.User.objects.create_user(role, role=role)
    for namespace in namespaces:
        models.Grant.objects.create(user=user, namespace=namespace)
    client = Client()
    client.force_login(user)
    return client


@pytest.mark.slow
@in_the_demo
@pytest.mark.parametrize(
    ("role", "namespaces"), [("admin", []), ("tenant", ["compilers", "language", "fraud"]), ("reviewer", ["vision"])]
)
def test_every_link_leads_somewhere(site, role, namespaces):
    crawl = Crawl(signed_in(role, *namespaces), "/")

    assert crawl.faults == []
    assert {"/queues/compilers/", "/manual/findings/", "/capacity/"} <= set(crawl.pages)
    assert any(address.startswith("/advice/") for address in crawl.pages)


@pytest.mark.parametrize(
    ("chapter", "codes"), [("causes", set(CAUSES)), ("findings", {key.partition("/")[0] for key in WORDINGS})]
)
def test_each_cause_and_finding_has_one_row_to_link_to(chapter, codes):
    html = client_for(role="admin").get(f"/manual/{chapter}/").text

    assert sorted(code for code in re.findall(r'<tr id="([^"]+)"', html) if code in codes) == sorted(codes)
    assert sorted(code for code in re.findall(r' id="([^"]+)"', html) if code in codes) == sorted(codes)


@pytest.mark.parametrize(
    ("path", "is_about_a_job"), [("/jobs/vision/Job/gone/", True), ("/queues/gone/", False), ("/gone/", False)]
)
def test_only_a_jobs_address_is_said_to_be_of_a_deleted_job(path, is_about_a_job):
    response = client_for(role="admin").get(path)

    assert response.status_code == 404
    assert ("deleted" in text(response)) is is_about_a_job


@pytest.mark.parametrize("path", ["/api/v1/gone", "/api/v2/waiting", "/api", "/clusters/default/api/v1/gone"])
def test_an_unknown_address_of_the_api_is_answered_in_json(path):
    response = client_for(role="admin").get(path)

    assert response.status_code == 404
    assert response.json() == {"detail": "There is nothing at this address."}
