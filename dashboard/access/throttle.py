"""Limits each person's or token's requests. Every web process keeps its own count."""

import threading
import time

from django.conf import settings

BURST_SECONDS = 10
_MOST_CALLERS = 10_000


class Throttle:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._busy_until: dict[str, float] = {}  # when each would be done, had it kept to the rate

    def allows(self, caller: str) -> bool:
        now, spacing = time.monotonic(), 60 / settings.REQUESTS_PER_MINUTE
        with self._lock:
            if len(self._busy_until) > _MOST_CALLERS:
                self._busy_until = {each: until for each, until in self._busy_until.items() if until > now}
            until = max(now, self._busy_until.get(caller, 0))
            if until - now > BURST_SECONDS:
                return False
            self._busy_until[caller] = until + spacing
            return True
