"""What torchrun runs in each process of a run."""

import os
import sys
import threading
from pathlib import Path


def exit_with_launcher(folder: Path) -> None:
    """Standard input ends when the launcher closes it or dies, even by SIGKILL."""
    os.read(0, 1)
    try:
        # A killed launcher cannot remove its folder, so delete the weights and the texts here.
        for file in [*folder.rglob("*.safetensors"), *folder.rglob("factory.json")]:
            file.unlink(missing_ok=True)
    finally:
        os._exit(0)  # no failure for torchrun to report


def main(folder: Path) -> None:
    threading.Thread(target=exit_with_launcher, args=[folder], daemon=True).start()
    # Imported only now, so that a job cancelled in its first seconds need not wait for torch.
    from headwater_models.training.rank import run_rank

    run_rank(folder)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
