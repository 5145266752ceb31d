# What every script in the sandbox begins with.
set -euo pipefail
umask 022
export HOME=/root CONTAINERD_SNAPSHOTTER=native

# daemon NAME COMMAND...: runs a command in the background, with a log and a pid file.
daemon() {
    local name=$1
    shift
    "$@" >>"/var/log/$name.log" 2>&1 </dev/null &
    echo $! >"/run/$name.pid"
}

# retry COMMAND...: repeats a command until it succeeds, for up to two minutes.
retry() {
    local deadline=$((SECONDS + 120))
    until "$@" >/dev/null 2>&1; do
        if ((SECONDS > deadline)); then
            echo "still failing: $*" >&2
            tail -n 5 /var/log/*.log >&2 || true
            "$@"
            return
        fi
        sleep 0.3
    done
}

# Puts empty folders in memory over those that a node writes to, and a bare /etc over the real one.
private_folders() {
    local folder
    for folder in /run /root /tmp /dev/shm /var/tmp /var/lib /var/log /usr/libexec; do
        if [[ -d $folder ]]; then
            mount -t tmpfs tmpfs "$folder"
        fi
    done
    mkdir /run/etc
    cp -r /etc/passwd /etc/group /etc/ld.so.cache /etc/alternatives /run/etc
    mount --bind /run/etc /etc
}

# As kubeadm's systemd unit does, this starts the kubelet once kubeadm has configured it.
kubelet_unit() {
    retry test -s /var/lib/kubelet/config.yaml -a -s /etc/kubernetes/pki/ca.crt
    exec kubelet --config=/var/lib/kubelet/config.yaml --kubeconfig=/etc/kubernetes/kubelet.conf \
        --bootstrap-kubeconfig=/etc/kubernetes/bootstrap-kubelet.conf
}

start_kubelet() {
    daemon kubelet kubelet_unit
}
