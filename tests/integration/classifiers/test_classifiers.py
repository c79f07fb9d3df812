"""Training classifiers over HTTP. Stored figures are checked against what is then served."""

import random
from pathlib import Path

import numpy as np
import pytest
from sklearn import metrics

from tests.support.calls import finish, ok, refusal, upload
from tests.support.classifiers import (
    CUES,
    as_csv,
    classify,
    codes,
    labelled,
    report,
    sentence,
    submit,
    train,
)

QUICK = {"epochs": 1, "dev_fraction": 0.2}
EXAMPLES = Path(__file__).parents[3] / "examples"


def texts(rows):
    return [row["text"] for row in rows]


def noisy(rows, every):
    swap = {"x": "y", "y": "z", "z": "x"}
    return [r | {"label": swap[r["label"]]} if at % every == 0 else r for at, r in enumerate(rows)]


@pytest.mark.parametrize(
    "options",
    [
        {"method": "head"},
        {"method": "head", "head": {"hidden": [16, 8], "batch_norm": True}, "epochs": 20},
        {"method": "finetune", "epochs": 1},
        {"method": "finetune", "epochs": 1, "base": "tiny-gpt2", "max_length": 8},
        {"method": "mlp", "epochs": 10},
        {"method": "cnn", "epochs": 3, "tune_vectors": True},
    ],
    ids=["linear", "mlp-head", "tuned", "tuned-decoder-in-windows", "mlp", "cnn"],
)
def test_the_report_describes_the_model_that_is_served(client, request, options):
    name, test = f"served-{request.node.callspec.id}", noisy(labelled(60, "xyz", seed=1), 7)
    test_dataset = upload(client, as_csv(test))
    rows = noisy(labelled(150, "xyz"), 11)
    result = train(client, name, rows, test_dataset=test_dataset, dev_fraction=0.2, **options)

    served, truth = classify(client, name, texts(test)), [row["label"] for row in test]
    chosen, probs = [r["label"] for r in served], [list(r["probs"].values()) for r in served]
    figures = result["metrics"]
    assert (result["measured_on"], result["method"]) == ("test", options["method"])
    assert figures["accuracy"] == metrics.accuracy_score(truth, chosen) > 0.5
    assert figures["log_loss"] == pytest.approx(metrics.log_loss(truth, probs), abs=1e-4)
    assert any(r["windows"] > 1 for r in served) == ("max_length" in options)
    full = report(client, name)
    assert full["test"]["confusion"]["counts"] == metrics.confusion_matrix(truth, chosen).tolist()
    assert full["history"] or full["penalty_path"]


@pytest.mark.slow
@pytest.mark.parametrize(
    "base",
    [
        *("tiny-roberta", "tiny-mpnet", "tiny-modernbert", "tiny-sentiment"),
        *("tiny-llama", "tiny-neox", "tiny-qwen"),
    ],
)
def test_any_encoder_or_decoder_can_be_tuned(client, base):
    rows, name = labelled(100), f"on-{base}"
    result = train(client, name, rows, base=base, method="finetune", test_fraction=0.2, **QUICK)
    test = [rows[row - 1] for row in ok(client.get(f"/v1/models/{name}/splits"))["test"]]
    served = classify(client, name, texts(test))
    loss = -np.mean([np.log(r["probs"][row["label"]]) for r, row in zip(served, test, strict=True)])
    assert result["metrics"]["log_loss"] == pytest.approx(loss, abs=1e-4)


def test_a_few_rows_are_cross_validated_and_then_all_trained_on(client):
    result = train(client, "few", labelled(20))
    splits = ok(client.get("/v1/models/few/splits"))
    assert result["measured_on"] == "cross_validation"
    assert splits["train"] == sorted(row for fold in splits["folds"] for row in fold)
    assert len(splits["train"]) == result["metrics"]["rows"] == 20
    assert len(report(client, "few")["fold_scores"]) == 5


def test_auto_publishes_a_head_first_and_then_keeps_the_better(client):
    # Which of two letters comes first is beyond this frozen encoder's mean, and easy once tuned.
    generator = random.Random(0)
    rows = [
        {"text": f"{label} {sentence(generator, {'x': 'y', 'y': 'x'}[label])}", "label": label}
        for label in "xy" * 150
    ]
    options = {"method": "auto", "dev_fraction": 0.2, "epochs": 8, "learning_rate": 2e-3}
    result = train(client, "auto", rows, **options)
    head, tuned = result["trials"]
    assert tuned["kept"] and tuned["dev_loss"] < head["dev_loss"]
    assert result["version"] == ok(client.get("/v1/models/auto"))["version"] == 2
    assert report(client, "auto@1")["method"] == "head"


