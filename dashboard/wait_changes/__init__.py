"""Why waits changed between two periods: what moved by more than chance, and what replays make of putting it back."""
