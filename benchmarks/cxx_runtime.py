"""oneDNN 3 needs a newer C++ runtime than Debian 12's. Import this before NumPy loads that one."""

import ctypes
import sys
from pathlib import Path

for library in Path(sys.prefix, "onednn3", "lib").glob("libstdc++.so.6"):
    ctypes.CDLL(str(library))
