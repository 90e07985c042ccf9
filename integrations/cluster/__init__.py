"""Read-only access to a Kubernetes API, live or recorded. Knows no scheduler."""
