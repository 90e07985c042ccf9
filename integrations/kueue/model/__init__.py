"""A model of Kueue's scheduler: quota, flavor choice, preemption and topology.

It copies Kueue's own algorithms, so the order of steps and every tie-break matter. From the top down:

- `tree_scheduler` keeps each queue's `line` and runs cycles, sparing the heads that have no `prospects` or `fit`.
- `cycle` takes the heads in the order of `turns`, and `scheduler` decides what each would get.
- `assignment` chooses flavors, by the rules in `matching` and `fungibility`, and `remembered` finds them again.
- `preemption` and `fair_preemption` choose victims among `candidates`, the latter by `rankings` of `shares`.
- `placement` finds nodes among the domains of `topology`, by their `openings`, `occupancy`, `vacancies` and `rooms`.
- `ledger` knows who holds what of the `quota`, and what each Workload `requests`, its `devices` included.
- `local_usage` ranks a queue's LocalQueues, where it orders by their usage.
"""
