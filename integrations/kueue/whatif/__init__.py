"""What Kueue would do: with a new job, after a fix, or under another configuration."""
