#!/usr/bin/env bash
# Unpacks what the tests' real nodes run into trimtab's cache: the kubelet from conda-forge, and
# containerd, runc, three CNI plugins and BusyBox from Debian's packages. No package is installed,
# so no service starts. It needs micromamba, and apt's package lists.
set -euo pipefail

version=1.34.3
cache=${TRIMTAB_CACHE_DIR:-${XDG_CACHE_HOME:-$HOME/.cache}/trimtab}
destination=$cache/node-$version-$(uname -m)
[[ -d $destination ]] && exit

mkdir -p "$cache"
work=$(mktemp -d "$cache/trimtab-XXXXXX")
trap 'rm -rf "$work"' EXIT
cd "$work"

micromamba create --quiet --yes --override-channels --channel conda-forge --prefix "$work/env" \
    "kubernetes-node==$version"
apt-get download -o APT::Sandbox::User="$(id -un)" \
    containerd runc containernetworking-plugins busybox-static
for package in *.deb; do
    dpkg-deb --extract "$package" root
done

mkdir programs
cp --dereference env/bin/kubelet programs
for name in containerd containerd-shim-runc-v2 ctr runc busybox bridge host-local loopback; do
    cp "$(find root -type f -executable -name "$name" -print -quit)" programs
done
# One rename, so that nobody sees half an installation.
mv --no-target-directory programs "$destination"
echo "Installed the nodes' programs into $destination"
