"""Clusters with topology and fair sharing, on which a scheduler's search can grow faster than the cluster does."""
