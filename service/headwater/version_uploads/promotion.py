"""Whether an uploaded version goes live.

Its own held-out texts stay on the server that trained it. So the two versions are compared on texts
that this server has, less those that the upload's hashes show it to have trained on.
"""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from headwater.classifiers.promotion import OTHER_TASK, predictor_of
from headwater.classifiers.stored_labels import as_examples, current_labels
from headwater.engine.kind import Decision
from headwater.errors import ModelUnavailableError
from headwater.jobs.context import JobContext
from headwater.language_models import promotion as language
from headwater.language_models.training_data import read_test_text
from headwater.regression import promotion as regression
from headwater.regression.loading import load_model, load_reply
from headwater.storage.catalog import Catalog
from headwater.storage.model_version import UPLOADED, ModelVersion
from headwater.tables.table import quoted
from headwater.taggers.promotion import answered
from headwater.version_uploads.contents import Contents
from headwater.versions.archive_format import SEEN_LINES
from headwater.versions.promotion import decide
from headwater_models.card import read_card
from headwater_models.classifier.data.class_sizes import class_sizes, short_classes
from headwater_models.classifier.data.examples import Examples
from headwater_models.classifier.evaluation.metrics import Outcome
from headwater_models.classifier.options import Target
from headwater_models.classifier.promotion import comparison
from headwater_models.classifier.promotion.safeguard_losses import off_topic_loss, target_loss
from headwater_models.classifier.promotion.shared_rows import Paired, SharedRows
from headwater_models.classifier.promotion.split_record import SplitRecord, held_sample
from headwater_models.classifier.recipes.calibration import NO_SIGNAL
from headwater_models.language.recipes.comparison import lost_ability
from headwater_models.language.recipes.corpus import Corpus
from headwater_models.language.recipes.evaluation import Evaluator
from headwater_models.tagger import comparison as tagger_comparison
from headwater_models.tagger.model import Tagger, stored_labels
from headwater_models.tagger.splits import KEYS, SeenKeys, read_held_texts

ADVICE = "Check it with POST /v1/evaluations and promote it, or upload with `promote=always`."
FEWEST_ROWS = 20
_SAFEGUARDS = {
    "abstain_below": "abstain_precision",
    "off_topic": "off_topic_rate",
    "target": "target",
}


@dataclass(frozen=True)
class Upload:
    job: JobContext
    name: str
    contents: Contents

    def promotion(self, policy: str) -> dict[str, Any]:
        kind = replace(self.job.kinds()[self.contents.kind], compare=Upload._compare)
        return decide(kind, self, self.job.storage.catalog, self.name, policy, self._objection)

    def report(self, _: float) -> None:
        self.job.report(0.8)

    def _compare(self, catalog: Catalog, live_folder: Path) -> Decision:
        live = catalog.stored_live(self.name)
        compare = _COMPARISONS.get(self.contents.kind)
        here = compare(self, live, live_folder) if compare and live else None
        return (
            here
            or (live and self._decided_before(live))
            or Decision(
                False,
                "This server has too few labelled texts that neither version is known to have "
                f"trained on, so the two cannot be compared. {ADVICE}",
            )
        )

    def _decided_before(self, live: ModelVersion) -> Decision | None:
        """The other server's comparison, if it was with the very version that is live here."""
        manifest, there = self.contents.manifest, self.contents.uploaded.promotion or {}
        origin = live.record.get(UPLOADED, {})
        if not (manifest and manifest.compared_with and there.get("metric")):
            return None
        if (origin.get("model"), origin.get("created")) != (manifest.model, manifest.compared_with):
            return None
        reason = f"The server that trained the two compared them. {there.get('reason')}"
        return Decision(there.get("promoted") is True, reason)

    def _objection(self, live: ModelVersion) -> str | None:
        """What the upload loses, which keeps it back whatever it scores."""
        with suppress(ModelUnavailableError):
            catalog, folder, record = (
                self.job.storage.catalog,
                self.contents.folder,
                self.contents.record,
            )
            live_folder = catalog.folder(live)
            if self.contents.kind == "tagger":
                return _lost_labels(stored_labels(folder), stored_labels(live_folder))
            if self.contents.kind == "classifier":
                ours, theirs = (predictor_of(catalog, f).description for f in (folder, live_folder))
                if ours.task != theirs.task:
                    return OTHER_TASK
                for rule, option in _SAFEGUARDS.items():
                    if getattr(theirs, rule) is not None and getattr(ours, rule) is None:
                        return f"It lacks the live version's `{option}`. {ADVICE}"
                for code in _failures(record) - _failures(live.record):
                    return f"Its report has the notice `{code}`, unlike the live one's. {ADVICE}"
                return _lost_labels(list(ours.labels), list(theirs.labels))
        return None


def _failures(record: dict[str, Any]) -> set[str]:
    codes = {notice["code"] for notice in record.get("notices", [])}
    return codes & {NO_SIGNAL, "precision_not_reached", "target_not_reached"}


def _lost_labels(ours: list[str], theirs: list[str]) -> str | None:
    lost = sorted(set(theirs) - set(ours))
    return f"It lacks {len(lost):,} of the live version's labels: {quoted(lost)}." if lost else None


def _decision(result: comparison.Comparison | tagger_comparison.Comparison) -> Decision:
    details = asdict(result)
    return Decision(details.pop("no_worse"), details.pop("reason"), details)


class _ScoredRows(SharedRows):
    """Rows that are new to both versions, and that both have already answered."""

    def __init__(self, paired: Paired) -> None:
        self._scored = paired

    def unseen(self) -> Paired:
        return self._scored

    def favouring_live(self) -> None:
        return None


