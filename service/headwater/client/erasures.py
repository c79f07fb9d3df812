"""The client's method that erases a text."""

from typing import Any

from headwater.client.resources import Resources
from headwater.schemas.jobs import Job


class ErasureCalls(Resources):
    def erase(self, containing: str, *, wait: bool = True, **fields: Any) -> Job:
        """Erase every stored text that holds this string. `dry_run=True` shows what would go."""
        return self._submit("v1/erasures", {"containing": containing} | fields, wait)
