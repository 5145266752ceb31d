#!/usr/bin/env bash
# Installs trimtab outside the checkout, from git and from `cargo package` output, and runs each. It takes the last commit.
set -euxo pipefail
cd "$(dirname "$0")/.."
checkout=$PWD
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
export CARGO_TARGET_DIR=${CARGO_TARGET_DIR:-$checkout/target} CARGO_PROFILE_DEV_DEBUG=false

cargo package --workspace --exclude trimtab-examples --exclude trimtab-bench --no-verify --allow-dirty
git clone --quiet . "$scratch/repository"
cd "$scratch"

cargo install --debug --locked --root from-git --git "file://$scratch/repository" trimtab
from-git/bin/trimtab dev --once

# Until the crates are published, the unpacked ones stand in for the registry's.
patches=()
for archive in "$CARGO_TARGET_DIR"/package/trimtab*.crate; do
    tar --extract --file "$archive"
    folder=$(basename "$archive" .crate)
    [[ $folder == trimtab-[0-9]* ]] || patches+=(--config "patch.crates-io.${folder%-*}.path='$scratch/$folder'")
done
cp "$checkout/Cargo.lock" trimtab-[0-9]*/
cargo install --debug --root from-package --path trimtab-[0-9]* "${patches[@]}"
from-package/bin/trimtab dev --once
