"""Scores a new version and the live one on the same rows."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from headwater_models.classifier.data.examples import Examples
from headwater_models.classifier.evaluation.metrics import Outcome
from headwater_models.classifier.inference.predictor import Predictor
from headwater_models.classifier.promotion.split_record import SplitRecord, held_sample
from headwater_models.classifier.recipes.calibration import Calibrated
from headwater_models.duplicates import copy_groups

Scores = Sequence[float]


@dataclass(frozen=True)
class Paired:
    """Both versions' outcomes on the same rows."""

    examples: Examples
    new: Outcome
    live: Outcome
    dropped: list[int]
    """The positions of the live version's held-out rows that the new data lack."""
    earlier: list[int]
    """The positions of all the live version's held-out rows."""


@dataclass(frozen=True)
class _Row:
    new: Scores | None
    live: Scores | None
    """Each version's held-out scores. None where the stored model is still to be run."""
    unseen: bool
    """Whether the live version's scores are those of a model that saw no copy of the text."""
    dropped: bool


class SharedRows:
    """The held-out rows of either version that the new one did not train on.

    The live version's rows count too, so that a model of a few new rows does not win by forgetting
    the rest. Where the new data have the same text, their label is used. An imported model has no
    `record`, and is taken to have seen none of the rows.
    """

    def __init__(
        self,
        calibrated: Calibrated,
        new: Predictor,
        live: Predictor,
        record: SplitRecord | None,
        report: Callable[[float], None],
    ) -> None:
        self._new, self._live, self._report = new, live, report
        data, split = calibrated.problem.examples, calibrated.problem.split
        every = data + record.examples if record else data
        groups = copy_groups(every.texts)
        stored, unseen = _live_scores(record, every, groups)
        held_out, dev = calibrated.candidate.held_out.rows, calibrated.dev
        rows = {
            at: _Row(scores, stored[at], unseen[at], dropped=False)
            for at, scores in zip(held_out, dev.scores if dev else (), strict=True)
        }
        trained, present = {groups[at] for at in split.train}, set(data.keys)
        for at in range(len(data), len(every)):
            if groups[at] not in trained and every.keys[at] not in present:
                rows[at] = _Row(None, stored[at], unseen[at], dropped=True)
        # A row that is repeated is no more evidence than one that is not.
        distinct = {(every.fingerprints[at], every.truths[at]): at for at in reversed(rows)}
        self._every, self._rows = every, {at: rows[at] for at in sorted(distinct.values())}

    def unseen(self) -> Paired | None:
        """On the rows that neither version trained on."""
        return self._paired(at for at, row in self._rows.items() if row.unseen)

    def favouring_live(self) -> Paired | None:
        """On those rows, and on the others that the live version trained on."""
        return self._paired(self._rows)

    def _paired(self, positions: Iterable[int]) -> Paired | None:
        parts: dict[bool, list[int]] = {False: [], True: []}
        for at in positions:
            parts[self._rows[at].dropped].append(at)
        kept = [part[at] for part in parts.values() for at in held_sample(self._every.take(part))]
        if not kept:
            return None
        examples, rows = self._every.take(kept), [self._rows[at] for at in kept]
        return Paired(
            examples,
            self._outcome(self._new, examples, [row.new for row in rows]),
            self._outcome(self._live, examples, [row.live for row in rows]),
            [place for place, row in enumerate(rows) if row.dropped],
            [place for place, row in enumerate(rows) if row.live is not None],
        )

    def _outcome(self, model: Predictor, examples: Examples, known: list[Scores | None]) -> Outcome:
        texts = [text for text, row in zip(examples.texts, known, strict=True) if row is None]
        fresh = iter(model.scores(texts, self._report))
        scores = np.array([next(fresh) if row is None else row for row in known])
        # A target's threshold is the user's choice, not the model's merit, and is judged apart.
        return Outcome.of(model.description, scores, examples).under(target=None)


def _live_scores(
    record: SplitRecord | None, examples: Examples, groups: list[int]
) -> tuple[list[Scores | None], list[bool]]:
    """The live version's stored scores for each example, and whether it can be scored unseen."""
    if record is None:
        return [None] * len(examples), [True] * len(examples)
    by_text = {row.text: row.scores for row in record.held}
    by_fingerprint = {row.fingerprint: row.scores for row in record.scored}
    key_counts = Counter(row.key for row in record.scored)
    by_key = {row.key: row.scores for row in record.scored if key_counts[row.key] == 1}
    trained: defaultdict[int, set[int]] = defaultdict(set)  # each group's trained fingerprints
    for at in np.flatnonzero(record.trained_on(examples)):
        trained[groups[at]].add(examples.fingerprints[at])
    copies_held_together = record.trained_keys is not None

    stored: list[Scores | None] = []
    unseen = []
    rows = zip(examples.texts, examples.fingerprints, examples.keys, groups, strict=True)
    for text, fingerprint, key, group in rows:
        scores = by_text.get(text) or by_fingerprint.get(fingerprint) or by_key.get(key)
        copies = trained.get(group, set())
        stored.append(scores)
        unseen.append((copies_held_together or copies <= {fingerprint}) if scores else not copies)
    return stored, unseen
