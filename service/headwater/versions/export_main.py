"""The process that makes one export. It reads its plan as JSON from standard input.

    python -m headwater.versions.export_main FOLDER NICENESS

It leaves in the folder either `ARCHIVE`, or `REFUSAL` with the reason.
"""

import os
import sys
from pathlib import Path

ARCHIVE = "export.zip"
REFUSAL = "export.refused"
# Read when the libraries are imported. ONNX Runtime would otherwise send usage data to Microsoft.
_ENVIRONMENT = {
    "ORT_DISABLE_TELEMETRY": "1",
    "HF_HUB_OFFLINE": "1",
    "HF_HUB_DISABLE_PROGRESS_BARS": "1",
    "CUDA_VISIBLE_DEVICES": "",
    "TOKENIZERS_PARALLELISM": "false",
}


def main(folder: Path, niceness: int) -> None:
    os.nice(niceness)
    os.environ |= _ENVIRONMENT

    import torch
    from pydantic import TypeAdapter

    from headwater.versions.downloads import Archive
    from headwater_models.errors import InputError
    from headwater_models.export.build import build
    from headwater_models.export.plan import Plan

    torch.set_num_threads(1)  # the other cores are for predictions
    (target := folder / "files").mkdir()
    try:
        build(TypeAdapter(Plan).validate_json(sys.stdin.buffer.read()), target)
    except InputError as error:
        (folder / REFUSAL).write_text(error.message.rstrip("."), encoding="utf-8")
        return
    paths = filter(Path.is_file, target.rglob("*"))
    archive = Archive(ARCHIVE, {path.relative_to(target).as_posix(): path for path in paths})
    with (folder / ARCHIVE).open("wb") as file:
        file.writelines(archive.chunks())
        file.flush()
        os.fsync(file.fileno())


if __name__ == "__main__":
    main(Path(sys.argv[1]), int(sys.argv[2]))
