"""What Kueue adds to `integrations.packing`: Workloads, flavors and topologies."""
