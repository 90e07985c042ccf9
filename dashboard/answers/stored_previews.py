"""A preview as a run stores it: as data, to be worded for whoever opens it."""

from collections.abc import Sequence
from typing import Any

import msgspec
from msgspec.structs import fields, replace

from integrations.cluster.manifests import Manifest
from integrations.problems import FieldPath, Problem
from integrations.remarks import Remark
from integrations.report import Finding
from integrations.whatif import Preview, Refusal


class _RemarkedManifest(msgspec.Struct):
    """What names a manifest, with the remarks on it. A `Remark` holds all of it, and the file that it is from."""

    file: str
    head: dict[str, Any]
    problems: list[tuple[Problem, FieldPath, int]] = []  # each with its path and line
    findings: list[tuple[Finding, FieldPath, int]] = []


class StoredPreview(msgspec.Struct):
    manifests: list[_RemarkedManifest]
    preview_fields: dict[str, Any] | None  # all but the remarks. None if the manifests were refused

    @classmethod
    def of(cls, preview: Preview) -> "StoredPreview":
        return cls(_by_manifest(preview.remarks), msgspec.to_builtins(replace(preview, remarks=())))

    @classmethod
    def of_refusal(cls, refusal: Refusal) -> "StoredPreview":
        return cls(_by_manifest(refusal.remarks), None)

    def remarks(self) -> list[Remark]:
        remarks = []
        for stored in self.manifests:
            manifest = Manifest(stored.file, stored.head)
            remarks += [Remark(manifest, path, problem, line) for problem, path, line in stored.problems]
            remarks += [Remark(manifest, path, finding, line) for finding, path, line in stored.findings]
        return remarks

    def preview(self) -> Preview | None:
        if self.preview_fields is None:
            return None
        # Field by field, since msgspec will not decode a type that could hold a Remark.
        types = {field.name: field.type for field in fields(Preview)}
        values = {
            name: msgspec.convert(value, types[name])
            for name, value in self.preview_fields.items()
            if name != "remarks"
        }
        return Preview(**values, remarks=tuple(self.remarks()))


def _by_manifest(remarks: Sequence[Remark]) -> list[_RemarkedManifest]:
    stored: dict[int, _RemarkedManifest] = {}
    for remark in remarks:
        manifest = remark.manifest
        head = {"kind": manifest.kind, "metadata": {"name": manifest.name, "namespace": manifest.namespace}}
        entry = stored.setdefault(id(manifest), _RemarkedManifest(manifest.file, head))
        if isinstance(remark.cause, Problem):
            entry.problems.append((remark.cause, remark.path, remark.line))
        else:
            entry.findings.append((remark.cause, remark.path, remark.line))
    return list(stored.values())