@pytest.mark.slow
def test_auto_keeps_its_first_version_when_tuning_does_harm(client):
    options = {"method": "auto", "epochs": 15, "learning_rate": 2e-3, "early_stopping": False}
    rows = noisy(labelled(120, "xyz"), 4)  # the wrong labels get learnt by heart
    result = train(client, "harmed", rows, dev_fraction=0.4, test_fraction=0, **options)
    assert (result["version"], result["method"]) == (1, "head")
    assert [trial["kept"] for trial in result["trials"]] == [True, False]
    assert len(ok(client.get("/v1/models/harmed"))["versions"]) == 1


@pytest.mark.slow
def test_much_text_gets_its_first_head_from_a_sample(client):
    rows = [row | {"text": row["text"] + " " * 6000} for row in labelled(200)]
    result = train(client, "sampled", rows, method="auto", **QUICK)
    first, last = report(client, "sampled@1"), report(client, "sampled")
    assert "sampled" in codes(first) - codes(last) and last["version"] == result["version"] == 2
    assert first["data"]["train_rows"] < 0.7 * last["data"]["train_rows"]


def test_a_diverging_job_fails_with_advice_and_leaves_the_live_version(client):
    train(client, "diverges", labelled(100))
    wild = submit(client, "diverges", labelled(100), method="finetune", learning_rate=1e3, **QUICK)
    error = finish(client, wild)["error"]
    assert error["code"] == "diverged" and "learning_rate" in error["message"]
    assert len(ok(client.get("/v1/models/diverges"))["versions"]) == 1


@pytest.mark.parametrize("layout", ["joined", "columns"])
def test_several_labels_a_row(client, layout):
    generator = random.Random(0)
    sets = [[label for label in "xyz" if generator.random() < 0.4] for _ in range(150)]
    rows = [
        {"text": sentence(generator, *map(CUES.get, labels)), "label": " | ".join(labels)}
        | {label: int(label in labels) for label in "xyz"}
        for labels in sets
    ]
    columns = {"label_column": list("xyz")} if layout == "columns" else {}
    train(client, f"tags-{layout}", rows, **columns)
    served = classify(client, f"tags-{layout}", texts(rows))
    assert np.mean([sorted(r["labels"]) == s for r, s in zip(served, sets, strict=True)]) > 0.8


def test_a_numeric_target_is_served_on_its_own_scale(client):
    generator = random.Random(0)
    counts = [generator.randrange(9) for _ in range(150)]
    rows = [
        {"text": sentence(generator, *"x" * n, words=12 - n), "label": 5000.5 + 100 * n}
        for n in counts
    ]
    result = train(client, "price", rows, method="finetune", test_fraction=0.2, **QUICK)
    test = [rows[row - 1] for row in ok(client.get("/v1/models/price/splits"))["test"]]
    values = [r["value"] for r in classify(client, "price", texts(test))]
    rmse = metrics.root_mean_squared_error([row["label"] for row in test], values)
    assert result["metrics"]["rmse"] == pytest.approx(rmse, rel=1e-3)
    assert rmse < result["metrics"]["baseline_rmse"] / 2
    assert "task_inferred" in codes(result)


def test_labels_too_far_from_zero_for_fp32_are_served_in_full(client):
    rows = [row | {"label": 1.7e9 + (row["label"] == "y")} for row in labelled(40)]
    train(client, "stamps", rows, task="numeric")
    values = [result["value"] for result in classify(client, "stamps", texts(rows))]
    assert np.abs(np.subtract(values, [row["label"] for row in rows])).mean() < 0.3


@pytest.mark.parametrize("method", ["head", "mlp"])
@pytest.mark.slow
def test_a_pair_column_is_found_and_read(client, method):
    rows = [
        row | {"text": f"a {at}", "text_pair": row["text"]} for at, row in enumerate(labelled(80))
    ]
    train(client, f"pairs-{method}", rows, method=method, dev_fraction=0.2)
    pairs = [{"text": "a 1", "text_pair": f"a b {cue} c d e"} for cue in ("x x x", "y y y")]
    assert [r["label"] for r in classify(client, f"pairs-{method}", pairs)] == ["x", "y"]


def test_labels_stay_as_they_were_typed(client):
    names = {"x": "007", "y": "None", "z": "1.10"}
    train(client, "typed", [row | {"label": names[row["label"]]} for row in labelled(30, "xyz")])
    assert list(classify(client, "typed", "a")[0]["probs"]) == ["007", "1.10", "None"]


def test_a_test_set_may_spell_the_labels_differently(client):
    test = [row | {"label": row["label"].upper()} for row in labelled(20, seed=1)]
    result = train(client, "spelled", labelled(40), test_dataset=upload(client, as_csv(test)))
    assert result["metrics"]["accuracy"] > 0.8 and "unknown_labels" not in codes(result)


