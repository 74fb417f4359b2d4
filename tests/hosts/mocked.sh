#!/usr/bin/env bash
# `mocked.sh CLIENTS FOLDER...` runs the supervisor's tests, and the workflow in each folder, on each mocked host.
# CLIENTS is a virtual environment with the tools that those need.
set -euo pipefail
cd "$(dirname "$0")/../.."
mock=$(mktemp) clients=$(realpath "$1") chaos_sim=$(command -v chaos-sim)
trap 'rm -f "$mock"' EXIT
shift
cc tests/hosts/mock.c -o "$mock"
for host in docker rhel8; do
    echo "On $host:"
    "$mock" $host pytest -q tests/supervisor
    for folder in "$@"; do
        # Docker allows no network namespace, so the tools' servers get one before the mock begins.
        PATH=$clients/bin:$PATH unshare --map-root-user --net sh -c 'ip link set lo up && exec "$@"' sh \
            "$mock" $host "$chaos_sim" run "$folder/scenario.toml" --seeds 1 | tail -n 1
    done
done
