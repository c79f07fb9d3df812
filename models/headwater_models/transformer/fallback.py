"""Runs any other architecture through transformers, behind the `Network` interface."""

import copy
import inspect
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextvars import ContextVar
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from headwater_models.transformer.checkpoint import missing_weights, weight_files
from headwater_models.transformer.files import unsupported
from headwater_models.transformer.geometry import first_position, geometry_of
from headwater_models.transformer.kinds import Kind
from headwater_models.transformer.network import LayerTrace, Segment, check_fits, missing_head

_AUTO_CLASSES = {
    "classifier": "AutoModelForSequenceClassification",
    "causal_lm": "AutoModelForCausalLM",
    "masked_lm": "AutoModelForMaskedLM",
    "tagger": "AutoModelForTokenClassification",
    "encoder": "AutoModel",
}
_ENCODER_CLASSES = {
    "t5": "T5EncoderModel",
    "mt5": "MT5EncoderModel",
    "umt5": "UMT5EncoderModel",
    "longt5": "LongT5EncoderModel",
    "switch_transformers": "SwitchTransformersEncoderModel",
}
_BODY_OUTPUT: ContextVar[Any] = ContextVar("body_output")


def model_class(config: Any, kind: Kind) -> Any:
    """transformers' class for this kind. A T5 checkpoint may hold its encoder alone."""
    import transformers

    encoder_only = _ENCODER_CLASSES.get(config.model_type) if kind == "encoder" else None
    return getattr(transformers, encoder_only or _AUTO_CLASSES[kind])


@dataclass(eq=False)
class ReplayCache:
    """The tokens read so far, and transformers' cache of them, which is recomputed if missing."""

    ids: list[int] = field(default_factory=list)
    state: Any = None
    bytes_per_token: int = 0

    @property
    def length(self) -> int:
        return len(self.ids)

    @property
    def nbytes(self) -> int:
        return self.length * self.bytes_per_token

    def fork(self, length: int | None = None) -> "ReplayCache":
        # Some caches cannot be cropped: a sliding window has dropped its first tokens.
        whole = length is None or length == self.length
        state = copy.deepcopy(self.state) if whole else None
        return ReplayCache(self.ids[:length], state, self.bytes_per_token)


