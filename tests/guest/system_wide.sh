#!/bin/sh
# What test_system_wide.py records in each guest: system_wide.sh MODULE NO_FENTRY_LIBRARY
set -eu
module=$1
no_fentry=$2
cgroup=/sys/fs/cgroup/traced

# wait_for TEXT FILE
wait_for() {
	until grep -qs "$1" "$2"; do
		kill -0 "$recorder"
		sleep 0.2
	done
}

# begin NAME OPTION... starts a recording of running processes, and `end` finishes it.
begin() {
	name=$1
	shift
	reel-record -o "/out/$name.reel" "$@" 2>"/out/$name.log" &
	recorder=$!
	wait_for recording "/out/$name.log"
}

end() {
	kill "$recorder"
	wait "$recorder"
}

# Linux 5.10 takes no sample in a probe's program, where most of this time goes.
case $(uname -r) in 5.10.*) milliseconds=8000 ;; *) milliseconds=1500 ;; esac
reel-record -o /out/probed.reel --cpu=499 --heap --via uprobe -- \
	awkward_places $milliseconds allocator 2>/out/probed.log

# record_objects NAME LIBRARY OPTION...: the sample holds its objects until the pipe is closed.
record_objects() {
	name=$1
	library=$2
	shift 2
	LD_PRELOAD=$library reel-record -o "/out/$name.reel" --kmem "$@" -- taskset 2 kernel_objects \
		</tmp/hold >"/out/$name.txt" 2>"/out/$name.log" &
	recorder=$!
	exec 3>/tmp/hold
	wait_for 'done' "/out/$name.txt"
	cp /sys/kernel/debug/kprobes/list "/out/$name.kprobes"
	kill "$recorder"
	wait_for wrote "/out/$name.log"
	exec 3>&-
	wait "$recorder"
}

mount -t debugfs debugfs /sys/kernel/debug
mkfifo /tmp/hold
# The newest kernels preempt a tracepoint's program, and skip it on that CPU until it goes on. The
# sample therefore has a CPU to itself.
taskset -p 1 $$ >/dev/null
record_objects fentry '' --buffer perf
record_objects kprobes "$no_fentry"
taskset -p 3 $$ >/dev/null

# One process is in the cgroup before, one stays outside, one is forked into it and one enters
# a cgroup below it.
mkdir -p $cgroup/below
mkfifo /tmp/go
sh -c "echo \$\$ >$cgroup/cgroup.procs; read -r go </tmp/go; hot_spots 200; true" &
member=$!
until grep -q $member $cgroup/cgroup.procs; do sleep 0.1; done
begin cgroup --cgroup $cgroup --cpu --heap
echo >/tmp/go
wait $member
awkward_places 200 vdso
into_cgroup $cgroup awkward_places 200 signal_handler
awkward_places 600000 allocator &
entrant=$!
echo $entrant >$cgroup/below/cgroup.procs
until reel replay /out/cgroup.reel --json --event alloc 2>/dev/null | grep -q '"size": 20000,'; do
	sleep 0.5
done
kill $entrant
end

# The whole machine, with a crowd of sleepers and with a CPU offline.
mkfifo /tmp/never
for _ in $(seq 200); do read -r _ </tmp/never & done
echo 0 >/sys/devices/system/cpu/cpu1/online
hot_spots 600000 &
spinner=$!
begin all -a --cpu --kmem
awkward_places 1600 system_call
kernel_objects >/dev/null
# The recorder reads the kernel's symbols at most once a second.
insmod "$module" rd_nr=1
sleep 1
dd if=/dev/zero of=/dev/ram0 bs=4096 count=25 conv=fsync 2>/dev/null
echo 1 >/sys/devices/system/cpu/cpu1/online
end
kill $spinner

echo 2 >/proc/sys/kernel/kptr_restrict
# The newest kernels refuse this.
echo 0 2>/dev/null >/proc/sys/kernel/ftrace_enabled || :
# The kernel refuses this until it has freed the last recording's stack map.
until echo 3 2>/dev/null >/proc/sys/kernel/perf_event_max_stack; do sleep 0.2; done
reel-record -o /out/hidden.reel --cpu --kmem -- awkward_places 300 system_call 2>/out/hidden.log
