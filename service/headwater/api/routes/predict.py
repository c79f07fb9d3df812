"""POST /v1/predict"""

from headwater.api.dependencies import RuntimeDep, SettingsDep, StorageDep
from headwater.api.regression_dependencies import PredictionsDep, RegressionsDep
from headwater.api.routing import resource
from headwater.regression import saved_fits
from headwater.regression.predictions import encoder_of, read_rows
from headwater.regression.sample_reader import LoadedSample
from headwater.regression.text_columns import embed_texts
from headwater.schemas.predict import PredictReply, PredictRequest
from headwater_models.regression.model import Model
from headwater_models.regression.prediction import predict

router = resource("Regression", access="inference")


@router.post("/v1/predict", summary="Predict with a stored regression")
async def predict_rows(
    request: PredictRequest,
    pool: PredictionsDep,
    cache: RegressionsDep,
    storage: StorageDep,
    settings: SettingsDep,
    runtime: RuntimeDep,
) -> PredictReply:
    """Each row's value with its confidence and prediction intervals, or its class probabilities.

    A row that cannot be scored, such as one with a level that the fit never saw, keeps its place,
    with `value: null` and a `reason`.
    """
    settings.enforce("max_inputs", len(request.rows), param="rows")
    version = saved_fits.resolve(storage.catalog, request.model)

    def read() -> tuple[Model, LoadedSample, str]:
        model = cache.get(version)
        return model, read_rows(model, request.rows, settings), encoder_of(model, storage.catalog)

    model, reading, encoder = await pool.run(read)
    embedding = await embed_texts(runtime, encoder, reading.sample, reading.texts)
    results, notices = await pool.run(lambda: predict(model, embedding.sample, request.confidence))
    return PredictReply(
        model=version.name,
        version=version.version,
        precision="fp64",
        results=results,
        notices=[*reading.notices, *embedding.notices, *notices],
    )
