import json

import msgspec
import pytest

from integrations.cluster.connecting.credentials import kubeconfig_credentials
from integrations.cluster.documents import InvalidSyntax, OverLimit
from integrations.cluster.errors import QueuesightError
from integrations.cluster.manifests import MAX_MANIFESTS, NotAManifest, Unrendered, load_manifests, read_manifests
from integrations.cluster.yamltext import MAX_BYTES, dump, load_documents

JOB = "apiVersion: batch/v1\nkind: Job\nmetadata:\n  name: train\n"
DATA = {"apiVersion": "batch/v1", "kind": "Job", "metadata": {"name": "train"}}
BOMB = "a0: &a0 [x]\n" + "".join(f"a{n + 1}: &a{n + 1} [{', '.join([f'*a{n}'] * 9)}]\n" for n in range(12))
LADDER = "a0: &a0 [x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}]\n" for n in range(100))
LONG_ALIASES = f"long: &long {'x' * 2**20}\ntolerations: [{'{key: *long}, ' * 5000}]\n"
MERGES = "a0: &a0 {x: 1}\n" + "".join(f"a{n + 1}: &a{n + 1} {{<<: [*a{n}, *a{n}]}}\n" for n in range(25))

SAVED = {
    "byte-order mark": JOB.encode("utf-8-sig"),
    "UTF-16 from PowerShell": JOB.encode("utf-16"),
    "CRLF": JOB.replace("\n", "\r\n").encode(),
    "a comment in Latin-1": f"# café\n{JOB}".encode("latin-1"),
    "a comment after the separator": f"--- # the job\n{JOB}...\n".encode(),
    "JSON in UTF-16": json.dumps(DATA).encode("utf-16"),
    "JSON with a trailing comma": f"{json.dumps(DATA)[:-1]},}}".encode(),
    "empty documents": f"---\n# Source: chart\n---\n{JOB}---\n".encode(),
    "null fields": f"{JOB}  creationTimestamp: null\nspec:\n".encode(),
    "JSON with tabs": json.dumps(DATA, indent="\t").encode(),
    "JSON array": json.dumps([DATA]).encode(),
    "List": json.dumps({"apiVersion": "v1", "kind": "List", "items": [DATA]}).encode(),
    "typed list": json.dumps(
        {"apiVersion": "batch/v1", "kind": "JobList", "items": [{"metadata": {"name": "train"}}]}
    ).encode(),
}
REFUSED = {
    "empty": ("# nothing\n", "holds no manifest"),
    "prose": ("hello", "it has no fields"),
    "no kind": (f"{JOB}---\napiVersion: v1\n", "document 2 is not a Kubernetes manifest: it has no kind"),
    "bad indentation": ("a:\n  b: 1\n c: 2\n", "line 3"),
    "missing separator": (JOB + JOB, "line 6.*'kind' is repeated"),
    "Helm value": (JOB.replace("train", "{{ .Values.name }}"), "line 4.*Helm template"),
    "Helm block": ("{{- if .Values.on }}\n" + JOB + "{{- end }}\n", "line 1.*Helm template"),
    "Python tag": ("a: !!python/name:os.getcwd ''\n", "it has no apiVersion"),
    "binary": ("\x00\x01", "UTF-8"),
    "too large": ("#" * (MAX_BYTES + 1), "over the limit of 2 MiB"),
    "too deep": ("[" * 65 + "]" * 65, "nested more than 64"),
    "deep enough to exhaust a stack": ("[" * 100_000, "nest"),
    "too deep by aliases": (LADDER, "nested more than 64"),
    "alias bomb": (BOMB, "with aliases expanded"),
    "a long text under many aliases": (LONG_ALIASES, "over the limit of 2 MiB with aliases expanded"),
    "aliases spread over documents": (f"a: &a {'x' * 9999}\nb: [{'*a, ' * 99}]\n---\n" * 3, "2 MiB with aliases"),
    "merge bomb": (MERGES, "with aliases expanded"),
    "an anchor of another document": (f"{JOB}spec: &a 1\n---\n{JOB}spec: *a\n", "line 11.*names no anchor"),
    "text after the separator": (f"{JOB}--- next\n{JOB}", "line 5.*only a comment"),
    "an open quote": (f'{JOB}a: "b\nc: d\n', "starts at line 5"),
    "infinity": (f"{JOB}spec: .inf\n", "line 5.*put it in quotes"),
    "a null key": (f"{JOB}~: a\n", "line 5.*a key cannot be null"),
    "a wrong tag": (f"{JOB}spec: !!bool maybe\n", "line 5.*'maybe' is not of the type"),
    "a merge of no map": (f"{JOB}<<: 1\n", "line 5.*<< takes a map"),
    "a broken stream of JSON": (f"{json.dumps(DATA)}\n" * 2 + '{"kind": }', "not valid JSON at line 3"),
    "alias loop": ("a: &a [*a]\n", "inside its own anchor"),
    "too many": ("---\n".join([JOB] * (MAX_MANIFESTS + 1)), "more than 1,000 manifests"),
}


