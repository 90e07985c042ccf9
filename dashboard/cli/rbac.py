"""`queuesight rbac`, whose output is deploy/rbac.yaml."""

from argparse import Namespace

import yaml

from integrations.cluster.bindings import RBAC_RESOURCES
from integrations.cluster.rbac import rules_for
from integrations.kueue.reading import role_rules

_HEADER = """\
# All that Queuesight needs: it reads, and never a Secret. Made by `queuesight rbac`.
# If Kueue's ConfigMap has another name, as under some Helm releases, change resourceNames.
"""
_RBAC = "rbac.authorization.k8s.io"
_NAME = "queuesight"


def rbac(arguments: Namespace) -> None:
    rules = role_rules() + rules_for(RBAC_RESOURCES if arguments.role_bindings else ())
    documents = [
        {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": _NAME}},
        {"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": _NAME, "namespace": _NAME}},
        {"apiVersion": f"{_RBAC}/v1", "kind": "ClusterRole", "metadata": {"name": _NAME}, "rules": rules},
        {
            "apiVersion": f"{_RBAC}/v1",
            "kind": "ClusterRoleBinding",
            "metadata": {"name": _NAME},
            "roleRef": {"apiGroup": _RBAC, "kind": "ClusterRole", "name": _NAME},
            "subjects": [{"kind": "ServiceAccount", "name": _NAME, "namespace": _NAME}],
        },
    ]
    print(_HEADER + yaml.safe_dump_all(documents, sort_keys=False, default_flow_style=None, width=110), end="")
