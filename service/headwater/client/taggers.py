"""A tagger's answers, as the client returns them."""

from headwater.client.display import Tabular, flatten
from headwater.client.results import Rows
from headwater.schemas.taggers import TagReply


class Taggings(TagReply, Tabular):
    def _rows(self) -> Rows:
        """One for each span."""
        results = enumerate(self.results)
        return ({"input": i} | flatten(span) for i, result in results for span in result.spans)
