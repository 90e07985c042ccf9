"""Pods on nodes, under any scheduler: what a drain would do, and who is in the way of a job."""
