# For tests to source: four hosts, h1 to h4, which are network namespaces on a bridge. Skips the test without root.
if [ "${INSIDE_NAMESPACE:-}" != yes ]; then
    unshare -nm true 2>/dev/null || exit 77
    INSIDE_NAMESPACE=yes exec unshare -nm "$0" "$@"
fi
mount -t tmpfs none /run
ip link set lo up
ip link add hub type bridge
ip link set hub up
for host in 1 2 3 4; do
    ip netns add "h$host"
    ip link add "to$host" type veth peer name wire netns "h$host"
    ip link set "to$host" master hub up
    ip -n "h$host" addr add "10.9.0.$host/24" dev wire
    ip -n "h$host" link set wire up
    ip -n "h$host" link set lo up
done
# The kernel takes its time, and UCX skips a link that is not yet running.
for host in 1 2 3 4; do
    until [[ $(ip -n "h$host" link show wire) == *"state UP"* && $(ip -d link show "to$host") == *"state forwarding"* ]]; do
        sleep 0.02
    done
done

sent() { ip netns exec h1 cat /sys/class/net/wire/statistics/tx_bytes; }

# Runs a command as one job, with a process on each host.
on_every_host() {
    local host job=()
    for host in 1 2 3 4; do job+=(: -n 1 ip netns exec "h$host" "$@"); done
    UCX_TLS=tcp,self UCX_NET_DEVICES=wire mpiexec.hydra -launcher fork -hosts 127.0.0.1 -iface lo "${job[@]:1}"
}
