"""The picture of the nodes: which stand together, what each cell shows, and how large clusters are drawn."""
