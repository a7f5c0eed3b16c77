#!/guest/busybox sh
# shellcheck shell=dash
# The guest's first process: runs /guest/script, writes the results to the disk and powers off.
# Where it gives way to systemd, guest.service calls it again for that.
export PATH=/usr/sbin:/usr/bin:/sbin:/bin HOME=/root

if [ $$ = 1 ]; then
	/guest/busybox mkdir -p /bin /proc /sys /dev /out /tmp /result
	/guest/busybox --install -s /bin 2>/dev/null
	# /tmp is a plain folder of the root, which is in memory: a mount would hide files copied there.
	chmod 1777 /tmp /out
	if [ -f /guest/guest.service ]; then
		mkdir -p /etc/systemd/system /run /var/tmp
		cp /guest/guest.service /etc/systemd/system
		touch /etc/machine-id
		exec /lib/systemd/systemd --unit=guest.service
	fi
	mount -t proc proc /proc
	mount -t sysfs sysfs /sys
	mount -t devtmpfs devtmpfs /dev
	mount -t cgroup2 cgroup2 /sys/fs/cgroup
	mount -t tracefs tracefs /sys/kernel/tracing
	mount -t bpf bpf /sys/fs/bpf
	mkdir /dev/shm /dev/pts
	mount -t tmpfs tmpfs /dev/shm
	mount -t devpts devpts /dev/pts
	ln -s /proc/self/fd /dev/fd
	ip link set lo up
	[ ! -d /guest/drivers ] ||
		while read -r driver; do insmod "/guest/drivers/$driver"; done </guest/drivers/order
fi

# If the script hangs, the console is all that comes back, so the start of its output goes there.
touch /result/stdout /result/stderr
tail -f /result/stdout /result/stderr | dd bs=1024 count=100 2>/dev/null &

sh /guest/script </dev/null >>/result/stdout 2>>/result/stderr
echo $? >/result/status
dmesg >/result/dmesg

until [ -b /dev/nvme0n1 ]; do sleep 0.1; done
tar -c -C / out result | dd of=/dev/nvme0n1 bs=1M iflag=fullblock conv=fsync 2>/dev/null &&
	echo "guest: results written"
poweroff -f
