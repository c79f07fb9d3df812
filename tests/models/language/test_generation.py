import json
import shutil

import pytest
import torch

from headwater_models.language.causal_inputs import CausalInput, run_causal
from headwater_models.language.decoder import Decoder
from headwater_models.language.generation import Detokenizer, Generation, StopStrings, advance
from headwater_models.language.logprobs import LogprobParams
from headwater_models.language.sampling import LogitsWarper, Sampler, SamplingParams
from headwater_models.language.token_table import TokenTable
from headwater_models.transformer.model import load_transformer
from tests.support.oracles import causal

PROMPT = "Hello world, once upon a time"


@pytest.fixture
def stopped(tiny, tmp_path):
    """Generates with this generation_config.json, and checks the result against transformers."""

    def generate(**config):
        folder = shutil.copytree(tiny["tiny-gpt2"], tmp_path / "model")
        (folder / "generation_config.json").write_text(json.dumps(config))
        oracle, model = causal(folder), load_transformer(folder)
        new, ids = greedy(oracle), oracle.ids(PROMPT)
        decoder = Decoder.of(model, None, folder)
        table, special = TokenTable(model.tokenizer, model.tokenizer.size), decoder.special_tokens
        past, sampler = decoder.new_past(), Sampler(SamplingParams(LogitsWarper(temperature=0)), 0)
        strings = StopStrings(special.stop_strings, PROMPT.encode())
        generation = Generation(past, table, sampler, Detokenizer(), special.ends, 8, 0, strings)
        [first] = run_causal(decoder, [CausalInput(ids, LogprobParams(last=True), past)])
        steps = [generation.draw(first.last)]
        while not steps[-1].finish:
            steps += advance(decoder, [generation])
        assert ([step.id for step in steps], steps[-1].finish) == (new, "stop")
        assert "".join(step.text for step in steps) == oracle.tokenizer.decode(new)
        return special

    return generate


def greedy(oracle):
    ids, options = oracle.ids(PROMPT), {"max_new_tokens": 8, "tokenizer": oracle.tokenizer}
    return oracle.model.generate(torch.tensor([ids]), **options)[0, len(ids) :].tolist()


@pytest.mark.parametrize("own_end", [True, False])
def test_generation_stops_at_the_end_tokens_of_the_generation_config(tiny, stopped, own_end):
    ends = [0] * own_end + [greedy(causal(tiny["tiny-gpt2"]))[3]]
    assert stopped(eos_token_id=ends).ends == set(ends)


@pytest.mark.parametrize("in_prompt", [True, False])
def test_generation_stops_at_the_stop_strings_of_the_generation_config(tiny, stopped, in_prompt):
    oracle = causal(tiny["tiny-gpt2"])
    text = oracle.tokenizer.decode(greedy(oracle)[:3])
    stops = "time" + text[0] if in_prompt else ["upon", text[:-1]]
    assert stopped(stop_strings=stops).stop_strings
