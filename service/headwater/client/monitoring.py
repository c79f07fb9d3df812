"""The client's methods for watching a classifier's traffic."""

from datetime import datetime
from typing import Any, Literal
from urllib.parse import quote

from headwater.client import results
from headwater.client.resources import Resources, path_of
from headwater.schemas.monitoring import Monitoring, MonitoringRequest


class MonitoringCalls(Resources):
    def monitoring(self, name: str) -> Monitoring:
        path = path_of("models", name) + "/monitoring"
        return Monitoring.model_validate(self._connection.get(path))

    def monitor(self, name: str, **settings: Any) -> Monitoring:
        """Turn monitoring on, or off with `sample=0`. Settings that are left out stay as they are,
        so changing one never deletes the kept texts."""
        now = self.monitoring(name).model_dump(include=set(MonitoringRequest.model_fields))
        body = now | {"sample": now["sample"] or 1.0} | settings
        reply = self._connection.send("PUT", path_of("models", name) + "/monitoring", json=body)
        return Monitoring.model_validate_json(reply.content)

    def traffic(
        self, name: str, since: float | datetime | None = None, **options: Any
    ) -> results.Traffic:
        """Counts, drift and live accuracy. `since` is a time, or seconds since 1970."""
        seconds = since.timestamp() if isinstance(since, datetime) else since
        reply = self._connection.get(_traffic(name), since=seconds, **options)
        return results.Traffic.model_validate(reply)

    def kept_texts(
        self,
        name: str,
        only: Literal["unfamiliar", "abstained"] | None = None,
        limit: int | None = None,
    ) -> results.KeptTexts:
        """The latest `limit` texts, or all of them."""
        reply = self._connection.get_pages(_traffic(name) + "/texts", limit, only=only)
        return results.KeptTexts.model_validate(reply)

    def disagreements(self, name: str, limit: int | None = None) -> results.Disagreements:
        """The latest `limit` texts that the shadow version answered differently, or all of them."""
        reply = self._connection.get_pages(_traffic(name) + "/disagreements", limit)
        return results.Disagreements.model_validate(reply)

    def delete_kept_text(self, name: str, prediction_id: str) -> None:
        self._connection.send("DELETE", f"{_traffic(name)}/texts/{quote(prediction_id, safe='')}")

    def delete_kept_texts(self, name: str) -> None:
        """The counts stay."""
        self._connection.send("DELETE", _traffic(name) + "/texts")

    def delete_traffic(self, name: str) -> None:
        """All that was recorded. The settings and the labels stay."""
        self._connection.send("DELETE", _traffic(name))


def _traffic(name: str) -> str:
    return path_of("models", name) + "/traffic"
