#!/usr/bin/env bash
# Installs the committed tree as users would, away from the checkout, and runs the bundled scenarios.
set -euo pipefail
root=$(cd "$(dirname "$0")/.." && pwd)
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cd "$scratch"

"${PYTHON:-python3}" -m venv environment
install() { environment/bin/pip install --quiet "$@"; }
try() {
    environment/bin/chaos-sim run | tail -n 1
    environment/bin/pip uninstall --quiet --yes chaos-sim
}

git clone --quiet "$root" clone
install build
environment/bin/python -m build --outdir dist clone >build.log 2>&1 || { cat build.log; exit 1; }
install dist/*.whl
try

install "git+file://$scratch/clone"
try
