"""The shapes and the rules of ResourceFlavors and Topologies."""

from collections.abc import Iterator

from integrations.cluster.selectors import HOSTNAME
from integrations.kueue.releases import Span
from integrations.kueue.setup.config import Settings
from integrations.kueue.validation.dialects import OBJECT_NAME, STRING, Dialect, choice, label_key
from integrations.problems import Problem
from integrations.validation.fields import Field, unique
from integrations.validation.metadata import label_problems
from integrations.validation.names import qualified_name_problems
from integrations.validation.selectors import TAINT_EFFECTS, taint_problems
from integrations.validation.shapes import Fields, Integer, ListOf, MapOf, Shape, Time

_SIXTEEN_LEVELS = Span("0.13")
LEVEL_RULES = Span("0.10")


def flavor_spec(dialect: Dialect) -> Fields:
    taint: dict[str, Shape] = {"key": STRING, "value": STRING, "effect": STRING, "timeAdded": Time()}
    toleration: dict[str, Shape] = {
        "key": STRING,
        "operator": dialect.omittable(choice("Equal", "Exists")),
        "value": STRING,
        "effect": dialect.omittable(choice(*TAINT_EFFECTS)),
        "tolerationSeconds": Integer(bits=64),
    }
    return Fields(
        {
            "nodeLabels": MapOf(STRING, max_entries=8),
            "nodeTaints": ListOf(Fields(taint), max_items=8),
            "tolerations": ListOf(Fields(toleration), max_items=8),
            "topologyName": OBJECT_NAME,
        }
    )


def flavor_problems(spec: Field, dialect: Dialect, settings: Settings) -> Iterator[Problem]:
    yield from label_problems(spec["nodeLabels"])
    yield from taint_problems(spec["nodeTaints"])
    for toleration in spec["tolerations"].items():
        yield from _toleration_problems(toleration, dialect)
    if "topologyName" in spec and not spec["nodeLabels"].entries():
        yield spec["nodeLabels"].refused("topology-without-labels")


def _toleration_problems(toleration: Field, dialect: Dialect) -> Iterator[Problem]:
    """Kueue's rules differ from those for a pod: they ask whether a field is there, and take any value."""

    def has(name: str) -> bool:
        return bool(toleration[name].text) if dialect.drops_empty_fields else name in toleration

    operator = toleration["operator"]
    if toleration["key"].text:
        yield from qualified_name_problems(toleration["key"])
    if operator.text != "Exists" and not has("key"):
        yield operator.refused("toleration-without-key")
    if operator.text == "Exists" and has("value"):
        yield toleration["value"].refused("operator-takes-no-value", operator="Exists")
    if "tolerationSeconds" in toleration and toleration["effect"].text != "NoExecute":
        yield toleration["tolerationSeconds"].refused("only-with", other="effect: NoExecute")


def topology_spec(dialect: Dialect) -> Fields:
    level = Fields({"nodeLabel": label_key(316)}, required=("nodeLabel",))
    most = 16 if dialect.has(_SIXTEEN_LEVELS) else 8
    return Fields({"levels": ListOf(level, min_items=1, max_items=most)}, required=("levels",))


def topology_problems(spec: Field, dialect: Dialect, settings: Settings) -> Iterator[Problem]:
    if not dialect.has(LEVEL_RULES):
        return
    labels = [level["nodeLabel"] for level in spec["levels"].items()]
    yield from unique(labels)
    for label in labels[:-1]:
        if label.text == HOSTNAME:
            yield label.refused("hostname-not-last")
