#!/usr/bin/env bash
# Installs the benchmarks' peers that pip lacks: Debian's, and conda-forge's oneDNN 3 into the environment $1.
set -euo pipefail
packages=(g++ libeigen3-dev libxnnpack-dev libpthreadpool-dev libcpuinfo-dev libdnnl-dev)
if ! dpkg -s "${packages[@]}" >/dev/null 2>&1; then
    [ "$(id -u)" = 0 ] && apt=(apt-get) || apt=(sudo apt-get)
    "${apt[@]}" update -qq
    "${apt[@]}" install -y -qq "${packages[@]}"
fi

if [ ! -d "$1/onednn3" ]; then
    command -v micromamba >/dev/null || { echo "Needs micromamba, to fetch oneDNN 3" >&2; exit 1; }
    micromamba create -qy -p "$1/onednn3" -c conda-forge "onednn=3.13.*=omp*"
fi
