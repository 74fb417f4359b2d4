#!/usr/bin/env bash
# Installs as users would, away from the checkout: the wheel in dist/, and then the committed tree from git.
set -euo pipefail
root=$(cd "$(dirname "$0")/.." && pwd)
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cd "$scratch"
"${PYTHON:-python3}" -m venv environment

# The bundled scenarios, and a new workflow.
try() {
    chaos-sim doctor
    chaos-sim run | tail -n 1
    mkdir flow
    chaos-sim new workflow --code >flow/submit.sh
    chaos-sim new workflow >flow/outage.toml
    chaos-sim run flow/outage.toml | tail -n 1
    rm -r flow
    pip uninstall --quiet --yes chaos-sim
}

mkdir no-compiler
ln -s /usr/bin/* no-compiler
rm -f no-compiler/{cc,c++,c89*,c99*,*gcc*,*g++*,clang*,as,ld,ld.*,make}
(
    PATH=$scratch/environment/bin:$scratch/no-compiler
    pip install --quiet --only-binary :all: "$root"/dist/*.whl
    try
)

PATH=$scratch/environment/bin:$PATH
git clone --quiet "$root" clone
pip install --quiet "git+file://$scratch/clone"
try
