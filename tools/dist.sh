#!/usr/bin/env bash
# Makes a static trimtab, its OCI image, a copy of deploy/ and their checksums. It needs no
# container engine and no registry.
set -euo pipefail

usage() {
    cat <<END
Usage: tools/dist.sh [--profile NAME | --binary FILE] [--output FOLDER]

  --profile NAME   Cargo's profile (default: release)
  --binary FILE    Pack this trimtab, and build none
  --output FOLDER  Where the files go (default: dist, in the checkout)
END
}

checkout=$(cd "$(dirname "$0")/.." && pwd)
profile=release
binary=
output=$checkout/dist
while (($#)); do
    case $1 in
    --profile) profile=${2:?--profile needs a name} ;;
    --binary) binary=${2:?--binary needs a file} ;;
    --output) output=${2:?--output needs a folder} ;;
    --help | -h) usage && exit ;;
    *) echo "unknown argument: $1" >&2 && usage >&2 && exit 2 ;;
    esac
    shift 2
done

if [[ -z $binary ]]; then
    # A flag after `--` reaches only the last crate, which is the one that links.
    binary=$(cd "$checkout" && ${CARGO:-cargo} rustc --locked --profile "$profile" \
        --package trimtab --bin trimtab --no-default-features \
        --message-format json-render-diagnostics -- -C target-feature=+crt-static |
        sed -n 's/.*"executable":"\([^"]*\)".*/\1/p')
    if [[ $(ldd "$binary" 2>&1) == *'=>'* ]]; then
        echo "$binary should be static, but needs shared libraries" >&2
        exit 1
    fi
fi

mkdir -p -- "$output"
install -m 755 -- "$binary" "$output/trimtab"
cp -r -- "$checkout/deploy" "$output"
cd -- "$output"
ln -sf trimtab kubectl-trimtab
version=$(./trimtab --version | cut -d ' ' -f 2)
./trimtab image --tag "localhost/trimtab:$version" --output trimtab-image.tar
find trimtab trimtab-image.tar deploy -type f -print0 | LC_ALL=C sort -z | xargs -0 sha256sum >SHA256SUMS
echo "Wrote $PWD:"
cat SHA256SUMS
