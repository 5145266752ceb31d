# A bridge for this node's pods. The kubelet reaches them for its probes; other nodes do not.

pod_range() {
    kubectl --kubeconfig=/etc/kubernetes/kubelet.conf get node "$HOSTNAME" \
        --output='jsonpath={.spec.podCIDR}' | grep .
}
retry pod_range
range=$(pod_range)

# The plugin would set a sysctl if it made the gateway itself.
ip link add cni0 type bridge
ip address add "${range%.0/*}.1/${range#*/}" dev cni0
ip link set cni0 up
cat >/run/pods.conf <<END
{"cniVersion": "0.4.0", "name": "pods", "type": "bridge", "bridge": "cni0",
 "ipam": {"type": "host-local", "subnet": "$range", "routes": [{"dst": "0.0.0.0/0"}]}}
END
cp /run/pods.conf /etc/cni/net.d
