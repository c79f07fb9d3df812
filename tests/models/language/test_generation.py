import json
import shutil

import pytest
import torch

from headwater_models.language.causal_inputs import CausalInput, run_causal
from headwater_models.language.decoder import Decoder
from headwater_models.language.generation import Detokenizer, Generation, advance
from headwater_models.language.logprobs import LogprobParams
from headwater_models.language.sampling import LogitsWarper, Sampler, SamplingParams
from headwater_models.language.token_table import TokenTable
from headwater_models.transformer.model import load_transformer
from tests.support.oracles import causal


@pytest.mark.parametrize("own_end", [True, False])
def test_generation_stops_at_the_end_tokens_of_the_generation_config(tiny, tmp_path, own_end):
    oracle = causal(tiny["tiny-gpt2"])
    ids = torch.tensor([oracle.ids("Hello world, once upon a time")])
    free = oracle.model.generate(ids, max_new_tokens=8, do_sample=False)[0, ids.shape[1] :]
    ends = [0] * own_end + [int(free[3])]
    folder = shutil.copytree(tiny["tiny-gpt2"], tmp_path / "model")
    (folder / "generation_config.json").write_text(json.dumps({"eos_token_id": ends}))
    new = causal(folder).model.generate(ids, max_new_tokens=8, do_sample=False)[0, ids.shape[1] :]

    model = load_transformer(folder)
    decoder, table = (
        Decoder.of(model, None, folder),
        TokenTable(model.tokenizer, model.tokenizer.size),
    )
    sampler = Sampler(SamplingParams(LogitsWarper(temperature=0)), 0)
    past, stops = decoder.new_past(), decoder.special_tokens.ends
    generation = Generation(past, table, sampler, Detokenizer(), stops, 8)
    with torch.no_grad():
        [first] = run_causal(
            decoder, [CausalInput(ids[0].tolist(), LogprobParams(last=True), past)]
        )
        steps = [generation.draw(first.last)]
        while not steps[-1].finish:
            steps += advance(decoder, [generation])
    assert ([step.id for step in steps], steps[-1].finish) == (new.tolist(), "stop")
    assert "".join(step.text for step in steps) == oracle.tokenizer.decode(new)
    assert stops == set(ends)
