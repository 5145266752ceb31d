# The sandbox's first process.

mount --bind /proc/sys /proc/sys
mount -o remount,bind,ro /proc/sys
for target in $(findmnt --submounts --raw --noheadings --output TARGET /sys/fs/cgroup); do
    mount -o remount,bind,ro "$target"
done
private_folders
mount -t tmpfs tmpfs /usr/local

# The nodes' network. Nothing connects it to the machine's.
ip link add lan type bridge
ip link set lan up

echo ready
# Waiting reaps the orphans of the pid namespace.
while true; do
    sleep 3600 &
    wait
done
