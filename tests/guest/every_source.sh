# shellcheck shell=dash
# every_source.sh SCENE... records fixtures for test_arm64.py. A scene is a function below, and
# $PLUGIN is libholding_plugin.so. A recorder that fails says so in its log, and the others go on.

# record NAME OPTION...
record() {
	local name="$1"
	shift
	reel-record -o "/out/$name.reel" "$@" >"/out/$name.txt" 2>"/out/$name.log" ||
		echo "failed with $?" >>"/out/$name.log"
}

# await TEXT FILE gives up once the last job has ended.
await() {
	until grep -qs "$1" "$2" || ! kill -0 $!; do sleep 0.1; done
}

# start COMMAND... runs it until it has printed a line. Descriptor 3 is its input.
start() {
	rm -f /tmp/input /tmp/output
	mkfifo /tmp/input
	"$@" </tmp/input >/tmp/output &
	target=$!
	exec 3>/tmp/input
	await . /tmp/output
}

# heap VIA
heap() {
	record "calls-$1" --via "$1" -- calls
	record "frames-$1" --via "$1" -- hard_frames leak
	record "scan-$1" --via "$1" --scan -- scan_roots "$PLUGIN"
}

preload() { heap preload; }
uprobe() { heap uprobe; }

inject() {
	heap inject
	start restless throws forks
	record attached --via inject -d 300ms -p $target 3>&-
	exec 3>&-
	wait $target
	cp /tmp/output /out/restless.txt
}

census() {
	start env PAUSES=1 scan_roots "$PLUGIN"
	echo >&3
	until [ "$(wc -l </tmp/output)" = 2 ] || ! kill -0 $target; do sleep 0.1; done
	record census --census --max-pause 1min -p $target 3>&-
	exec 3>&-
}

cpu() {
	record cpu --cpu=997 --cpu-event cpu-clock -- sh -c 'hard_frames spin; awkward_places 50 system_call vdso'
}

off_cpu() {
	start waits idle 3
	while grep -q '^State:.[RD]' /proc/$target/task/*/status; do sleep 0.1; done
	record off-cpu --off-cpu -d 500ms -p $target 3>&-
	exec 3>&-
}

# The sample holds its objects until its input ends.
kmem() {
	start reel-record -o /out/kmem.reel --kmem -- kernel_objects 2>/out/kmem.log
	await 'done' /tmp/output
	kill $target
	await wrote /out/kmem.log
	exec 3>&-
	wait $target || echo "failed with $?" >>/out/kmem.log
	cp /tmp/output /out/kmem.txt
}

# The emulated PMU would count the instructions of both CPUs.
counters() {
	# shellcheck disable=SC2086 # These are several options.
	record counters $COUNTS -- counted
	echo 0 >/sys/devices/system/cpu/cpu1/online
	record instructions --count user:signed_leaf --counters instructions:u -- hard_frames spin
}

for scene; do "$scene"; done
