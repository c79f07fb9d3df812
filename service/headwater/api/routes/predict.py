"""POST /v1/predict"""

from fastapi import Response

from headwater.api.dependencies import AdminDep
from headwater.api.pictures import PICTURES, PictureDep
from headwater.api.regression_dependencies import PredictionsDep
from headwater.api.routing import resource
from headwater.regression import effect_plots, operations
from headwater.schemas.predict import PredictReply, PredictRequest

router = resource("Regression")


@router.post(
    "/v1/predict",
    summary="Predict with a stored regression",
    response_model=PredictReply,
    responses=PICTURES,
)
async def predict_rows(
    request: PredictRequest, context: PredictionsDep, admin: AdminDep, picture: PictureDep
) -> PredictReply | Response:
    """Each row's value with its confidence and prediction intervals, or its class probabilities.

    A row that cannot be scored, such as one with a level that the fit never saw, keeps its place,
    with `value: null` and a `reason`.
    """
    reply = await operations.predict(context, request, admin=admin)
    if picture:
        return await picture.draw(effect_plots.predictions, reply.results, request.confidence)
    return reply