def test_a_baseline_reads_a_glove_file(client):
    glove = '" 0.1 0.1\n, 0.2 0.2\nx 1 0\ny 0 1\n' + "".join(f"{w} 0.1 0.1\n" for w in "abcd")
    vectors = upload(client, glove, format="text")
    result = train(
        client, "glove", labelled(60), method="mlp", word_vectors=vectors, dev_fraction=0.2
    )
    assert [r["label"] for r in classify(client, "glove", ["X a unseen", "y"])] == ["x", "y"]
    assert "vocabulary_mismatch" in codes(result)


def test_an_abstaining_model_answers_only_above_its_threshold(client):
    generator = random.Random(0)
    vague = [{"text": sentence(generator, words=8), "label": label} for label in "xy" * 30]
    rows = labelled(140) + vague
    train(client, "shy", rows, abstain_precision=0.9)
    full, served = report(client, "shy"), classify(client, "shy", texts(rows))
    threshold = full["abstain_below"]
    assert all((r["label"] is None) == (r["prob"] < threshold) for r in served)
    [row] = [row for row in full["dev"]["coverage"] if row["threshold"] == threshold]
    assert row["precision"] >= 0.9 and 0.5 < row["coverage"] < 1


def test_the_users_split_is_kept_and_only_its_unseen_rows_are_scored(client):
    roles = ["train"] * 40 + ["Validation"] * 10 + ["test"] * 10
    rows = [row | {"part": role} for row, role in zip(labelled(60), roles, strict=True)]
    rows.append(rows[0] | {"text": rows[0]["text"].upper() + ".", "part": "test"})
    rows.append(rows[1] | {"part": "dev"})
    result = train(client, "own", rows, split_column="part")
    full, splits = report(client, "own"), ok(client.get("/v1/models/own/splits"))
    assert (splits["dev"], splits["test"]) == ([*range(41, 51), 62], list(range(51, 62)))
    assert full["data"]["test_overlap"] == 1 and "test_overlap" in codes(result)
    assert full["metrics"]["rows"] == full["dev"]["metrics"]["rows"] == 10
    assert full["test_without_overlap"] == full["metrics"]


@pytest.mark.parametrize("param", ["dev_dataset", "test_dataset"])
def test_held_out_rows_that_all_repeat_training_rows_are_refused(client, param):
    copies = upload(client, as_csv([row | {"text": f"“{row['text']}”"} for row in labelled(9)]))
    error = refusal(submit(client, "refused", labelled(20), **{param: copies}))
    assert (error["code"], error["param"]) == ("no_unseen_rows", param)


@pytest.mark.slow
def test_the_test_set_has_no_effect_on_the_model(client):
    answers = []
    for name, test in [
        ("blind-a", labelled(20, seed=1)),
        ("blind-b", noisy(labelled(40, seed=2), 1)),
    ]:
        train(client, name, labelled(60), test_dataset=upload(client, as_csv(test)))
        answers.append(classify(client, name, "a b c")[0]["prob"])
    assert answers[0] == pytest.approx(answers[1], abs=1e-4)


def test_a_row_keeps_its_split_when_the_file_grows_and_is_shuffled(client):
    def held_out(rows):
        train(client, "grows", rows, dev_fraction=0.2, promote="always")
        splits = ok(client.get("/v1/models/grows/splits"))
        return {
            rows[row - 1]["text"]: role
            for role in splits
            if role != "folds"
            for row in splits[role]
        }

    before, grown = held_out(labelled(100)), labelled(160)
    random.Random(0).shuffle(grown)
    assert before.items() <= held_out(grown).items()


def test_the_report_names_a_mislabelled_row_and_the_record_does_not(client):
    rows = labelled(80)
    rows[16] = rows[16] | {"label": "y"}
    result = train(client, "suspect", rows)
    first = report(client, "suspect")["mislabeled"][0]
    assert (first["row"], first["text"], first["predicted"]) == (17, rows[16]["text"], ["x"])
    assert rows[16]["text"] not in client.get("/v1/models/suspect").text + str(result)
    for plot in ("learning_curve", "roc", "confusion", "calibration"):
        picture = client.get(
            "/v1/models/suspect/report", params={"plot": plot}, headers={"Accept": "image/svg+xml"}
        )
        assert picture.headers["content-type"] == "image/svg+xml"


def with_cell(at, **cells):
    return [row | cells if row_at == at else row for row_at, row in enumerate(labelled(12), 1)]


