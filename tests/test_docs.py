"""The manual names every cause, finding and setting that the code has."""

import re
from pathlib import Path

import pytest

from dashboard.config.identity import Provider
from dashboard.wording import problems
from dashboard.wording.findings import WORDINGS, manifests
from integrations.causes import CAUSES

ROOT = Path(__file__).parents[1]
SEVERITY = r'"([a-z]+(?:-[a-z]+)+)",\s+"(?:critical|warning|note)"'


def found(pattern, files):
    return {match for path in ROOT.glob(files) for match in re.findall(pattern, path.read_text())}


def test_each_cause_is_described():
    assert set(CAUSES) <= found(r"\| `([a-z-]+)` \|", "docs/causes.md")


def test_each_finding_is_described():
    sources = ("integrations/*/findings/*.py", "integrations/*/findings.py", "integrations/members.py")
    sources += (
        "integrations/nodes/unavailable.py",
        "dashboard/history/use/idle.py",
    )
    raised = {code for files in sources for code in found(SEVERITY, files)}
    raised |= {key.partition("/")[0] for key in manifests.WORDINGS}
    assert raised == found(r"\| `([a-z-]+)` \|", "docs/findings.md")


def test_each_mistake_has_words():
    rules = found(r'"([a-z-]+(?:/[a-z-]+)?)",\s+"(?:critical|warning|note)"[,)]', "integrations/kueue/mistakes/*.py")
    assert len(rules) > 25
    assert {rule for rule in rules if "/" in rule} <= set(WORDINGS)
    assert {rule.partition("/")[0] for rule in rules} <= {key.partition("/")[0] for key in WORDINGS}


def test_each_rule_of_validation_has_words():
    rules = found(r'refused\(\s*"([a-z-]+)"', "integrations/**/*.py")
    assert len(rules) > 80
    assert rules <= set(problems.WORDINGS)


@pytest.mark.parametrize("name", [name.upper() for name in Provider.__dataclass_fields__])
def test_each_provider_setting_is_described_and_passed_on_by_compose(name):
    assert name in found(r"`(\w+)`", "docs/single-sign-on.md")
    assert name in found(r"QUEUESIGHT_OIDC_(\w+):", "docker-compose.yml")


def test_links_lead_to_files():
    for page in [ROOT / "README.md", *ROOT.glob("docs/*.md")]:
        for target in re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text()):
            assert (page.parent / target).exists(), f"{page.name}: {target}"


def test_the_manual_keeps_links_to_a_page_with_hyphens_in_its_name(client, django_user_model):
    client.force_login(django_user_model.objects.create_user("ada", role="admin"))
    assert 'href="../single-sign-on/#settings"' in client.get("/manual/install/").text
    assert client.get("/manual/single-sign-on/").status_code == 200
