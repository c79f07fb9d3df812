"""A request for effects, checked against a model: its scale, and the columns that it needs."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

from headwater_models.errors import InputError
from headwater_models.regression.design.terms import listing
from headwater_models.regression.effects import scales
from headwater_models.regression.effects.predictor import LinearPredictor
from headwater_models.regression.effects.records import EffectOptions, ScaleName
from headwater_models.regression.model import Model
from headwater_models.regression.numerics.blocks import Indices


@dataclass(frozen=True)
class EffectPlan:
    model: Model
    options: EffectOptions

    def __post_init__(self) -> None:
        options = self.options
        for param, names in (
            ("variable", options.variables),
            ("by", options.groups),
            ("at", options.at),
        ):
            self._check_columns(names, param)
        if not self.variables:
            message = f"Set `variable` to a predictor of this fit: {self._usable}."
            raise InputError(message, code="missing_field", param="variable")
        if both := [name for name in options.groups if name in options.variables]:
            message = f"{listing(both)} is in `variable`. Set `by` to another predictor."
            raise InputError(message, code="incompatible_options", param="by")
        if options.adjust == "tukey" and options.kind != "contrasts":
            message = "Tukey's adjustment is for contrasts. Set `adjust` to holm or bonferroni."
            raise InputError(message, code="incompatible_options", param="adjust")

    @cached_property
    def inputs(self) -> list[str]:
        """The columns of the fixed effects and of the offset."""
        specification = self.model.outcome.specification
        factors = [*specification.factors, *filter(None, [specification.offset])]
        return list(dict.fromkeys(column for factor in factors for column in factor.sources))

    @cached_property
    def variables(self) -> list[str]:
        if self.options.variables or self.options.kind != "slopes":
            return self.options.variables
        factors = (f for f in self.model.outcome.specification.factors if f.role != "text")
        columns = dict.fromkeys(column for factor in factors for column in factor.sources)
        return [column for column in columns if column not in self.options.groups]

    @property
    def scale_name(self) -> ScaleName:
        on_response = self.options.kind == "slopes" or self.model.outcome.family.per_class
        return self.options.scale or ("response" if on_response else "link")

    @cached_property
    def scale(self) -> scales.Scale:
        """On which predictions are averaged. As in emmeans, one mean is back-transformed later."""
        outcome = self.model.outcome
        later = self.options.kind != "slopes" and outcome.family.one_mean
        on_link = self.scale_name == "link" or later
        return scales.link_scale(outcome) if on_link else scales.response_scale(outcome)

    @cached_property
    def back_transform(self) -> scales.BackTransform | None:
        wanted = self.options.kind != "slopes" and self.scale_name == "response"
        return scales.back_transform(self.model.outcome) if wanted and self.scale.linear else None

    @cached_property
    def predictor(self) -> LinearPredictor:
        groups = self.options.kind == "slopes" and self.options.random_effects
        groups = groups and not self.scale.linear
        return LinearPredictor.of(self.model, with_offset=not self.holds_offset, with_groups=groups)

    @property
    def holds_offset(self) -> bool:
        """As in emmeans, an offset is at its mean, unless the request names its columns."""
        options, offset = self.options, self.model.outcome.specification.offset
        named = {*options.at, *options.variables, *options.groups}
        return bool(offset and options.kind != "slopes" and named.isdisjoint(offset.sources))

    @property
    def constant(self) -> float:
        """What every mean on the link scale has besides its columns."""
        if not self.holds_offset:
            return self.model.outcome.variable.center
        assert self.model.description and self.model.description.offset is not None
        return self.model.description.offset

    @property
    def only_differences(self) -> bool:
        """Whether all that does not change with the variable cancels."""
        return self.options.kind == "contrasts" and self.scale.linear and not self.back_transform

    @cached_property
    def columns(self) -> Indices:
        """The design's columns that matter."""
        predictor = self.predictor
        return predictor.reading(self.variables) if self.only_differences else predictor.everything

    @cached_property
    def needed(self) -> list[str]:
        """The table's columns that matter."""
        read = {name for index in self.columns for name in self.predictor.sources[index]}
        read |= {*self.variables, *self.options.groups}
        return [column for column in self.inputs if column in read]

    @property
    def undescribed(self) -> list[str]:
        """The columns whose means it needs, and which the stored fit lacks."""
        described = self.model.description
        known = {*self.options.at, *self.model.layout.declared.levels}
        known |= {*described.numbers, *described.vectors} if described else set()
        lacking = [column for column in self.needed if column not in known]
        offset = self.model.outcome.specification.offset
        unknown_offset = not self.only_differences and not (
            described and described.offset is not None
        )
        if offset and self.holds_offset and unknown_offset:
            lacking += offset.sources
        return list(dict.fromkeys(lacking))

    @property
    def _usable(self) -> str:
        texts = self.model.outcome.specification.columns("text")
        return listing([name for name in self.inputs if name not in texts], 30) or "it has none"

    def _check_columns(self, names: Iterable[str], param: str) -> None:
        specification = self.model.outcome.specification
        texts, inputs = specification.columns("text"), set(self.inputs)
        for name in (name for name in names if name in texts or name not in inputs):
            cause = "is not a predictor of this fit"
            if name in texts:
                cause = "is a text, which has no levels and no slope"
            elif name in specification.inputs:
                cause = "is only in this fit's random effects"
            raise InputError(
                f"{listing([name])} {cause}. In `{param}`, name a fixed effect's column: "
                f"{self._usable}.",
                code="unknown_column",
                param=param,
            )
