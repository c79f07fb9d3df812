import numpy as np
import pandas as pd
import statsmodels.formula.api as smf

from headwater import Client


def test_a_frames_categories_are_fitted_and_drawn_in_their_order(server):
    rng = np.random.default_rng(0)
    doses = ["none", "low", "high"]
    frame = pd.DataFrame(
        {
            "y": rng.normal(size=40),
            "cyl": pd.Categorical(rng.choice([4, 6, 12], 40)),
            "dose": pd.Categorical(rng.choice(doses, 40), doses, ordered=True),
            "age": pd.cut(rng.uniform(1, 20, 40), [0, 5, 10, 20]),
        }
    )
    with Client(server.url) as api:
        for name in ("cyl", "dose", "age"):
            table = api.fit(frame, f"y ~ {name}").to_pandas()
            np.testing.assert_allclose(
                table["estimate"], smf.ols(f"y ~ {name}", frame).fit().params
            )

        formula = "y ~ cyl + dose + age"
        api.fit(frame, formula, name="client-categories")
        predicted = api.predict("client-categories", frame).to_polars()["value"]
        np.testing.assert_allclose(predicted, smf.ols(formula, frame).fit().fittedvalues)
        api.delete_model("client-categories", force=True)

        dataset = api.upload(frame)
        for options in ({"column": "dose"}, {"column": "y", "plot": "bar", "by": "dose"}):
            picture = api.plot_dataset(dataset, **options).decode()
            assert sorted(doses, key=lambda dose: picture.index(f">{dose}<")) == doses
