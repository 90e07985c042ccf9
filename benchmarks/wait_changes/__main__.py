"""How often "Why did waits change?" ranks a planted cause first. docs/validation.md has the method and the figures.

    python -m benchmarks.wait_changes [--first-seed N] [--planted N] [--empty N]

Each history goes through the real accounting into a scratch SQLite database, and is loaded and explained as a run does.
"""

import argparse
import os
import tempfile
import time

from benchmarks.wait_changes.histories import CAUSES, random_history
from dashboard.wait_changes.explaining import explain
from integrations.units import duration


def is_right(seed: int, cause: str | None) -> bool:
    from benchmarks.wait_changes.storing import stored

    history = random_history(seed, cause)
    today, periods = stored(history)
    started = time.process_time()
    result = explain(today, periods)
    seconds = time.process_time() - started
    first = result.reasons[0].movement.factor if result.reasons else None
    subject = "queue" if history.subject.queue else "team" if history.subject.team else "cluster"
    reasons = ", ".join(f"{reason.movement.factor} {reason.share:.0%}" for reason in result.reasons)
    print(
        f"{'right' if first == history.plan.factor else 'WRONG'} {seed}: {cause or 'none'} ({history.plan.how}), "
        f"{subject}, {result.earlier.jobs} jobs, {duration(result.earlier.waits.mean)} to "
        f"{duration(result.later.waits.mean)} ({result.direction}), replay {result.match}: "
        f"{reasons or 'nothing'}. {seconds:.1f} s",
        flush=True,
    )
    return first == history.plan.factor


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--first-seed", type=int, default=1000, help="those below 1000 are for tuning")
    parser.add_argument("--planted", type=int, default=30, help="histories with a cause; the causes take turns")
    parser.add_argument("--empty", type=int, default=10, help="histories with none")
    arguments = parser.parse_args()
    planted = range(arguments.first_seed, arguments.first_seed + arguments.planted)
    empty = range(planted.stop, planted.stop + arguments.empty)
    with tempfile.TemporaryDirectory() as folder:
        os.environ.pop("DATABASE_URL", None)
        os.environ["QUEUESIGHT_DATA_DIR"] = folder
        from dashboard.cli.database import migrated_database

        with migrated_database():
            found = sum(is_right(seed, CAUSES[seed % len(CAUSES)]) for seed in planted)
            cleared = sum(is_right(seed, None) for seed in empty)
    print(f"The planted cause is first in {found} of {len(planted)}. Nothing is blamed in {cleared} of {len(empty)}.")


if __name__ == "__main__":
    main()
