"""Which clusters are read, and with what options. Credentials stay in their kubeconfig files."""

import os
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from dashboard.config import options, prometheus
from integrations.cluster.errors import QueuesightError, one_line
from integrations.cluster.yamltext import MAX_BYTES, load_documents

MAX_CLUSTERS = 100
NAME = re.compile(r"[a-z0-9]([-a-z0-9.]{0,61}[a-z0-9])?")
_NAME_RULE = "up to 63 lower-case letters, digits, dashes and dots"
# What an entry of the list may set, by its key there, which is the flag without its dashes.
_OPTIONS = {
    option.flag.removeprefix("--"): option
    for option in (*options.CLUSTER, *options.PROMETHEUS)
    if option.name != "demo"
}
_KEYS = (*_OPTIONS, "multikueue-name")
_PATH_KEYS = ("kubeconfig", "recording", *(key for key in _OPTIONS if key.endswith("-file")))
_NO_PROMETHEUS = {option.name: "" for option in (*options.PROMETHEUS, *options.PROMETHEUS_SECRETS)}
_ONE_CLUSTER_OPTIONS = ("in_cluster", "recording", "demo", "context", "yunikorn_url")

Values = dict[str, Any]  # of options, by name


class _Entry(NamedTuple):
    """One cluster of a list."""

    where: str  # it was written, for an error to begin with
    name: str
    values: Values  # those that it sets for itself


def configured(values: Mapping[str, Any], only_name: str) -> dict[str, Values]:
    """Returns each cluster's options, by name. Without a list there is one cluster, which is called `only_name`."""
    clusters = _listed(values, only_name)
    for name, cluster_values in clusters.items():
        try:
            if cluster_values["prometheus_url"]:
                prometheus.endpoint_of(cluster_values)
        except QueuesightError as error:
            raise QueuesightError(f"{name}: {error}" if len(clusters) > 1 else str(error)) from None
    return clusters


def _listed(values: Mapping[str, Any], only_name: str) -> dict[str, Values]:
    list_options = [name for name in ("clusters", "contexts") if values[name]]
    if not list_options:
        return {only_name: {**values, "multikueue_name": only_name}}
    list_option, *further_lists = list_options
    _refuse_beside(list_option, [name for name in (*_ONE_CLUSTER_OPTIONS, *further_lists) if values[name]])
    entries = _file_entries(Path(values["clusters"])) if values["clusters"] else _context_entries(values["contexts"])
    clusters = _by_name(entries, values)
    if not clusters:
        raise QueuesightError(f"{values[list_option]} names no cluster.")
    return clusters


def _refuse_beside(list_option: str, clashing_options: list[str]) -> None:
    """Raises if any option was given that cannot be used together with a list of clusters."""
    if clashing_options:
        flags = f"--{list_option} and --{clashing_options[0].replace('_', '-')}"
        raise QueuesightError(f"{flags}, or their variables, cannot be used together. Keep one.")


def _by_name(entries: Iterator[_Entry], shared: Mapping[str, Any]) -> dict[str, Values]:
    """Returns each entry's options over the shared ones, by name. Refuses a repeated name, or too many."""
    clusters: dict[str, Values] = {}
    for entry in entries:
        if entry.name in clusters:
            raise QueuesightError(f"{entry.where}: the name {entry.name} is used twice.")
        if len(clusters) == MAX_CLUSTERS:
            raise QueuesightError(f"{entry.where}: there are more than {MAX_CLUSTERS} clusters, the limit.")
        # The shared credentials are never sent to a Prometheus that an entry names for itself.
        inherited = {**shared, **_NO_PROMETHEUS} if "prometheus_url" in entry.values else shared
        clusters[entry.name] = {**inherited, "multikueue_name": entry.name, **entry.values}
    return clusters


def _context_entries(text: str) -> Iterator[_Entry]:
    """Reads a list such as east,west=CONTEXT. A name alone is also the name of its context."""
    for written in map(str.strip, text.split(",")):
        if not written:
            continue
        name, _, context = written.partition("=")
        if not NAME.fullmatch(name):
            raise QueuesightError(
                f"QUEUESIGHT_CONTEXTS: {one_line(name, 80)!r} cannot name a cluster, which takes {_NAME_RULE}. "
                "Write NAME=CONTEXT."
            )
        yield _Entry("QUEUESIGHT_CONTEXTS", name, {"context": context or name})


def _file_entries(path: Path) -> Iterator[_Entry]:
    for number, written in enumerate(_items_in(path), 1):
        where = f"{path}, entry {number}"
        name = written.pop("name", None) if isinstance(written, dict) else None
        if not (isinstance(name, str) and NAME.fullmatch(name)):
            raise QueuesightError(f"{where}: each entry of the list needs a name of {_NAME_RULE}.")
        yield _Entry(where, name, _entry_values(written, where, path.parent))


def _items_in(path: Path) -> list[Any]:
    """Reads a YAML file in which each document is a list of clusters, or one cluster."""
    try:
        with path.open("rb") as file:
            documents = load_documents(file.read(MAX_BYTES + 1), str(path), as_text=True)
    except OSError as error:
        raise QueuesightError(f"Cannot read QUEUESIGHT_CLUSTERS, {path}: {error.strerror}.") from error
    items = []
    for document in documents:
        if isinstance(document, list):
            items.extend(document)
        elif document:
            items.append(document)
    return items


def _entry_values(written: dict[Any, Any], where: str, folder: Path) -> Values:
    """Returns the options that one entry sets. A relative path starts from `folder`."""
    values: Values = {}
    for key, text in written.items():
        value = _parsed(key, text, where)
        if key in _PATH_KEYS:
            value = str(folder / os.path.expanduser(value))
        values[key.replace("-", "_")] = value
    sources = [name for name in ("kubeconfig", "in_cluster", "recording") if values.get(name)]
    if len(sources) > 1 or not (sources or "context" in values):
        raise QueuesightError(f"{where}: give one of kubeconfig, in-cluster and recording, or else a context.")
    return values


def _parsed(key: Any, text: Any, where: str) -> Any:
    if key not in _KEYS:
        raise QueuesightError(f"{where}: there is no key {one_line(key, 60)}. Use: name, {', '.join(_KEYS)}.")
    if not (isinstance(text, str) and text and text.isprintable()):
        raise QueuesightError(f"{where}: {key} must be one line of text.")
    try:
        return _OPTIONS[key].parse(text) if key in _OPTIONS else text
    except ValueError as error:
        raise QueuesightError(f"{where}: {key} {error}, not {one_line(text, 80)!r}.") from error
