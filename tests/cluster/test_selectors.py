import pytest
from hypothesis import given
from hypothesis import strategies as st

from integrations.cluster.selectors import LabelSelector, NodeSelectorTerm, Requirement, Taint, Toleration, untolerated

WORDS = st.sampled_from("abc")
LABELS = st.dictionaries(WORDS, WORDS)
VALUES = st.lists(WORDS, min_size=1).map(tuple)
REQUIREMENTS = st.builds(Requirement, WORDS, st.sampled_from(["In", "NotIn", "Exists", "DoesNotExist"]), VALUES)


@pytest.mark.parametrize(
    ("requirement", "matches"),
    [
        pytest.param(Requirement("gpus", "In", ("4", "8")), True, id="In"),
        pytest.param(Requirement("zone", "In", ("",)), False, id="an absent label is not an empty one"),
        pytest.param(Requirement("zone", "NotIn", ("a",)), True, id="NotIn matches an absent label"),
        pytest.param(Requirement("gpus", "Gt", ("10",)), False, id="Gt compares numbers, not text"),
        pytest.param(Requirement("gpus", "Lt", ("10",)), True, id="Lt"),
        pytest.param(Requirement("gpus", "Gt", ("few",)), False, id="Gt needs a number"),
        pytest.param(Requirement("gpus", "Equals", ("8",)), False, id="an unknown operator matches nothing"),
    ],
)
def test_requirements(requirement, matches):
    assert requirement.matches({"gpus": "8"}) is matches


@given(WORDS, VALUES, LABELS)
def test_opposite_operators_never_agree(key, values, labels):
    assert Requirement(key, "In", values).matches(labels) != Requirement(key, "NotIn", values).matches(labels)
    assert Requirement(key, "Exists").matches(labels) != Requirement(key, "DoesNotExist").matches(labels)


@given(LABELS, st.lists(REQUIREMENTS, max_size=2).map(tuple), LABELS)
def test_a_selector_matches_exactly_when_nothing_is_unmet(wanted, expressions, labels):
    selector = LabelSelector(wanted, expressions)
    assert selector.matches(labels) == (not selector.unmet(labels))


def test_an_empty_selector_matches_everything_but_an_empty_term_nothing():
    assert LabelSelector().matches({"a": "b"})
    assert not NodeSelectorTerm().matches("node", {"a": "b"})


def test_a_term_can_name_a_node():
    term = NodeSelectorTerm(match_fields=(Requirement("metadata.name", "In", ("one",)),))
    assert [term.matches(name, {}) for name in ("one", "two")] == [True, False]


@pytest.mark.parametrize(
    ("toleration", "effect", "kept_away"),
    [
        pytest.param(Toleration("spot", value="yes"), "NoSchedule", False, id="Equal is the default"),
        pytest.param(Toleration("spot", value="no"), "NoSchedule", True, id="another value"),
        pytest.param(Toleration(operator="Exists"), "NoExecute", False, id="no key tolerates all"),
        pytest.param(Toleration("spot", "Exists", effect="NoSchedule"), "NoExecute", True, id="another effect"),
        pytest.param(Toleration("other", "Exists"), "PreferNoSchedule", False, id="a preference keeps nothing away"),
    ],
)
def test_taints(toleration, effect, kept_away):
    assert bool(untolerated([Taint("spot", "yes", effect)], (toleration,))) is kept_away
