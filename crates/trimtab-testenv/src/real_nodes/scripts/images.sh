# Packs the images. The argument is Kubernetes' version.

mkdir /usr/local/images
cd /usr/local/images
version=$(trimtab --version | cut -d ' ' -f 2)
trimtab image --tag "localhost/trimtab:$version" --output trimtab.tar
trimtab image /usr/local/bin/busybox --tag localhost/busybox:1 --output busybox.tar -- sleep inf
# As root, like the official image, and under the name that kubeadm gives it here.
trimtab image /usr/local/bin/kube-controller-manager --user 0 \
    --tag "localhost/kube-controller-manager:v$1" --output upstream.tar
