"""What each job and queue did, and the capacity figures that follow from it. docs/capacity.md defines them."""
