"""Sentences about an admission check's retry, and about the ProvisioningRequest behind a check."""

from datetime import UTC, datetime

from dashboard.wording.cause_words.records import Wait
from dashboard.wording.names import named
from integrations.units import duration

# By the condition that says how the request stands.
_REQUEST_STATES = {
    "": "has not been taken up by an autoscaler",
    "Accepted": "is accepted, and the autoscaler has yet to provide the nodes",
    "Provisioned": "has its nodes",
    "Failed": "has failed",
    "BookingExpired": "had its nodes, but their booking has expired",
    "CapacityRevoked": "had its nodes, but they were taken back",
}


def provisioning(wait: Wait) -> str:
    """A sentence to append on how the job's ProvisioningRequest stands, or "" if none was read."""
    facts = wait.facts
    if "request" not in facts:
        return ""
    return f" Its ProvisioningRequest {named(facts['request'])} {_REQUEST_STATES[facts['request_state']]}."


def retry(wait: Wait) -> str:
    """Says when a job whose check is in Retry gives up its quota and queues again."""
    until = datetime.fromisoformat(wait.facts["until"]).astimezone(UTC) if wait.facts["until"] else wait.now
    seconds_left = (until - wait.now).total_seconds()
    if seconds_left <= 0:
        return "Kueue is about to take back its quota and queue it again."
    return f"It keeps its quota for {duration(seconds_left)} more, until {until:%H:%M} UTC, and is then queued again."
