"""POST /v1/correlations"""

from fastapi import Response

from headwater.api.pictures import PICTURES, PictureDep
from headwater.api.regression_dependencies import FitsDep
from headwater.api.routing import resource
from headwater.regression import plots
from headwater.regression.correlations import correlate_table
from headwater.schemas.correlations import CorrelationRequest
from headwater_models.regression.results import Correlations

router = resource("Regression")


@router.post(
    "/v1/correlations",
    summary="Correlate columns",
    response_model=Correlations,
    responses=PICTURES,
)
async def correlate(
    request: CorrelationRequest, context: FitsDep, picture: PictureDep
) -> Correlations | Response:
    """Pearson or Spearman correlations and covariances, with intervals and adjusted p-values.

    Each pair uses the rows that have both columns. The picture is a heat map that marks the pairs
    that are significant after adjustment.
    """
    result = await correlate_table(context, request)
    if picture is None:
        return result
    return await picture.draw(
        plots.correlations,
        result.columns,
        result.r,
        result.p_adjusted,
        alpha=round(1 - request.confidence, 12),
        method=request.method,
        adjustment=request.adjust.replace("_", "-"),
    )
