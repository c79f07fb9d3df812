import pytest
from hypothesis import given
from hypothesis import strategies as st

from headwater.api.rate_limits import RateLimitedError, RateLimits
from headwater.storage.callers import Caller


@given(st.integers(1, 300), st.floats(0, 1e7))
def test_a_minutes_requests_pass_at_once_and_the_next_after_retry_after(limit, now):
    limits, caller = RateLimits(), Caller("app", "inference", "id", requests_per_minute=limit)
    for _ in range(limit):
        limits.admit(caller, now)
    for _ in range(3):  # refusals cost nothing
        with pytest.raises(RateLimitedError) as refused:
            limits.admit(caller, now)
    assert 60 / limit - 1e-3 <= refused.value.retry_after <= 60 / limit + 1.001
    limits.admit(caller, now + refused.value.retry_after)
