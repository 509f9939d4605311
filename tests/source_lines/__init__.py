import sys
from pathlib import Path

sys.path.append(str(Path(__file__).parents[2] / "scripts"))  # for the fuzzer's way to run clang
