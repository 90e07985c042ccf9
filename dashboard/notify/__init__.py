"""Tells people of events, through channels that an admin has set up. No poll ever waits for this."""
