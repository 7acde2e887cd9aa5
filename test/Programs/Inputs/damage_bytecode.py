"""Change bytes near the start of a file, where the counts are that MLIR's reader trusts."""

import subprocess
import sys
from pathlib import Path

whole, crashes = Path(sys.argv[1]).read_bytes(), 0
for place in range(16, 96):
    damaged = bytearray(whole)
    damaged[place] ^= 0x38
    command = ["gg-compile", "-", "--entry=absent", "--target=cpu", "--emit=llvm"]
    done = subprocess.run(command, input=damaged, capture_output=True, timeout=60, check=False)
    assert done.returncode == 1, (place, done)
    assert b"error: " in done.stderr, (place, done)
    crashes += b"it is damaged" in done.stderr
print(crashes, "of them crashed the reader")
