"""Installs the peers under .cache/peers: `python -m benchmarks.peers.environments`.

A benchmark that needs one installs it on first use.
"""

import subprocess
import sys
import sysconfig
from pathlib import Path

ROOT = Path(__file__).parents[2]
HOME = ROOT / ".cache" / "peers"

INSTALLS = {
    # Sees this environment's torch and transformers too, with which it exports the models.
    "runtimes": [
        ["onnxruntime>=1.32,<1.33", "onnx>=1.23,<2", "gguf>=0.19,<0.20"],
        ["--no-deps", "openvino>=2026.5,<2026.6"],  # its dependencies include a telemetry package
    ],
    "infinity": [
        ["-r", str(ROOT / "constraints.txt")],  # torch first, so that nothing picks another build
        ["infinity-emb[server,torch,logging]==0.0.78"],
    ],
}


def python(name):
    """The interpreter of a peer's environment."""
    folder = HOME / name
    interpreter = folder / "bin" / "python"
    if not (folder / "installed").exists():
        print(f"Installing {name} in {folder}", file=sys.stderr)
        subprocess.run([sys.executable, "-m", "venv", folder], check=True)
        if name == "runtimes":
            [packages] = folder.glob("lib/*/site-packages")
            (packages / "project.pth").write_text(sysconfig.get_path("purelib"))
        for arguments in INSTALLS[name]:
            command = [interpreter, "-m", "pip", "install", "--quiet", "--no-compile", *arguments]
            subprocess.run(command, check=True, stdout=sys.stderr)
        (folder / "installed").touch()
    return interpreter


if __name__ == "__main__":
    for peer in sys.argv[1:] or INSTALLS:
        python(peer)
