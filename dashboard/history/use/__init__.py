"""What reserved GPUs did over time: each job's series, and totals by the same keys as reserved hours."""
