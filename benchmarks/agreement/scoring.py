"""Prints how many comparisons agreed, and each one that did not."""

import json
from collections import Counter
from collections.abc import Iterator, Sequence

from benchmarks.agreement.suite import Case, Comparison


def score_lines(cases: Sequence[Case], comparisons: Sequence[Comparison]) -> Iterator[str]:
    """Each case that could not be scored, each disagreement, and then a count for each topic."""
    for case in cases:
        if case.fault:
            yield f"Seed {case.seed} was not scored: {case.fault}"
    scored = [each for each in comparisons if not each.case.fault]
    for each in scored:
        if not (each.agrees or each.left_out):
            yield from _disagreement(each)
    for topic in dict.fromkeys(each.topic for each in scored):
        yield _count(topic, [each for each in scored if each.topic == topic])


def _disagreement(comparison: Comparison) -> Iterator[str]:
    verdict = "has no answer" if comparison.abstained else "disagrees"
    yield f"Seed {comparison.case.seed} {verdict} ({comparison.topic}). {comparison.note}".rstrip()
    for name in comparison.said | comparison.happened:
        said = comparison.said.get(name)
        happened = comparison.happened.get(name)
        if said != happened:
            yield f"  {name}: said {json.dumps(said)}, but was {json.dumps(happened)}"


def _count(topic: str, made: Sequence[Comparison]) -> str:
    comparisons = [each for each in made if not each.left_out]
    line = f"{topic}: {sum(each.agrees for each in comparisons)} of {len(comparisons)} agree"
    if abstained := sum(each.abstained for each in comparisons):
        line += f", and {abstained} had no answer"
    if left_out := len(made) - len(comparisons):
        line += f", leaving out {left_out} on which Kueue's runs may differ"
    kinds = Counter(each.kind for each in comparisons if each.kind)
    for each in made:
        kinds.update(each.counts)
    tally = ", ".join(f"{count} {kind}" for kind, count in kinds.most_common())
    return f"{line} ({tally})" if tally else line
