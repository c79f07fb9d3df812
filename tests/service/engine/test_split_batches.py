import asyncio
import threading
from contextlib import closing

import torch

from headwater.engine.runtime import Runtime
from headwater.kinds import KINDS
from headwater.settings import Settings
from headwater.storage.store import Storage
from headwater_models.transformer.model import load_transformer
from headwater_models.transformer.sample_texts import PROBE


def test_an_encoder_gives_the_same_vectors_on_streams_as_alone(tiny, tmp_path):
    model, threads = load_transformer(tiny["tiny-encoder"]), set()
    texts = [text.windows[0] for text in model.tokenizer.encode_windows(PROBE * 4, "truncate")]

    def pooler(sequences):
        threads.add(threading.current_thread().name)
        return model.pooler(sequences)

    async def embed(runtime):
        try:
            return await runtime.map(pooler, texts, encoder=model)
        finally:
            await runtime.close()

    settings = Settings(data_dir=tmp_path, threads=2, device="cpu")
    with closing(Storage(settings)) as storage:
        found = torch.stack(asyncio.run(embed(Runtime(settings, storage, KINDS))))
    assert any(name.startswith("stream") for name in threads)
    alone = torch.cat([model.pooler([text]) for text in texts])
    torch.testing.assert_close(found, alone, atol=1e-5, rtol=0)
