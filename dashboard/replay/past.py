"""A period of stored history, with all that is needed to replay it away from the database."""

from dataclasses import dataclass

from dashboard.history.evidence import Evidence
from dashboard.records.levels import Alteration
from dashboard.records.periods import Period
from dashboard.records.prices import PriceList
from dashboard.records.replays import Assumed
from dashboard.records.spans import Span
from dashboard.records.tally import Tallies
from dashboard.replay.recorded import RecordedJob


@dataclass
class Past:
    period: Period
    jobs: list[RecordedJob]  # in order of submission
    assumed: Assumed
    quota: list[Span]  # of queues and cohorts, in the period
    alterations: list[Alteration]  # from the period's start until now, in order of time
    evidence: Evidence
    prices: PriceList
    totals: list[Tallies]  # what really happened, by namespace, in each stretch between two changes of price
