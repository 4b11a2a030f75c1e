#!/usr/bin/env bash
# Builds the sdist, builds the wheel from it and, on Linux, repairs the wheel. Both end in dist/.
# It needs the packages of the "wheel" extra; `make wheel` installs them.
set -euo pipefail
cd "$(dirname "$0")/.."

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
python -m build --outdir "$work"
rm -rf dist
mkdir dist
mv "$work"/*.tar.gz dist
if [ "$(uname)" = Linux ]; then
    auditwheel repair --wheel-dir dist "$work"/*.whl
else
    mv "$work"/*.whl dist
fi
