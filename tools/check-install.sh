#!/usr/bin/env bash
# Installs the last commit outside the checkout, from a git URL and from `cargo package` output, and
# tries each. It makes debug builds in the checkout's target folder, so that they share the
# dependencies.
set -euo pipefail
cd "$(dirname "$0")/.."
export CARGO_TARGET_DIR=${CARGO_TARGET_DIR:-$PWD/target}
export CARGO_PROFILE_DEV_DEBUG=false CARGO_INCREMENTAL=0 CARGO_TERM_COLOR=never
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
git clone --quiet . "$scratch/repository"
cd "$scratch"
# Cargo would take the build of an earlier commit's checkout for current. Under a wrapper at a new
# path, it builds our crates anew.
export RUSTC_WORKSPACE_WRAPPER=$scratch/wrapper
printf '#!/bin/sh\nexec "$@"\n' >wrapper
chmod +x wrapper

crates=(trimtab-api trimtab-world trimtab-runtime trimtab-controllers trimtab-testenv trimtab)
version=$(sed -n 's/^version = "\(.*\)"/\1/p' repository/Cargo.toml)

fail() {
    echo "FAILED: $*" >&2
    exit 1
}

# check NAME ORIGIN ARGUMENTS...: runs `cargo install ARGUMENTS`, all of whose trimtab crates must
# come from ORIGIN, and tries the program.
check() {
    local name=$1 origin=$2
    shift 2
    cargo install --debug --root "$name" "$@" 2>&1 | tee "$name.log"
    # Neither a build of the checkout nor a registry's crate may stand in.
    for crate in "${crates[@]}"; do
        grep -qF "Compiling $crate v$version ($origin" "$name.log" ||
            fail "$name: $crate was not built from $origin"
    done

    local trimtab=$name/bin/trimtab
    [[ $("$trimtab" --version) == "trimtab $version "* ]] || fail "$name: not version $version"
    "$trimtab" new "$name/shop" --group example.com --kind Shop --trimtab-path repository
    "$trimtab" image --tag "localhost/trimtab:$version" --output "$name/image.tar"
    "$trimtab" dev --once || fail "$name: it does not run a rolling update"
    echo "OK: $name"
}

# Cargo builds in its own checkout of the commit.
check from-git "${CARGO_HOME:-$HOME/.cargo}/git/checkouts/repository-" --locked --git "file://$scratch/repository" trimtab

# The installation below builds every package. Cargo's own check, which check-packages.sh runs,
# would build each once more.
cargo package --manifest-path repository/Cargo.toml --target-dir packaging --locked --no-verify \
    "${crates[@]/#/--package=}"
# Until the crates are published, the unpacked ones stand in for the registry's.
mkdir unpacked
patches=()
for crate in "${crates[@]}"; do
    # A package's files have a fixed time, by which Cargo would take an earlier build for current.
    tar --extract --touch --directory unpacked --file "packaging/package/$crate-$version.crate"
    if [[ $crate != trimtab ]]; then
        patches+=(--config "patch.crates-io.$crate.path='$scratch/unpacked/$crate-$version'")
    fi
done
# With the lock file, the dependencies are those that were just built.
cp repository/Cargo.lock "unpacked/trimtab-$version"
(cd "unpacked/trimtab-$version" && cargo update --workspace --quiet "${patches[@]}")
check from-package "$scratch/unpacked" --locked --path "unpacked/trimtab-$version" "${patches[@]}"
