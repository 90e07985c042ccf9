"""Kueue's set-up, as the timeline compares it from poll to poll."""
