"""A folder's safetensors, read one tensor at a time."""

from pathlib import Path

from safetensors import safe_open
from torch import Tensor

from headwater_models.errors import InputError
from headwater_models.transformer.files import unsupported, weight_names

_OLD_NAMES = {".gamma": ".weight", ".beta": ".bias", "embed_out.weight": "lm_head.weight"}


def weight_files(folder: Path) -> list[Path]:
    files = [folder / name for name in weight_names(folder)]
    if missing := [file.name for file in files if not file.exists()]:
        raise unsupported(
            f"This model has no {missing[0]}, and pickled weights are never loaded. "
            "Save it with all its weights in safetensors."
        )
    return files


def missing_weights(names: list[str]) -> InputError:
    return InputError(
        f"This checkpoint lacks weights that its architecture needs ({', '.join(names[:3])}), and "
        "random ones would give meaningless answers. Save it with its head, or train one.",
        code="missing_weights",
        param="model",
    )


class Checkpoint:
    """Tensors by name, without the base model's `prefix`, which only some files have."""

    def __init__(self, folder: Path, prefix: str) -> None:
        self._locations: dict[str, tuple[Path, str]] = {}
        for file in weight_files(folder):
            with safe_open(file, "pt") as tensors:
                for stored in tensors.keys():  # noqa: SIM118 (not a dict)
                    name = stored.removeprefix(f"{prefix}.")
                    for old, new in _OLD_NAMES.items():
                        name = name.removesuffix(old) + new if name.endswith(old) else name
                    self._locations[name] = file, stored

    def __contains__(self, name: str) -> bool:
        return name in self._locations

    def __getitem__(self, name: str) -> Tensor:
        if name not in self._locations:
            raise missing_weights([name])
        file, stored = self._locations[name]
        # Not mmap: a mapped file counts twice in memory, and may change while it is in use.
        with safe_open(file, "pt", backend="pread") as tensors:
            tensor: Tensor = tensors.get_tensor(stored).float()
        if not tensor.sum().isfinite():
            raise InputError(
                f"The weights {name} hold NaN or infinity. Restore the model from a good copy.",
                code="damaged_model",
                param="model",
            )
        return tensor