@pytest.mark.parametrize("content", SAVED.values(), ids=SAVED)
def test_a_manifest_is_the_same_however_it_was_saved(content):
    assert [manifest.data for manifest in load_manifests(content, "job.yaml")] == [DATA]


@pytest.mark.parametrize(("text", "message"), REFUSED.values(), ids=REFUSED)
def test_a_refusal_names_the_file_and_the_fault(text, message):
    with pytest.raises(QueuesightError, match=f"^limits.yaml.*{message}"):
        load_manifests(text.encode(), "limits.yaml")


def test_overriding_a_merged_key_is_no_repetition():
    text = "base: &base {cpu: 1}\ndeep: {down: &big {<<: *base, cpu: 2}}\nlast: {<<: *big}\n"
    assert load_documents(text, "x") == [{"base": {"cpu": 1}, "deep": {"down": {"cpu": 2}}, "last": {"cpu": 2}}]


def test_a_date_stays_text():
    assert load_documents("day: 2026-03-02", "x") == [{"day": "2026-03-02"}]


def spec_of(text):
    [manifest] = load_manifests(f"{JOB}spec: {text}\n".encode(), "job.yaml")
    return manifest.data["spec"]


# What kubectl 1.34 makes of each.
VALUES = {
    "[y, Y, yes, on, ON, n, No, off, oN, 'y']": [True, True, True, True, True, False, False, False, "oN", "y"],
    "[0o17, 017, 08, 0x1F, -0b11, +12, 1_000]": [15, 15, 8, 31, -3, 12, 1000],
    "[1e3, 2.0, 1., .5, 1e-3, 1e400, 1e, ._5]": [1000, 2, 1, 0.5, 0.001, "1e400", "1e", "._5"],
    "[12:30, 190:20:30, 2026-03-02T10:00:00Z]": ["12:30", "190:20:30", "2026-03-02T10:00:00Z"],
    "[=, <<, 100m, 1.5Gi]": ["=", "<<", "100m", "1.5Gi"],
    "[!!str 5, !!int '5', !!binary aGk=, !other 5]": ["5", 5, "hi", "5"],
    "{1: a, on: b, 010: c, 1.5: d, n: e}": {"1": "a", "true": "b", "8": "c", "1.5": "d", "false": "e"},
    "{a: 1, a: 2}": {"a": 2},
    "[&a 1, *a, &a 2, *a]": [1, 1, 2, 2],
    "[&a {x: 1}, {x: 2, <<: *a}, {<<: *a, x: 2}, {<<: [{x: 5}, *a]}]": [{"x": 1}, {"x": 1}, {"x": 2}, {"x": 5}],
    "{'<<': 1}": {"<<": 1},
}


@pytest.mark.parametrize(("text", "value"), VALUES.items(), ids=VALUES)
def test_yaml_means_what_it_means_to_kubectl(text, value):
    assert repr(spec_of(text)) == repr(value)


def test_text_that_we_write_is_read_back_as_text():
    words = ["y", "n", "1e3", "0o17", "08", "12:30", "=", "<<", "", "null"]
    assert spec_of("\n" + dump(words)) == words


def test_json_is_read_as_json():
    spec = r'["\ud83c\udf89", "\ud83c", "a\/b \" #", "y", 1e3, true]'
    text = f'{json.dumps(DATA)[:-1]}, "{"k" * 2000}": 1, "spec"\n: {spec}}}'
    [manifest] = load_manifests(text.encode(), "job.json")
    assert manifest.data["spec"] == ["🎉", "\ufffd", 'a/b " #', "y", 1000, True]


