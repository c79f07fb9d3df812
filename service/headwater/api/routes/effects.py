"""POST /v1/regressions/effects"""

from fastapi import Response

from headwater.api.pictures import PICTURES, PictureDep
from headwater.api.regression_dependencies import FitsDep
from headwater.api.routing import resource
from headwater.regression import effect_plots
from headwater.regression.effects import effects
from headwater.schemas.effects import EffectsReply, EffectsRequest

router = resource("Regression")


@router.post(
    "/v1/regressions/effects",
    summary="Estimate a stored regression's effects",
    response_model=EffectsReply,
    responses=PICTURES,
)
async def regression_effects(
    request: EffectsRequest, context: FitsDep, picture: PictureDep
) -> EffectsReply | Response:
    """Average slopes, estimated marginal means or their contrasts, under the fit's own covariance.

    Means and contrasts follow R's emmeans, and need only the stored fit. Slopes read its data set
    again. The picture of means has a line for each level of `by`, with bands.
    """
    reply = await effects(context, request, curve=picture is not None)
    return await picture.draw(effect_plots.effects, reply) if picture else reply
