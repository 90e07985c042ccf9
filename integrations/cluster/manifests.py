"""Manifests as people save them: YAML or JSON, several documents, Lists."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, TypeVar

import msgspec

from integrations.cluster.decoding import without_nulls
from integrations.cluster.errors import QueuesightError, one_line
from integrations.cluster.yamltext import load_documents

T = TypeVar("T")

MAX_MANIFESTS = 1000
_NAME = re.compile(r"[a-z0-9]([-a-z0-9.]{0,251}[a-z0-9])?")
_HELM = "looks like a Helm template that is not yet rendered. Run helm template first."


@dataclass(frozen=True)
class Manifest:
    where: str
    data: dict[str, Any]

    @property
    def kind(self) -> str:
        return str(self.data["kind"])

    @property
    def group(self) -> str:
        return str(self.data["apiVersion"]).rpartition("/")[0]

    def fault(self, problem: str) -> QueuesightError:
        return QueuesightError(f"{self.where} ({one_line(self.kind, 60)}): {problem}")

    def decode(self, record: type[T]) -> T:
        try:
            decoded = msgspec.convert(self.data, record)
        except msgspec.ValidationError as error:
            problem = f"{one_line(error).replace('`$.', '`')}."
            raise self.fault(f"{problem} It {_HELM}" if "{{" in problem else problem) from error
        if b"{{" in msgspec.json.encode(decoded):
            raise self.fault(f"it {_HELM}")
        return decoded

    def named(self, namespace: str | None) -> "Manifest":
        """With a name, and with a namespace unless that is None. A generateName stands for the name it would give."""
        meta = self.data.get("metadata")
        if not isinstance(meta, dict) or not (meta.get("name") or meta.get("generateName")):
            raise self.fault("it has no metadata.name.")
        names = {
            "name": meta.get("name") or meta["generateName"],
            "namespace": namespace and (meta.get("namespace") or namespace),
        }
        for field, name in names.items():
            if (
                isinstance(name, str)
                and "{{" not in name
                and not _NAME.fullmatch(name if meta.get(field) else f"{name}x")
            ):
                raise self.fault(f"metadata.{field} {one_line(name, 60)!r} is not a valid Kubernetes name.")
        kept = {key: meta[key] for key in ("labels", "annotations") if key in meta}
        body = {key: value for key, value in self.data.items() if key != "status"}
        return Manifest(self.where, {**body, "metadata": {**kept, **without_nulls(names)}})


def load_manifests(content: bytes, name: str) -> list[Manifest]:
    try:
        documents = load_documents(content, name)
    except QueuesightError as error:
        action = re.search(
            rb"^[^#\n]*?\{\{-?\s*(\.|\$|if\b|range\b|include\b|with\b|template\b|toYaml\b|define\b)",
            content[: 2**21],
            re.M,
        )
        if action is None or "the limit" in str(error):
            raise
        line = content.count(b"\n", 0, action.end()) + 1
        raise QueuesightError(f"{name}, line {line}, {_HELM}") from error
    manifests = [
        manifest
        for number, document in enumerate(documents, 1)
        if document is not None
        for manifest in _flattened(
            without_nulls(document), f"{name}, document {number}" if len(documents) > 1 else name
        )
    ]
    if not manifests:
        raise QueuesightError(f"{name} holds no manifest.")
    if len(manifests) > MAX_MANIFESTS:
        raise QueuesightError(f"{name} holds more than {MAX_MANIFESTS:,} manifests, the limit. Split it.")
    return manifests


def _flattened(document: Any, where: str) -> Iterator[Manifest]:
    if isinstance(document, list):
        document = {"kind": "List", "items": document}
    if not isinstance(document, dict):
        raise QueuesightError(f"{where} is not a Kubernetes manifest: it has no fields.")
    if str(document.get("kind")).endswith("List") and isinstance(document.get("items", []), list):
        # The items of a typed list, as the API server sends it, leave out their own kind.
        typed = {"apiVersion": document.get("apiVersion"), "kind": document["kind"].removesuffix("List")}
        for number, item in enumerate(document.get("items", []), 1):
            yield from _flattened(
                {**typed, **item} if typed["kind"] and isinstance(item, dict) else item, f"{where}, item {number}"
            )
        return
    for field in ("apiVersion", "kind"):
        if not isinstance(document.get(field), str):
            raise QueuesightError(f"{where} is not a Kubernetes manifest: it has no {field}.")
    yield Manifest(where, document)
