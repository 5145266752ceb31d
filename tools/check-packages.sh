#!/usr/bin/env bash
# Checks that the crates are ready to publish: each archive builds, and has its licence and a README; the docs build as
# docs.rs builds them; and the libraries compile with each Cargo feature alone and with each k8s-openapi version.
set -euo pipefail
cd "$(dirname "$0")/.."
target=${CARGO_TARGET_DIR:-target}
export CARGO_INCREMENTAL=0

crates=(trimtab-api trimtab-world trimtab-runtime trimtab-controllers trimtab-testenv trimtab)
version=$(sed -n 's/^version = "\(.*\)"/\1/p' Cargo.toml)

packages() {
    # The archives have no profile of ours, and debug information is most of a build's time.
    CARGO_PROFILE_DEV_DEBUG=false cargo package --locked "${crates[@]/#/--package=}"
    for crate in "${crates[@]}"; do
        tar --list --file "$target/package/$crate-$version.crate" "$crate-$version"/{LICENSE,README.md}
    done
}

# With the settings in each crate's [package.metadata.docs.rs]. The version there must be the only one named.
docs() {
    export K8S_OPENAPI_ENABLED_VERSION= RUSTDOCFLAGS="-D warnings"
    cargo doc --locked --no-deps --all-features --features k8s-openapi/latest \
        --package=trimtab-{api,world,runtime,controllers,testenv}
}

features() {
    for feature in "" flags rare-keys testing unusual-certificates webhooks; do
        cargo clippy --locked --package trimtab-runtime --no-default-features --features "$feature" -- -D warnings
    done
}

# The test environment depends on all the other libraries.
versions() {
    for minor in 33 34 35 36 37; do
        K8S_OPENAPI_ENABLED_VERSION=1.$minor cargo check --locked --package trimtab-testenv
    done
}

(($#)) || set -- packages docs features versions
for part; do
    ("$part")
    echo "OK: $part"
done
