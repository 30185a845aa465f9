#!/usr/bin/env bash
# Runs the tests that need no framework on each supported Python, installed from a wheel.
# The first gets the oldest NumPy and llvmlite that pyproject.toml admits. Each Python must be on PATH.
set -euo pipefail
cd "$(dirname "$0")/.."
[ $# -gt 0 ] || set -- -n auto tests/{jit,runtime,cpu,problems,differential} tests/dispatch/test_{plan,out}.py

oldest=("numpy==2.0.0" "llvmlite==0.50.0" "platformdirs==4.0.0")
for python in python3.11 python3.12 python3.13 python3.14; do
    "$python" -m venv "build/$python"
    "build/$python/bin/python" -m pip install --quiet . "${oldest[@]}" ml_dtypes pillow pytest pytest-xdist hypothesis
    "build/$python/bin/python" -m pytest -q "$@"
    oldest=()
done