class TransformersNetwork:
    """Always fp32. Only sequences of equal length are batched, so there is no padding."""

    precision = "fp32"

    def __init__(self, folder: Path, config: Any, kind: Kind, device: torch.device) -> None:
        import transformers

        weight_files(folder)
        transformers.logging.disable_progress_bar()
        model, report = model_class(config, kind).from_pretrained(
            folder,
            dtype=torch.float32,
            use_safetensors=True,
            trust_remote_code=False,
            local_files_only=True,
            output_loading_info=True,
        )
        # An encoder's pooler and decoder are never run, so they may be absent.
        unused: tuple[str, ...] = ("pooler.",) if kind == "encoder" else ()
        if unused and model.config.is_encoder_decoder:
            unused += ("decoder.",)
        if missing := sorted(key for key in report["missing_keys"] if not key.startswith(unused)):
            raise missing_weights(missing)
        self._model = model.to(device).eval().requires_grad_(False)
        self._kind = kind
        self._device = device
        config = model.config.get_text_config()
        self._body = _body_of(model)
        # Other threads may be in the model, so each way of running it has a copy of its modules.
        self._eager = _sharing_weights(model)  # the fused kernels never form the attention maps
        self._head = _sharing_weights(model)
        # Some heads, such as OPT's, call the decoder inside their base model.
        inner = _body_of(self._head)
        getattr(inner, "decoder", inner).forward = lambda *_, **__: _BODY_OUTPUT.get()
        causal = kind == "causal_lm" or any(
            getattr(module, "is_causal", False) is True for module in self._body.modules()
        )
        self.geometry = geometry_of(config, causal=causal and getattr(config, "is_causal", True))
        self.nbytes = sum(parameter.nbytes for parameter in model.parameters())
        self._typed = getattr(config, "type_vocab_size", 0) > 1
        self._first_position = first_position(config)
        # transformers is renaming this argument, one architecture at a time.
        renamed = "cache" in inspect.signature(self._body.forward).parameters
        self._state_name = "cache" if renamed else "past_key_values"
        self._template = None
        if kind in ("causal_lm", "masked_lm"):
            self._template = self._body_output()
        if kind == "causal_lm":
            self._check_causal()

    def hidden(self, segments: Sequence[Segment], layer: int | None = None) -> list[Tensor]:
        return [states.cpu() for states in self.states(segments, layer)]

    def states(self, segments: Sequence[Segment], layer: int | None = None) -> list[Tensor]:
        depth = self.geometry.layers if layer is None else layer
        check_fits(self.geometry, segments, depth)
        inner = depth < self.geometry.layers
        states: dict[int, Tensor] = {}
        for group in _group_by_shape([None if segment.cache else segment for segment in segments]):
            output = self._body(**self._inputs(segments, group), output_hidden_states=inner)
            layer_states = output.hidden_states[depth] if inner else output.last_hidden_state
            states |= dict(zip(group, layer_states, strict=True))
        continued = [index for index, segment in enumerate(segments) if segment.cache]
        stepped = {index: self._continue(segments[index]) for index in continued}
        for index, (rows, state) in stepped.items():
            states[index] = rows
            cache = segments[index].cache
            assert isinstance(cache, ReplayCache)
            cache.ids, cache.state = [*cache.ids, *segments[index].ids], state
        return [states[index][list(one.wanted)] for index, one in enumerate(segments)]

    def hidden_by_layer(
        self, segments: Sequence[Segment], layer: int | None = None
    ) -> Iterator[list[Tensor] | None]:
        yield self.hidden(segments, layer)  # transformers' forward pass cannot be paused

    def logits(self, hidden: Tensor) -> Tensor:
        if self._template is None:
            raise missing_head("predicting tokens")
        # Heads differ (transforms, scaling, soft caps), and transformers cannot run one alone.
        # So run the whole model on one token, with the body's output replaced by these rows.
        output = copy.copy(self._template)
        output["last_hidden_state"] = hidden[None].to(self._device)
        one_token = torch.zeros(1, 1, dtype=torch.long, device=self._device)
        before = _BODY_OUTPUT.set(output)
        try:
            logits: Tensor = self._head(input_ids=one_token).logits[0]
        finally:
            _BODY_OUTPUT.reset(before)
        return logits.to(hidden.device)

    def class_logits(self, segments: Sequence[Segment]) -> Tensor:
        if self._kind != "classifier":
            raise missing_head("classifying")
        check_fits(self.geometry, segments, 0)
        # Decoder heads refuse a batch without a padding id, and BART's if EOS counts differ.
        unbatched = self.geometry.causal or self._model.config.is_encoder_decoder
        groups = (
            [[index] for index in range(len(segments))] if unbatched else _group_by_shape(segments)
        )
        return torch.stack(self._head_logits(segments, groups)).cpu()

    def token_logits(self, segments: Sequence[Segment]) -> list[Tensor]:
        if self._kind != "tagger":
            raise missing_head("tagging")
        check_fits(self.geometry, segments, 0)
        logits = self._head_logits(segments, _group_by_shape(segments))
        return [rows[list(one.wanted)].cpu() for rows, one in zip(logits, segments, strict=True)]

    def new_cache(self) -> ReplayCache:
        return ReplayCache(bytes_per_token=8 * self.geometry.layers * self.geometry.width)

    def trace(self, segment: Segment, depth: int | None = None) -> Iterator[LayerTrace]:
        check_fits(self.geometry, [segment], depth or 0)
        self._eager.set_attn_implementation("eager")
        output = _body_of(self._eager)(**self._inputs([segment], [0]), output_attentions=True)
        maps = getattr(output, "attentions", None) or ()
        square = (len(segment), len(segment))
        if len(maps) != self.geometry.layers or any(one.shape[2:] != square for one in maps):
            raise unsupported(
                "This architecture has no token-by-token attention map for each layer. "
                "Choose another model."
            )
        for one in maps[:depth]:
            yield LayerTrace(maps=one[0].cpu(), causal=self.geometry.causal)

    def word_table(self) -> Tensor:
        table: Tensor = self._model.get_input_embeddings().weight
        return table.cpu()

    def position_table(self) -> Tensor | None:
        for name, module in self._body.named_modules():
            if name.endswith(("position_embeddings", "embed_positions", "wpe")) and isinstance(
                module, torch.nn.Embedding
            ):
                return module.weight[getattr(module, "offset", self._first_position) :].cpu()
        return None

    def _head_logits(self, segments: Sequence[Segment], groups: list[list[int]]) -> list[Tensor]:
        logits: dict[int, Tensor] = {}
        for group in groups:
            batch = self._model(**self._inputs(segments, group)).logits
            logits |= dict(zip(group, batch, strict=True))
        return [logits[index] for index in range(len(segments))]

    def _continue(self, segment: Segment) -> tuple[Tensor, Any]:
        cache = segment.cache
        assert isinstance(cache, ReplayCache)
        # transformers updates the state in place, so detach it in case this pass fails.
        state, cache.state = cache.state, None
        ids = [*cache.ids, *segment.ids] if state is None else list(segment.ids)
        past = {} if state is None else {self._state_name: state}
        output = self._body(
            input_ids=torch.tensor([ids], device=self._device), use_cache=True, **past
        )
        return output.last_hidden_state[0, -len(segment) :], output.get(self._state_name)

    def _inputs(self, segments: Sequence[Segment], group: list[int]) -> dict[str, Tensor]:
        ids = torch.tensor([list(segments[index].ids) for index in group], device=self._device)
        inputs = {"input_ids": ids, "attention_mask": torch.ones_like(ids)}
        if self._typed and segments[group[0]].types is not None:
            types = [list(segments[index].types or ()) for index in group]
            inputs["token_type_ids"] = torch.tensor(types, device=self._device)
        return inputs

    def _check_causal(self) -> None:
        """A model that sees later tokens would give scores that mean nothing."""
        ids = torch.tensor([[5, 6, 7, 8], [5, 6, 9, 4]], device=self._device)
        first, second = self._body(input_ids=ids).last_hidden_state[:, :2]
        if (first - second).norm() > 1e-4 * first.norm():
            raise unsupported(
                "This model has a next-token head, but its attention also reads later tokens. Set "
                "`is_decoder` or `is_causal` in its config if it was trained left to right."
            )

    def _body_output(self) -> Any:
        """A sample output of the body. Raises if `logits` disagrees with the whole model."""
        ids = torch.arange(5, 9, device=self._device)[None]
        expected = self._model(input_ids=ids).logits[0]
        self._template = self._body(input_ids=ids)
        found = self.logits(self._template.last_hidden_state[0])
        if found.shape != expected.shape or not found.allclose(expected, atol=1e-3):
            raise unsupported(
                f"The head of a {self._model.config.model_type} model cannot be run apart from "
                "its body, so it cannot be served as a language model."
            )
        return self._template


def _body_of(model: Any) -> Any:
    """For an encoder-decoder, hidden states and attention come from the encoder."""
    return model.get_encoder() if model.config.is_encoder_decoder else model.base_model


def _sharing_weights(model: Any) -> Any:
    return copy.deepcopy(model, {id(parameter): parameter for parameter in model.parameters()})


def _group_by_shape(segments: Sequence[Segment | None]) -> list[list[int]]:
    groups = defaultdict(list)
    for index, segment in enumerate(segments):
        if segment is not None:
            groups[len(segment), segment.types is None].append(index)
    return list(groups.values())
