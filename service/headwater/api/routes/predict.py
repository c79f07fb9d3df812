"""POST /v1/predict"""

from headwater.api.dependencies import AdminDep
from headwater.api.regression_dependencies import PredictionsDep
from headwater.api.routing import resource
from headwater.regression import operations
from headwater.schemas.predict import PredictReply, PredictRequest

router = resource("Regression", access="inference")


@router.post("/v1/predict", summary="Predict with a stored regression")
async def predict_rows(
    request: PredictRequest, context: PredictionsDep, admin: AdminDep
) -> PredictReply:
    """Each row's value with its confidence and prediction intervals, or its class probabilities.

    A row that cannot be scored, such as one with a level that the fit never saw, keeps its place,
    with `value: null` and a `reason`.
    """
    return await operations.predict(context, request, admin=admin)
