"""POST /v1/rerank and /v2/rerank"""

from headwater.api.dependencies import RuntimeDep
from headwater.api.routing import resource
from headwater.classifiers import rerank as operation
from headwater.schemas.rerank import RerankReply, RerankRequest

router = resource("Classifiers")


@router.post("/v2/rerank", summary="Rerank documents, for Cohere's ClientV2", name="rerank_v2")
@router.post("/v1/rerank", summary="Rerank documents")
async def rerank(request: RerankRequest, runtime: RuntimeDep) -> RerankReply:
    """Order documents by their relevance to a query, with a cross-encoder or a classifier of pairs.

    The score is the sigmoid of a model's one output, or the probability of its relevant label.
    """
    return await operation.rerank(runtime, request)
