"""OpenVINO or ONNX Runtime, in process, with no torch. Runs in the `runtimes` environment:

python -m benchmarks.peers.runtime openvino|onnxruntime PRECISION EXPORT_FOLDER THREADS

Each line read is `{"texts", "budget", "streams"}`, and each line written is the outputs.
"""

import json
import sys
from functools import cache, partial
from pathlib import Path

import numpy as np
from tokenizers import Tokenizer


@cache
def onnxruntime(folder, precision, threads, streams):
    import onnxruntime as ort

    ort.disable_telemetry_events()
    options = ort.SessionOptions()
    options.intra_op_num_threads = threads
    session = ort.InferenceSession(folder / f"{precision}.onnx", options, ["CPUExecutionProvider"])
    return lambda batches: [session.run(None, batch)[0] for batch in batches]


@cache
def openvino(folder, precision, threads, streams):
    import openvino as ov

    options = {
        "INFERENCE_PRECISION_HINT": {"fp32": "f32", "bf16": "bf16"}[precision],
        "INFERENCE_NUM_THREADS": threads,
        "NUM_STREAMS": streams,
    }
    queue = ov.AsyncInferQueue(
        ov.Core().compile_model(folder / "plain.onnx", "CPU", options), streams
    )

    def run(batches):
        outputs = [None] * len(batches)
        queue.set_callback(
            lambda request, at: outputs.__setitem__(at, request.get_output_tensor().data.copy())
        )
        for at, batch in enumerate(batches):
            queue.start_async(batch, at)
        queue.wait_all()
        return outputs

    return run


def answer(run, tokenizer, texts, budget):
    """Sorted by length and cut into batches of about `budget` tokens, so that few are padding."""
    ids = [encoding.ids for encoding in tokenizer.encode_batch_fast(texts)]
    order = sorted(range(len(ids)), key=lambda at: -len(ids[at]))
    batches, start = [], 0
    while start < len(order):
        width = len(ids[order[start]])
        rows = [ids[at] for at in order[start : start + max(budget // width, 1)]]
        mask = np.arange(width) < np.array([len(row) for row in rows])[:, None]
        padded = np.zeros(mask.shape, np.int64)
        padded[mask] = np.concatenate(rows)
        batches.append({"input_ids": padded, "attention_mask": mask.astype(np.int64)})
        start += len(rows)
    return np.concatenate(run(batches))[np.argsort(order)]


def main(engine, precision, folder, threads):
    load = partial({"openvino": openvino, "onnxruntime": onnxruntime}[engine], Path(folder))
    tokenizer = Tokenizer.from_file(f"{folder}/tokenizer.json")
    tokenizer.no_padding()
    tokenizer.no_truncation()
    for line in sys.stdin:
        request = json.loads(line)
        run = load(precision, int(threads), request["streams"])
        outputs = answer(run, tokenizer, request["texts"], request["budget"]).astype(np.float32)
        print(outputs.tobytes().hex(), flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
