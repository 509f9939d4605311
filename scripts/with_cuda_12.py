"""Runs the tests of the CUDA device under the cuda-bindings that PyTorch's CUDA 12 builds pin.

It installs them in a temporary folder, which comes first on the path. The arguments are pytest's.
"""

from __future__ import annotations

import os
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
BINDINGS = "12.9.4"


def main() -> int:
    with tempfile.TemporaryDirectory() as folder:
        install = ["pip", "install", "--quiet", "--disable-pip-version-check", "--no-deps", "--target", folder]
        subprocess.run([sys.executable, "-m", *install, f"cuda-bindings=={BINDINGS}"], check=True)
        os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, [folder, os.environ.get("PYTHONPATH")]))

        ask = "import cuda.bindings; print(cuda.bindings.__version__)"
        if (found := subprocess.check_output([sys.executable, "-c", ask], text=True).strip()) != BINDINGS:
            sys.exit(f"Python imports cuda-bindings {found}, not the {BINDINGS} in {folder}")
        return subprocess.call([sys.executable, "-m", "pytest", "tests/devices", *sys.argv[1:]], cwd=ROOT)


if __name__ == "__main__":
    sys.exit(main())
