#!/usr/bin/env bash
# Runs the kernel, cache and command tests on conda-forge's Windows Python, under wine. Arguments go to pytest.
# Needs wine and micromamba. All that it installs is in the folder `home`, whose `python` runs any script.
set -euo pipefail
cd "$(dirname "$0")/.."
home=${XDG_CACHE_HOME:-$HOME/.cache}/stridewise-tests/windows
command -v wine >/dev/null || { echo "Needs wine: apt-get install wine wine64" >&2; exit 1; }
command -v micromamba >/dev/null || { echo "Needs micromamba, to fetch Python for Windows" >&2; exit 1; }

[ -f "$home/root/python.exe" ] || micromamba create -qy -p "$home/root" --platform win-64 -c conda-forge python=3.11

# pip reads markers as for Linux, so what only Windows needs is named. Later Typers need a DLL that wine 8 lacks.
needs=(colorama tzdata "typer==0.16.*" ml_dtypes pytest pytest-xdist hypothesis)
site=$home/site-$({ echo "${needs[@]}"; grep -E '^(dependencies|cli) =' pyproject.toml; } | cksum | cut -d' ' -f1)
if [ ! -d "$site" ]; then
    python -m pip install --quiet --upgrade --no-compile --target "$site.new" --only-binary=:all: \
        --python-version 3.11 --platform win_amd64 ".[cli]" "${needs[@]}"
    rm -r "$site.new/stridewise"
    mv "$site.new" "$site"
fi
rm -rf "$site"/zarrs*  # the extras leave it out on Windows, and wine 8 cannot load it
echo "Z:$site" >"$home/root/Lib/site-packages/packages.pth"

cat >"$home/python.$$" <<'WRAPPER'
#!/usr/bin/env bash
# Python for Windows, with stridewise from ./src. Under wine it starts only if its output is a pipe.
set -o pipefail
home=$(dirname "$0")
WINEPREFIX=$home/prefix WINEDEBUG=-all WINEDLLOVERRIDES="mscoree,mshtml=;ucrtbase=n,b" \
    WINEPATH=Z:$home/root/Library/bin PYTHONPATH=Z:$PWD/src wine "$home/root/python.exe" "$@" </dev/null 2>&1 | cat
WRAPPER
chmod +x "$home/python.$$"
mv "$home/python.$$" "$home/python"

[ $# -gt 0 ] || set -- -n auto --dist loadfile tests/{jit,cpu,cli} tests/runtime "tests/test_manual.py::test_page[README.md]"
exec "$home/python" -m pytest "$@"
