#!/usr/bin/env bash
# Runs the kernel tests on real NEON code: Debian's arm64 Python under qemu. Arguments go to pytest.
# Needs Debian 12 with qemu-user-static. All that it installs is in the folder `arm`, whose `python` runs any script.
set -euo pipefail
cd "$(dirname "$0")/.."
arm=${XDG_CACHE_HOME:-$HOME/.cache}/stridewise-tests/arm
command -v qemu-aarch64-static >/dev/null || { echo "Needs qemu: apt-get install qemu-user-static" >&2; exit 1; }

if [ ! -x "$arm/python" ]; then
    mkdir -p "$arm"/{lists,archives}/partial "$arm/root"
    touch "$arm/status"
    apt=(apt-get -qq -o APT::Architecture=arm64 -o APT::Architectures=arm64 -o APT::Sandbox::User="$(id -un)"
        -o Dir::State::Lists="$arm/lists" -o Dir::State::status="$arm/status" -o Dir::Cache="$arm"
        -o Debug::NoLocking=true)
    "${apt[@]}" update
    "${apt[@]}" install --download-only --no-install-recommends -y python3.11 libstdc++6
    for package in "$arm"/archives/*.deb; do dpkg -x "$package" "$arm/root"; done
    python -m pip install --quiet --upgrade --target "$arm/site" --only-binary=:all: --python-version 3.11 \
        --platform manylinux_2_28_aarch64 --platform manylinux_2_27_aarch64 --platform manylinux2014_aarch64 \
        . ml_dtypes pillow pytest pytest-xdist hypothesis
    rm -r "$arm/site/stridewise"
    cat >"$arm/python" <<'WRAPPER'
#!/bin/sh
arm=$(dirname "$0")
export PYTHONHOME="$arm/root/usr" PYTHONPATH="$arm/site:$PWD/src:$PYTHONPATH"
exec qemu-aarch64-static -cpu neoverse-n1 -L "$arm/root" -0 "$0" "$arm/root/usr/bin/python3.11" "$@"
WRAPPER
    chmod +x "$arm/python"
fi

[ $# -gt 0 ] || set -- -n auto tests/{jit,cpu} tests/runtime/test_threads.py tests/recipes/test_map_tiles.py
exec "$arm/python" -m pytest "$@"
