"""Why each job waits."""