@pytest.mark.parametrize(
    ("rows", "options", "param", "phrase"),
    [
        (labelled(12), {"text_column": "txet"}, "text_column", "`text`"),
        (labelled(12), {"label_column": "text"}, "label_column", "same column"),
        (labelled(12, "x"), {}, "label_column", "single class"),
        (labelled(3), {}, "dataset", "too little"),
        (with_cell(5, label=""), {}, "label_column", "row 5"),
        (with_cell(7, text=" "), {}, "text_column", "row 7"),
        (labelled(12), {"task": "numeric"}, "label_column", "holds text"),
        (labelled(12), {"split_column": "label"}, "split_column", "rows 1, 2"),
        (labelled(12), {"dev_fraction": 0.01}, "dev_fraction", "none for the dev"),
        (labelled(12), {"max_length": 65}, "max_length", "64"),
        (
            labelled(12),
            {"task": "multi_label", "abstain_precision": 0.9},
            "abstain_precision",
            "one",
        ),
        ([r | {"label": f"id{at}"} for at, r in enumerate(labelled(30))], {}, "label_column", "30"),
    ],
)
def test_bad_data_is_refused_before_it_is_queued(client, rows, options, param, phrase):
    error = refusal(submit(client, "refused", rows, **options))
    assert error["param"] == param and phrase in error["message"]


def test_bad_rows_can_be_skipped(client):
    result = train(client, "skips", with_cell(5, label=""), skip_bad_rows=True)
    assert result["metrics"]["rows"] == 11 and "rows_skipped" in codes(result)


def test_names_and_bases_are_checked_before_queueing(client):
    rows = labelled(12)
    train(client, "no-base", rows)
    assert refusal(submit(client, "refused", rows, base="no-base"))["code"] == "wrong_model_kind"
    assert refusal(submit(client, "refused", rows, base="nothing"), 404)["param"] == "base"
    assert refusal(submit(client, "minilm", rows), 409)["param"] == "name"
    vectors = upload(client, "a 1 2\nb 3\n", format="text")
    assert (
        "Row 2"
        in refusal(submit(client, "refused", rows, method="cnn", word_vectors=vectors))["message"]
    )


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"method": "finetune"}, "`processes`"),
        ({"method": "head", "processes": 2}, "method: head"),
        ({"method": "cnn", "processes": 2}, "method: cnn"),
        ({"method": "auto", "processes": 2, "head": {"batch_norm": True}}, "batch_norm"),
        ({"method": "auto", "processes": 2, "labels": ["x", "y", "z"]}, "`labels`"),
    ],
)
def test_options_that_cannot_be_sharded_are_refused_by_name(client, options, words):
    error = refusal(submit(client, "unsharded", labelled(40), shard=True, **options))
    assert error["param"] == "shard"
    assert words in error["message"]


@pytest.mark.parametrize("paired", [False, True], ids=["copies", "sharded-pairs"])
@pytest.mark.slow
def test_two_processes_give_the_curve_of_one(client, paired):
    rows = [row | ({"text_pair": "a b x"} if paired else {}) for row in labelled(100)]
    curves = []
    for processes in (1, 2):
        name = f"parallel-{processes}{'-pairs' * paired}"
        options = {"processes": processes, "shard": paired and processes > 1}
        result = train(client, name, rows, method="finetune", **options, **QUICK)
        assert len(result["peak_memory"]) == processes
        curves.append([point["train_loss"] for point in report(client, name)["history"]["curve"]])
    assert curves[0] == pytest.approx(curves[1], rel=1e-3)


@pytest.mark.pretrained
def test_ten_examples_a_class_are_enough_and_explanations_are_faithful(client):
    import polars as pl

    reviews = pl.read_csv(EXAMPLES / "reviews.csv")
    few = reviews.group_by("label", maintain_order=True).head(10)
    result = train(client, "ten", few.to_dicts(), base="minilm")
    assert "vocabulary_mismatch" not in codes(result)
    rest = reviews.join(few, on="text", how="anti")
    served = classify(client, "ten", rest["text"].to_list(), explain=True)
    assert np.mean([r["label"] for r in served] == rest["label"].to_numpy()) > 0.7

    # Comprehensiveness (DeYoung et al. 2020): the top words together matter more than others do.
    def fall(choose):
        cut = []
        for words in (r["explanation"] for r in served):
            gone = choose(words)
            cut.append(" ".join(word["word"] for word in words if word not in gone))
        after = classify(client, "ten", cut)
        return np.mean(
            [r["prob"] - a["probs"][r["label"]] for r, a in zip(served, after, strict=True)]
        )

    generator = random.Random(0)
    top = fall(lambda words: sorted(words, key=lambda word: -word["contribution"])[:2])
    assert top > 0.1 and top > 2 * fall(lambda words: generator.sample(words, 2))


@pytest.mark.pretrained
@pytest.mark.slow
def test_a_notice_points_foreign_text_to_the_multilingual_base(client):
    words = ["Überraschend", "schlechte", "Verarbeitung", "wunderbar", "geliefert", "Gehäuse"]
    rows = [{"text": f"{a} {b}", "label": int(a < b)} for a in words for b in words[:3]]
    notices = train(client, "german", rows, base="minilm")["notices"]
    assert any("multilingual" in notice["message"] for notice in notices)
