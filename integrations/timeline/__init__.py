"""What changed in a cluster's set-up between two polls, in terms that no scheduler owns."""
