#!/usr/bin/env bash
# Prints the CPU time of a cold `cargo build` of the project that `trimtab new` makes, and of the same operator written
# with kube-rs, which is in this folder.
#
# Usage: measure.sh TRIMTAB, where TRIMTAB is the program, built from this checkout.
set -euo pipefail
trimtab=$(realpath "${1:?name the trimtab program}")
cd "$(dirname "$0")"
checkout=$(realpath ../..)
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
unset CARGO_TARGET_DIR

mkdir "$scratch/kube-rs"
cp -r Cargo.toml src "$scratch/kube-rs"
cd "$scratch"
"$trimtab" new app --group example.com --kind App --trimtab-path "$checkout" >/dev/null

# build FOLDER: builds it with the checkout's versions of the dependencies, and prints the CPU seconds.
build() (
    cd "$1"
    cp "$checkout/Cargo.lock" .
    cargo fetch --quiet
    TIMEFORMAT='%U %S'
    { time cargo build --quiet 2>&3; } 3>&2 2>../times
    awk '{ print $1 + $2 }' ../times
)

# Both at once, so that whatever else the machine does weighs on them alike.
mkdir ours theirs
mv app ours
mv kube-rs theirs
build ours/app >ours/seconds &
ours=$!
build theirs/kube-rs >theirs/seconds
wait "$ours"
paste ours/seconds theirs/seconds |
    awk '{ printf "trimtab new: %.0f s\nkube-rs:     %.0f s\nratio:       %.2f\n", $1, $2, $1 / $2 }'
