"""The text output of `jobs`, and of `why` for a job that has ended. Both are shown from the API's rows."""

from collections.abc import Sequence
from datetime import datetime

from dashboard.answers.rows import JsonRow
from dashboard.cli.printing import heading, say, table
from dashboard.records.prices import Cost
from dashboard.wording.capacity import number
from dashboard.wording.money import cost_words
from integrations.units import counted, duration, listing, percent

_OUTCOME_WORDS = {"abandoned": "deleted while waiting", "unknown": "gone"}


def show_jobs(rows: Sequence[JsonRow], *, has_more: bool, has_period: bool) -> None:
    """Prints a table of jobs, without the columns that are empty for all of them, and then its total."""
    if not rows:
        say("No job matches.")
        return
    has_clusters = len({row["cluster"] for row in rows}) > 1
    lines = [{"Cluster": row["cluster"] if has_clusters else "", **_cells(row)} for row in rows]
    headers = [header for header in lines[0] if any(line[header] for line in lines)]
    table(headers, ([line[header] for header in headers] for line in lines))
    if has_more:
        say("There are more. Narrow the filters, or use --output csv or json, which have them all.", "dim")
    else:
        say(_total_words(rows), "bold")
    if has_period:
        say("GPU-hours, use and cost are only those in the period.", "dim")


def _cells(row: JsonRow) -> dict[str, str]:
    return {
        "Job": f"{row['namespace']}/{row['name']}",
        "Submitter": row["submitter"] or "",
        "Queue": row["queue"] or "",
        "State": _state_words(row),
        "Submitted (UTC)": f"{datetime.fromisoformat(row['submitted']):%Y-%m-%d %H:%M}",
        "Waited": _duration(row["waitSeconds"]),
        "Ran": _duration(row["runSeconds"]),
        "GPU-hours": number(row["gpuHours"]) if row["gpuHours"] else "",
        "Busy": "" if row["busy"] is None else percent(row["busy"]),
        "Cost": cost_words(_cost_of(row)) or ("several currencies" if row["currency"] else ""),
    }


def _state_words(row: JsonRow) -> str:
    outcome = row["outcome"] or row["state"]
    return _OUTCOME_WORDS.get(outcome, str(outcome))


def _duration(seconds: int | None) -> str:
    return "" if seconds is None else duration(seconds)


def _cost_of(row: JsonRow) -> Cost:
    if row["cost"] is None:
        return Cost(lacks_prices=row["lacksPrices"] or bool(row["currency"]))
    return Cost({row["currency"]: row["cost"]}, row["lacksPrices"])


def _total_words(rows: Sequence[JsonRow]) -> str:
    gpu_hours = sum(row["gpuHours"] or 0 for row in rows)
    parts = (
        counted(len(rows), "job"),
        f"{number(gpu_hours)} GPU-hours" if gpu_hours else "",
        cost_words(sum(map(_cost_of, rows), Cost())),
    )
    return ", ".join(filter(None, parts))


def show_ended(rows: Sequence[JsonRow], now: datetime) -> None:
    """Prints how the latest run of a name ended, and lists the earlier ones."""
    latest, *earlier = rows
    ago = f" {duration((now - datetime.fromisoformat(latest['ended'])).total_seconds())} ago" if latest["ended"] else ""
    say(f"{latest['kind']} {latest['namespace']}/{latest['name']}: {_state_words(latest)}{ago}", "bold")
    say(latest["summary"])
    if latest["message"]:
        say(f"The cluster said: {latest['message']}", "dim")
    cells = _cells(latest) | {"Nodes": listing(latest["nodes"] or [])}
    say("\n".join(f"{name}: {value}" for name, value in cells.items() if value and name not in ("Job", "State")), "", 2)
    if earlier:
        heading("Earlier runs of this name")
        table(("Workload", "Ended", "How"), ((row["workload"] or "", row["ended"], row["summary"]) for row in earlier))
