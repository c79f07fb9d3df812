"""Carries out `base: auto` at the start of a training job."""

from concurrent.futures import ThreadPoolExecutor, wait
from dataclasses import dataclass, field
from pathlib import Path

from pydantic import BaseModel

from headwater.classifiers.training_data import BaseCandidate, ClassifierSpec
from headwater.classifiers.training_run import load_encoder, word_pieces
from headwater.errors import InvalidError, ModelUnavailableError, NotFoundError
from headwater.jobs.context import REPORT_SECONDS, JobContext
from headwater_models.classifier.data.vocabulary import has_foreign_texts
from headwater_models.classifier.description import BaseVersion
from headwater_models.classifier.inference.encoder import Encoder
from headwater_models.classifier.recipes import base_trials
from headwater_models.classifier.recipes.problem import Problem
from headwater_models.classifier.report import BaseChoice, BaseTrial
from headwater_models.errors import InputError

DEFAULT_SLOWDOWN = 4  # the default budget, in latencies of the first candidate
# Latency grows more slowly than work, but by at least this share of it. So a default candidate that
# is sure to be too slow need not be downloaded.
_LEAST_GROWTH = 0.6


class ChosenBase(BaseModel):
    base: BaseVersion
    report: BaseChoice
    rows: list[int]
    """The positions of the examples that chose it."""


def choose_base(job: JobContext, spec: ClassifierSpec, problem: Problem) -> ChosenBase:
    """Checkpointed: another attempt may time or fetch differently, yet must use the same base."""
    if saved := job.load("base"):
        return ChosenBase.model_validate_json((saved / "base.json").read_bytes())
    rows = base_trials.sample_rows(problem)
    small = base_trials.sample_problem(problem, rows)
    trials = _Trials(job, problem, small, spec.request.max_latency_ms)
    table = [trial for one in spec.base_candidates if (trial := trials.run(one))]
    if not trials.scored:
        raise _no_base(table)
    name = base_trials.best(trials.scored)
    table = [
        one.model_copy(update={"status": "chosen"} if one.base == name else {}) for one in table
    ]
    [base] = [one.base for one in spec.base_candidates if one.base and one.name == name]
    report = BaseChoice(trials=table, rows=len(rows), max_latency_ms=trials.budget)
    chosen = ChosenBase(base=base, report=report, rows=rows)

    def write(folder: Path) -> None:
        (folder / "base.json").write_text(chosen.model_dump_json(), encoding="utf-8")

    job.save("base", write)
    return chosen


@dataclass
class _Trials:
    job: JobContext
    problem: Problem
    sample: Problem
    budget: float | None
    scored: dict[str, base_trials.Scored] = field(default_factory=dict)
    ms_per_work: float | None = None
    all_english: bool = False
    """Both as the first default candidate that loads shows them."""

    def run(self, candidate: BaseCandidate) -> BaseTrial | None:
        """None for the default multilingual candidate, if the texts have no need of it."""
        name, work = candidate.name, candidate.work
        if work and name == "multilingual" and self.all_english:
            return None
        if candidate.base is None:
            return BaseTrial(base=name, status="unavailable", reason=candidate.refusal)
        least = _LEAST_GROWTH * (work or 0) * (self.ms_per_work or 0)
        # An English vocabulary cuts other languages into more tokens, which inflates the estimate.
        if self.budget and least > self.budget and name != "multilingual":
            reason = f"By its size it would take over {least:.3g} ms, so it was not fetched."
            return BaseTrial(base=name, status="too_slow", reason=reason)
        try:
            encoder = self._load(candidate.base)
        except (ModelUnavailableError, NotFoundError, InputError) as error:
            return BaseTrial(base=name, status="unavailable", reason=error.message)

        latency = base_trials.latency_ms(encoder, self.problem.examples.texts)
        if work and not self.ms_per_work:
            self.ms_per_work, self.budget = (
                latency / work,
                self.budget or DEFAULT_SLOWDOWN * latency,
            )
            texts, unknown = self.sample.examples.texts, encoder.transformer.tokenizer.unknown_id
            self.all_english = not has_foreign_texts(texts, word_pieces(encoder), unknown)
        if self.budget and latency > self.budget:
            reason = "It takes longer than `max_latency_ms`."
            return BaseTrial(base=name, status="too_slow", latency_ms=latency, reason=reason)
        scored = self.scored[name] = base_trials.score(self.sample, encoder, latency, self.job)
        loss = float(scored.losses.mean())
        return BaseTrial(
            base=name, status="tried", score=scored.score, loss=loss, latency_ms=latency
        )

    def _load(self, base: BaseVersion) -> Encoder:
        downloader = ThreadPoolExecutor(1)
        folder = downloader.submit(self.job.storage.catalog.locate, base.source, base.revision)
        downloader.shutdown(wait=False)  # a cancelled job does not wait for its download
        while not wait([folder], timeout=REPORT_SECONDS).done:
            self.job.report(0)
        encoder = load_encoder(self.job, folder.result(), self.problem)
        if encoder.max_tokens < (self.problem.options.max_length or 0):
            raise InputError(f"It reads {encoder.max_tokens:,} tokens, fewer than `max_length`.")
        return encoder


def _no_base(table: list[BaseTrial]) -> InvalidError | ModelUnavailableError:
    if latencies := [trial.latency_ms for trial in table if trial.latency_ms]:
        return InvalidError(
            f"No candidate is within `max_latency_ms`: the fastest takes {min(latencies):.3g} ms "
            "on this worker. Raise it, or leave it out.",
            param="max_latency_ms",
        )
    causes = " ".join(f"`{trial.base}`: {trial.reason}" for trial in table)
    return ModelUnavailableError(
        f"No candidate of `base: auto` can be used. {causes}", param="base"
    )
