# Sets up a node in its new namespaces, and prints the pid of its containerd.
name=$1
address=$2

private_folders
hostname "$name"
printf '127.0.0.1 localhost\n%s %s\n' "$address" "$name" >/etc/hosts
touch /etc/resolv.conf
tr -d - </proc/sys/kernel/random/uuid >/etc/machine-id

# Process 1 is in the sandbox's own network namespace, which has the bridge.
ip link add eth0 type veth peer name "$name" netns 1
nsenter --target 1 --net ip link set "$name" master lan up
ip link set lo up
ip link set eth0 up
ip address add "$address/24" dev eth0
# Kubernetes' programs take the address of the default route for their own.
ip route add default via 198.18.0.1

mkdir -p /etc/containerd /etc/cni/net.d /etc/kubernetes/manifests
cat >/etc/containerd/config.toml <<END
version = 2
disabled_plugins = [
  "io.containerd.internal.v1.opt",
  "io.containerd.snapshotter.v1.aufs",
  "io.containerd.snapshotter.v1.btrfs",
  "io.containerd.snapshotter.v1.devmapper",
  "io.containerd.snapshotter.v1.zfs",
]
[plugins."io.containerd.grpc.v1.cri"]
  sandbox_image = "localhost/busybox:1"
  disable_cgroup = true
  disable_apparmor = true
  restrict_oom_score_adj = true
  containerd.snapshotter = "native"
  cni.bin_dir = "/usr/local/bin"
END
daemon containerd containerd
retry test -S /run/containerd/containerd.sock
ctr --namespace k8s.io images import /usr/local/images/busybox.tar >&2
ctr --namespace k8s.io images tag localhost/busybox:{1,2,3} >&2
cat /run/containerd.pid
