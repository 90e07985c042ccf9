"""Writes the chart's RBAC rules from what `queuesight rbac` prints. Run it after changing what is read."""

import io
from contextlib import redirect_stdout
from pathlib import Path

import yaml

from dashboard.cli import main
from integrations.cluster.rbac import Rule

PATH = Path(__file__).parent / "chart" / "rules.yaml"


def _rules(*flags: str) -> list[Rule]:
    with redirect_stdout(io.StringIO()) as printed:
        main(["rbac", *flags])
    return [rule for document in yaml.safe_load_all(printed.getvalue()) for rule in document.get("rules", ())]


def text() -> str:
    cluster = _rules()
    rules = {
        "cluster": cluster,
        "roleBindings": [rule for rule in _rules("--role-bindings") if rule not in cluster],
        "yunikornConfig": _rules("--yunikorn", "config"),
        "yunikornProxy": _rules("--yunikorn", "proxy"),
    }
    header = "# Made by `python deploy/chart_rules.py`, from the table of what is read. Do not edit.\n"
    return header + yaml.safe_dump(rules, sort_keys=False, default_flow_style=None, width=110)


if __name__ == "__main__":
    PATH.write_text(text())
