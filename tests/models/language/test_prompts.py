import numpy as np
import pytest
import tokenizers
from tokenizers import decoders, models, pre_tokenizers

from headwater_models.language.causal import SpecialTokens
from headwater_models.language.fill_mask import Targets, find_masks
from headwater_models.language.prefix_cache import Prefix, PrefixCache
from headwater_models.language.prompts import add_special_tokens, encode_continuations
from headwater_models.language.token_table import TokenTable
from headwater_models.transformer.tokenizer import Tokenizer


def sentence_piece():
    """Laid out as Llama 2's: a space before the text, and single bytes to fall back on."""
    pieces = ["<0x0A>", "<0x61>", "▁", "a", "b", "▁a", "▁b", "="]
    vocabulary = {piece: id_ for id_, piece in enumerate(pieces)}
    model = models.BPE(vocabulary, [("▁", "a"), ("▁", "b")], byte_fallback=True)
    backend = tokenizers.Tokenizer(model)
    backend.pre_tokenizer = pre_tokenizers.Metaspace(prepend_scheme="first", split=False)
    backend.decoder = decoders.Sequence([decoders.Replace("▁", " "), decoders.ByteFallback()])
    return Tokenizer(backend, context=16)


def test_sentence_piece_adds_no_space_to_a_continuation():
    tokenizer = sentence_piece()
    joined, spaced = encode_continuations(tokenizer, ["b a", " b"])
    assert [tokenizer.piece(id_) for id_ in joined.ids + spaced.ids] == ["b", "▁a", "▁b"]
    assert joined.offsets == [(0, 1), (1, 3)]


def test_tokens_of_the_same_text_or_of_none_have_names_of_their_own():
    names = TokenTable(sentence_piece(), 10).names
    assert names == ["\n", "token_id:1", " ", "a", "b", " a", " b", "=", "token_id:8", "token_id:9"]


def test_the_separator_follows_a_prompt_that_lacks_it():
    tokenizer, special_tokens = sentence_piece(), SpecialTokens(0, frozenset(), separator=(7,))
    prompts = [
        add_special_tokens(tokenizer.encode(text), special_tokens, bos=True)
        for text in ("a", "a=b", "")
    ]
    assert [prompt.ids for prompt in prompts] == [(0, 5, 7), (0, 5, 7, 4), (0,)]


@pytest.mark.parametrize("swallows", [True, False])
def test_a_target_takes_the_space_that_its_mask_swallowed(tiny, swallows):
    backend = tokenizers.Tokenizer.from_file(str(tiny["tiny-gpt2"] / "tokenizer.json"))
    backend.add_special_tokens([tokenizers.AddedToken("<mask>", lstrip=swallows)])
    tokenizer = Tokenizer(backend, context=64, mask_id=backend.token_to_id("<mask>"))
    [text] = find_masks(tokenizer, [("<mask> saw a <mask>-<mask>", None)], 1, "error")
    targets = Targets.of(tokenizer, ["cat"])
    decoded = [tokenizer.decode(targets.ids_for(slot)[0]) for slot in text.slots]
    assert decoded == ["cat", " cat" if swallows else "cat", "cat"]
    assert text.slots[1].with_text("cat") == "<mask> saw a cat-<mask>"


def test_the_prefix_cache_forgets_its_oldest_prompts_to_stay_in_its_budget():
    class Past:
        nbytes = 40

        def fork(self, length=None):
            return self

    cache = PrefixCache(max_bytes=100)
    for ids in ((1, 2, 3), (4, 5), (1, 2, 3), (1, 6)):
        cache.add(Prefix(ids, Past(), np.zeros(1)))
    assert [cache.nearest(ids)[1] for ids in ((1, 2, 9), (4, 5), (1, 6, 7))] == [2, 0, 2]
