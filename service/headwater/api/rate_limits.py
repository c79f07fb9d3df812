"""Each key's rate limit on this replica, as a token bucket that holds a minute's requests."""

import math
import time
from dataclasses import dataclass, field

from headwater.errors import OverloadedError


class RateLimitedError(OverloadedError):
    def __init__(self, limit: int, seconds: float) -> None:
        self.retry_after = math.ceil(seconds)
        super().__init__(
            f"This key's requests_per_minute is {limit:,}. Try again in {self.retry_after} s.",
            code="rate_limited",
        )


@dataclass
class RateLimits:
    """Used only on the event loop."""

    _full_at: dict[str | None, float] = field(default_factory=dict)
    """When each key's bucket will be full again."""

    def take(self, key: str | None, limit: int, now: float | None = None) -> float:
        """Take a token and return 0, or take none and return the seconds until there is one."""
        now = time.monotonic() if now is None else now
        refill = max(self._full_at.get(key, now) - now, 0) + 60 / limit
        if refill > 60 + 1e-6:  # the margin is for rounding
            return refill - 60
        self._full_at[key] = now + refill
        return 0
