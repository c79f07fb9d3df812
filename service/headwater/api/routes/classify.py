"""POST /v1/classify"""

from headwater.api.dependencies import RuntimeDep
from headwater.api.routes.monitoring import RecorderDep
from headwater.api.routing import resource
from headwater.classifiers import classify as operation
from headwater.schemas.classify import ClassifyReply, ClassifyRequest

router = resource("Classifiers")


@router.post("/v1/classify", summary="Classify texts")
async def classify(
    request: ClassifyRequest, runtime: RuntimeDep, recorder: RecorderDep
) -> ClassifyReply:
    """Label texts or pairs of texts with a pretrained classifier or one trained here.

    A single-label model gives `label` and `prob`, a multi-label one `labels`, and a numeric one
    `value`. A text gets the same answer whatever else is in its request or its batch.
    """
    return await operation.classify(runtime, request, recorder.observe)
