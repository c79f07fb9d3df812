import gc

import torch

from headwater.storage.read_locks import remove_unless_read
from headwater_models.transformer.linear import PackedLinear, PlainLinear
from headwater_models.transformer.saved_kernels import saved_choice
from headwater_models.transformer.sharing import SharedWeights


def layers(seed):
    weight = torch.randn(256, 128, generator=torch.Generator().manual_seed(seed))
    view = (weight * 2)[64:].T
    packed = [PackedLinear(weight, None)] if torch.backends.mkldnn.is_available() else []
    return [*packed, PlainLinear(weight.T.contiguous().T, None), lambda x: x @ view]


def test_equal_weights_are_one_file_while_in_use_and_give_the_same_bits(tmp_path):
    x, models = torch.randn(3, 128), [layers(0), layers(0), layers(1)]
    expected = [layer(x) for model in models for layer in model]
    for index in range(3):
        SharedWeights(tmp_path).share(models[index])
    assert all(map(torch.equal, expected, [layer(x) for model in models for layer in model]))

    files = list(tmp_path.glob("*/weights"))
    assert len(files) == 2
    assert not any(remove_unless_read(file.parent) for file in files)
    for file in files:  # every layer reads the file, and has no copy of its own
        with file.open("r+b") as content:
            content.write(bytes(file.stat().st_size))
    assert not any(layer(x).any() for model in models for layer in model)
    models.clear()
    gc.collect()
    assert all(remove_unless_read(file.parent) for file in files)


def test_the_first_choice_of_a_kernel_holds_for_all(tmp_path):
    first = saved_choice(tmp_path, "a layer", lambda: ("torch", "fastest"))
    assert saved_choice(tmp_path, "a layer", lambda: ("oneDNN", "fastest")) == first
    assert saved_choice(tmp_path, "another", lambda: ("oneDNN", "")) == ("oneDNN", "")
