"""The report's nodes: what each has, who is on it, and what follows when one is unavailable. No scheduler owns them."""
