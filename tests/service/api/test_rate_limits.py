from hypothesis import given
from hypothesis import strategies as st

from headwater.api.rate_limits import RateLimitedError, RateLimits


@given(st.integers(1, 300), st.floats(0, 1e7))
def test_a_minutes_requests_pass_at_once_and_the_next_after_retry_after(limit, now):
    limits = RateLimits()
    assert not any(limits.take("id", limit, now) for _ in range(limit))
    [seconds] = {limits.take("id", limit, now) for _ in range(3)}  # refusals cost nothing
    retry_after = RateLimitedError(limit, seconds).retry_after
    assert 60 / limit - 1e-3 <= retry_after <= 60 / limit + 1.001
    assert not limits.take("id", limit, now + retry_after)