def _compare_classifiers(new: Upload, live: ModelVersion, live_folder: Path) -> Decision | None:
    """On the live version's held-out rows, and the model's stored labels."""
    storage, folder = new.job.storage, new.contents.folder
    ours, theirs = (predictor_of(storage.catalog, one) for one in (folder, live_folder))
    task, pairs = ours.description.task, bool(ours.pairs)
    if task != theirs.description.task or theirs.pairs not in (None, pairs):
        return Decision(False, OTHER_TASK)
    own, record = SplitRecord.read(folder), SplitRecord.read(live_folder)
    if (own is None and read_card(folder)) or (record is None and read_card(live_folder)):
        return None  # a download from 0.1.x does not say what it trained on
    stored = [
        label
        for label in (current_labels(storage, new.name) if task != "numeric" else ())
        if (label.text[1] is not None) == pairs
        and (task == "multi_label" or len(label.labels) == 1)
    ]
    every = as_examples(stored, task) + (record.examples if record else Examples(task, [], [], []))
    known = {row.fingerprint: row.scores for row in record.scored} if record else {}
    ours_saw, theirs_saw = (
        one.trained_on(every) if one else [False] * len(every) for one in (own, record)
    )
    first = {key: at for at, key in reversed(list(enumerate(every.keys)))}  # a stored label wins
    unseen = every.take(
        [
            at
            for at in first.values()
            if not ours_saw[at] and (every.fingerprints[at] in known or not theirs_saw[at])
        ]
    )
    if len(examples := unseen.take(held_sample(unseen))) < FEWEST_ROWS:
        return None

    live_scores = theirs.scores(examples.texts, new.report)
    for at, key in enumerate(examples.fingerprints):
        live_scores[at] = known.get(key, live_scores[at])  # those of a fold that had not seen it
    new_outcome, live_outcome = (
        Outcome.of(model.description, scores, examples).under(target=None)
        for model, scores in (
            (ours, ours.scores(examples.texts, new.report)),
            (theirs, live_scores),
        )
    )
    places = list(range(len(examples)))
    paired = Paired(examples, new_outcome, live_outcome, [], places)
    options, earlier = new.contents.record.get("options", {}), live.record.get("options", {})
    precision = options.get("abstain_precision")
    same = bool(precision and precision == earlier.get("abstain_precision"))
    # Half of a class is always enough, so doubling asks for all the rows of a small one.
    sizes = class_sizes(every + every)
    result = comparison.compare(_ScoredRows(paired), sizes, same_abstention=same)
    if not result.no_worse and short_classes(class_sizes(examples), sizes):
        scores = f"it scores {result.new_score:.3g}, and the live version {result.live_score:.3g}"
        reason = f"On {result.rows:,} unseen rows {scores}, which does not show it to be no worse."
        result = replace(result, reason=f"{reason} {ADVICE}")
    loss = None
    if result.no_worse and (rate := options.get("off_topic_rate")):
        loss = off_topic_loss(replace(paired, dropped=places), ours, rate, new.report)
    if result.no_worse and (target := options.get("target")) and target == earlier.get("target"):
        loss = loss or target_loss(paired, ours, theirs, Target.model_validate(target))
    return _decision(replace(result, no_worse=False, reason=loss) if loss else result)


def _compare_taggers(new: Upload, live: ModelVersion, live_folder: Path) -> Decision | None:
    folder = new.contents.folder
    if read_card(folder) and not (folder / KEYS).exists():
        return None
    trained = SeenKeys.read(folder).trained
    unseen = {row.key: row for row in read_held_texts(live_folder) if row.key not in trained}
    if sum(len(row.spans) for row in unseen.values()) < tagger_comparison.LEAST_SPANS:
        return None
    ours, theirs = (
        answered(Tagger.load(one, "cpu"), list(unseen.values()), new.report)
        for one in (folder, live_folder)
    )
    return _decision(tagger_comparison.compare(ours, theirs, 0))


def _compare_language_models(new: Upload, live: ModelVersion, live_folder: Path) -> Decision | None:
    """On the live version's test text."""
    folder, storage = new.contents.folder, new.job.storage
    ours, theirs = Evaluator.open(folder), Evaluator.open(live_folder)
    if lost := lost_ability(ours, theirs):
        return Decision(False, f"{lost}. {ADVICE}")
    trained_here = "options" in live.record and UPLOADED not in live.record
    test = read_test_text(storage, live.record["options"]) if trained_here else []
    if not test or not ours.is_comparable(theirs, test):
        return None
    if read_card(folder) and not (folder / SEEN_LINES).exists():
        return None
    version = language.NewVersion(
        Corpus([], [], [], continuous=False),
        ours,
        ours.evaluate([], new.report),
        language.read_seen(folder),
        np.zeros(0, np.int64),
        lambda _: test,
        "cpu",
        new.report,
    )
    decision = language.compare(version, storage.catalog, live_folder)
    return decision if decision.details else None


def _compare_fits(new: Upload, live: ModelVersion, live_folder: Path) -> Decision:
    folder = new.contents.folder
    fit = regression.NewFit(load_model(folder), load_reply(folder).converged)
    return regression.compare(fit, new.job.storage.catalog, live_folder)


_COMPARISONS: dict[str, Callable[[Upload, ModelVersion, Path], Decision | None]] = {
    "classifier": _compare_classifiers,
    "tagger": _compare_taggers,
    "causal_lm": _compare_language_models,
    "masked_lm": _compare_language_models,
    "regression": _compare_fits,
}
