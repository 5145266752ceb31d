# `kubeadm init`, phase by phase. It expects $version, and $config for the ClusterConfiguration.

mkdir -p patches .kube
cat >/run/init.yaml <<END
apiVersion: kubeadm.k8s.io/v1beta4
kind: InitConfiguration
patches: {directory: /root/patches}
---
apiVersion: kubeadm.k8s.io/v1beta4
kind: ClusterConfiguration
kubernetesVersion: v$version
imageRepository: localhost
networking: {podSubnet: 10.244.0.0/16}
apiServer:
  extraArgs: [{name: kubelet-certificate-authority, value: /etc/kubernetes/pki/ca.crt}]
$config
---
apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
serverTLSBootstrap: true
# The node's Lease is renewed four times in this period, and a changed manifest is noticed at once.
nodeLeaseDurationSeconds: 8
nodeStatusUpdateFrequency: 2s
fileCheckFrequency: 1s
# The rest lets a kubelet do without cgroups, sysctls and a disk of its own.
featureGates: {KubeletInUserNamespace: true}
cgroupDriver: cgroupfs
cgroupsPerQOS: false
enforceNodeAllocatable: [none]
failSwapOn: false
makeIPTablesUtilChains: false
localStorageCapacityIsolation: false
evictionHard: {memory.available: 1Mi}
imageGCHighThresholdPercent: 100
END

phase() {
    kubeadm init phase "$@" --config /run/init.yaml
}

# Runs a static pod's command without a container, which would cost a copy of each large program.
run_directly() {
    local manifest=/etc/kubernetes/manifests/$1.yaml
    local flags
    # Older releases of etcd lack these two.
    mapfile -t flags < <(sed -n 's/^    - \(--.*\)/\1/p' "$manifest" |
        grep -v -e InitialCorruptCheck -e watch-progress)
    rm "$manifest"
    daemon "$1" "$1" "${flags[@]}"
}

phase certs all
phase etcd local
run_directly etcd
phase control-plane all
run_directly kube-apiserver
phase kubeconfig all
cp /etc/kubernetes/super-admin.conf .kube/config

if grep -q 'image: localhost/trimtab' /etc/kubernetes/manifests/kube-controller-manager.yaml; then
    ctr --namespace k8s.io images import /usr/local/images/trimtab.tar
fi
ctr --namespace k8s.io images import /usr/local/images/upstream.tar

retry kubectl get --raw /readyz
run_directly kube-scheduler
daemon proxy kubectl proxy --unix-socket=/usr/local/api.sock
phase kubelet-start
start_kubelet
phase upload-config all
phase bootstrap-token
phase mark-control-plane
