"""Reranked documents, as the client returns them."""

from headwater.client.display import Tabular, flatten
from headwater.client.results import Rows
from headwater.schemas.rerank import RerankReply


class Reranking(RerankReply, Tabular):
    def _rows(self) -> Rows:
        return map(flatten, self.results)