@pytest.mark.parametrize("between", ["", "\n", "\n---\n"])
def test_json_objects_may_follow_one_another(between):
    text = between.join([json.dumps(DATA)] * 3)
    assert [manifest.data for manifest in load_manifests(text.encode(), "jobs.json")] == [DATA] * 3


def test_a_configuration_may_not_repeat_a_key():
    with pytest.raises(QueuesightError, match=r"line 2.*'a' is repeated"):
        load_documents("a: 1\na: 2\n", "x")


@pytest.mark.parametrize("text", [LONG_ALIASES, MERGES], ids=["long aliases", "merges"])
def test_configurations_and_kubeconfigs_have_limits_too(text, tmp_path):
    with pytest.raises(QueuesightError, match="with aliases expanded"):
        load_documents(text, "x")
    (tmp_path / "config").write_text(text)
    with pytest.raises(QueuesightError, match=r"^The kubeconfig.*with aliases expanded"):
        kubeconfig_credentials(str(tmp_path / "config"))


WITH_LINES = """\
---
apiVersion: v1
kind: List
items:
- apiVersion: batch/v1
  kind: Job
  metadata: &meta
    # above
    name: "a # b"  # beside
    note: |
      # text
    other: 1
- apiVersion: batch/v1
  kind: Job
  metadata: {<<: *meta}
  args:
  -
  - one
  spec: 1
  spec: 2
"""


@pytest.mark.parametrize("line_end", ["\n", "\r\n"])
def test_each_field_has_its_line(line_end):
    first, second = load_manifests(WITH_LINES.replace("\n", line_end).encode(), "jobs.yaml")
    assert (first.file, first.line_of(()), second.line_of(())) == ("jobs.yaml", 5, 13)
    assert first.line_of(("metadata", "name")) == second.line_of(("metadata", "name")) == 9
    assert first.line_of(("metadata", "labels", "team")) == 7
    assert (second.data["args"], second.line_of(("args", 0))) == (["one"], 18)
    assert (first.repeated_keys, second.repeated_keys) == ([], [("spec", 20, 19)])


def test_json_has_lines_too():
    text = f"{json.dumps(DATA, indent=2)}\n" * 2
    assert [each.line_of(("metadata", "name")) for each in load_manifests(text.encode(), "jobs.json")] == [5, 12]


def test_comments_are_told_from_text():
    first, _ = load_manifests(WITH_LINES.encode(), "jobs.yaml")
    assert [first.comments_on(line) for line in (9, 10, 11, 12)] == [["above", "beside"], [], [], []]


def test_a_broken_document_spoils_no_other():
    template = "name: {{ .Values.name }}\n"
    contents = read_manifests("---\n".join([JOB, "a: b: c\n", "a: b\n", template, template, JOB]).encode(), "all.yaml")
    assert [manifest.line_of(()) for manifest in contents.manifests] == [1, 14]
    errors = [(type(error), error.line) for error in contents.errors]
    assert errors == [(InvalidSyntax, 6), (NotAManifest, 8), (Unrendered, 10)]


def test_a_template_in_another_document_does_not_hide_broken_yaml():
    text = f'{JOB}alert: "{{{{ $labels.pod }}}} is down"\n---\na: b: c\n'
    assert [type(error) for error in read_manifests(text.encode(), "all.yaml").errors] == [InvalidSyntax]


def test_a_file_over_a_limit_gives_only_that_error():
    contents = read_manifests(f"{JOB}---\n{LONG_ALIASES}".encode(), "all.yaml")
    assert (contents.manifests, [type(error) for error in contents.errors]) == ([], [OverLimit])


class Role(msgspec.Struct):
    replicas: int = 0
    labels: dict[str, str] = {}


class WithRoles(msgspec.Struct):
    spec: list[Role]


@pytest.mark.parametrize(
    ("role", "shown"), [("{replicas: $NUM_NODES}", '"$NUM_NODES"'), ("{labels: {team: a, spot: yes}}", "true")]
)
def test_a_wrong_type_shows_the_value(role, shown):
    [manifest] = load_manifests(f"{JOB}spec: [{{}}, {role}]\n".encode(), "job.yaml")
    with pytest.raises(QueuesightError) as raised:
        manifest.decode(WithRoles)
    assert str(raised.value).endswith(f"which is {shown}.")
