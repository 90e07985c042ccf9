"""Apache YuniKorn: what it takes over, where it places each pod, and why a pod waits."""
