"""The next token with chosen heads switched off, and as each layer would predict it."""

from collections.abc import Sequence
from dataclasses import replace

from headwater.engine.runtime import Runtime
from headwater.errors import InvalidError
from headwater.language_models.causal_runner import CausalRunner
from headwater.schemas.indices import from_start
from headwater.schemas.next_token import Head
from headwater_models.inspection.interventions import logit_lens, without_heads
from headwater_models.language.decoder import Decoder
from headwater_models.language.prefix_cache import Prefix
from headwater_models.language.sampling import Floats
from headwater_models.transformer.cache import KeyValueCache
from headwater_models.transformer.forward import PackedNetwork
from headwater_models.transformer.network import Segment


def network_of(runner: CausalRunner, param: str) -> PackedNetwork:
    model = runner.model
    if isinstance(model, Decoder) and isinstance(model.network, PackedNetwork):
        return model.network
    cause = "is not on that path" if isinstance(model, Decoder) else "is not a transformer"
    raise InvalidError(
        f"`{param}` needs a transformer on the tuned path, and {runner.served.version.name!r} "
        f"{cause}. Leave it out, or choose a GPT-2, GPT-NeoX, Llama or Qwen model.",
        code="unsupported_model",
        param=param,
    )


def ablated(runner: CausalRunner, heads: Sequence[Head]) -> tuple[CausalRunner, list[Head]]:
    """A runner without these heads; and the heads, counted from the start, once each."""
    network = network_of(runner, "ablate")
    off = {
        (
            from_start(one.layer, network.geometry.layers, "ablate", "layer"),
            from_start(one.head, network.geometry.heads, "ablate", "head"),
        )
        for one in heads
    }
    assert isinstance(runner.model, Decoder)
    changed = runner.with_model(replace(runner.model, network=without_heads(network, off)))
    return changed, [Head(layer=layer, head=head) for layer, head in sorted(off)]


async def lens_logits(runtime: Runtime, network: PackedNetwork, prefix: Prefix) -> Floats:
    """(layers, vocabulary). Only the prompt's last token is run again."""

    def run() -> Floats:
        assert isinstance(prefix.past, KeyValueCache)
        before = prefix.past.fork(len(prefix.ids) - 1)
        return logit_lens(network, Segment(prefix.ids[-1:], cache=before)).numpy()

    return await runtime.call(run, network.geometry.layers)
