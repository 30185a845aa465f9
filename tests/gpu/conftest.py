"""Triton reads TRITON_INTERPRET on import, so without a GPU `running/` gets a process of its own."""

import importlib.util
import os

if not all(map(importlib.util.find_spec, ("torch", "triton"))):
    collect_ignore_glob = ["*"]
elif os.environ.get("TRITON_INTERPRET") == "1":
    collect_ignore = ["test_compiles.py", "test_host.py", "test_interpreter.py"]
else:
    import torch

    collect_ignore = ["test_interpreter.py"] if torch.cuda.is_available() else ["running"]
