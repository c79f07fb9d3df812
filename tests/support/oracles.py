"""Plain transformers, one unpadded sequence at a time, for checking the language routes."""

from functools import cache

import pytest
import torch

CAUSAL = ["tiny-gpt2", "tiny-llama", "tiny-opt"]
MASKED = ["tiny-bert", "tiny-roberta", "tiny-modernbert"]


def approx(expected, **tolerance):
    """pytest's, for tensors too."""
    return pytest.approx(expected.tolist() if torch.is_tensor(expected) else expected, **tolerance)


class Oracle:
    def __init__(self, source, masked):
        import transformers

        kind = transformers.AutoModelForMaskedLM if masked else transformers.AutoModelForCausalLM
        self.model = kind.from_pretrained(source, dtype=torch.float32).eval()
        self.tokenizer = transformers.AutoTokenizer.from_pretrained(source)
        self.start = [self.tokenizer.bos_token_id]

    def ids(self, text):
        return self.tokenizer(text, add_special_tokens=False, verbose=False).input_ids

    @torch.no_grad()
    def logprobs(self, ids):
        """(tokens, vocabulary), in float64."""
        return self.model(torch.tensor([ids])).logits[0].double().log_softmax(-1)

    def following(self, before, ids):
        """Each of `ids`' log-probabilities after `before`."""
        rows = self.logprobs(before + ids[:-1])[len(before) - 1 :]
        return rows[range(len(ids)), ids].tolist()


@cache
def causal(source):
    return Oracle(source, masked=False)


@cache
def masked(source):
    return Oracle(source, masked=True)


@cache
def minicons_masked(source):
    from minicons.scorer import MaskedLMScorer

    scorer = MaskedLMScorer(str(source))
    # minicons calls a method that transformers 5 has folded into the tokenizer's own call.
    scorer.tokenizer.batch_encode_plus = scorer.tokenizer
    return scorer


def tokens_read(client):
    """How many tokens the server's model thread has been given so far."""
    lines = client.get("/metrics").text.splitlines()
    return next(float(x.split()[1]) for x in lines if x.startswith("headwater_batch_tokens_sum"))
