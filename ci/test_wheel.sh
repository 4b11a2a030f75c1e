#!/usr/bin/env bash
# Tests the wheel in dist/ in clean environments outside the checkout, on every Python from 3.11 that is on the PATH
# or in pyenv. The oldest gets the lowest versions that pyproject.toml allows. Arguments go to pytest.
set -euo pipefail
root=$(cd "$(dirname "$0")/.." && pwd)

# Prints "minor path" for one interpreter of each version.
pythons() {
    local candidates python
    mapfile -t candidates < <(compgen -c python3 | grep -E '^python3(\.[0-9]+)?$' | sort -u)
    for python in "${candidates[@]}" "${PYENV_ROOT:-$HOME/.pyenv}"/versions/3.*[0-9]/bin/python3; do
        "$python" -c 'import ensurepip, sys; sys.version_info < (3, 11) or print(sys.version_info[1], sys.executable)' \
            2>/dev/null || true
    done | sort --numeric-sort --unique --key 1,1
}

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cp -r "$root"/{tests,docs,examples,README.md,LICENSE,pyproject.toml} "$work"
cd "$work"
mapfile -t found < <(pythons)
lowest=(--lowest)
for line in "${found[@]}"; do
    echo "== Python 3.${line%% *} ${lowest[*]}"
    "${line#* }" -m venv --clear env
    env/bin/python "$root/ci/requirements.py" test "${lowest[@]}" > requirements.txt
    env/bin/python -m pip install --quiet --no-compile --requirement requirements.txt "$root"/dist/fastlin-*.whl
    env/bin/fastlin --version
    env/bin/python -m pytest -q -n auto "$@"
    lowest=()
done
[ "${#found[@]}" -gt 0 ]
