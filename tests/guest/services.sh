# shellcheck shell=dash
# services.sh SCENE... puts services through their lives under systemd, for test_systemd.py.
# A scene is one of the last three functions, and $PROGRAM is the fixture `reloading`.
set -eu
units=/etc/systemd/system
trap 'journalctl --no-hostname -o short-monotonic -u "*.service" | tee /out/journal | tail -n 60' EXIT

await() {
	local deadline=$(($(date +%s) + 120))
	until "$@"; do
		[ "$(date +%s)" -lt $deadline ] || { echo "gave up waiting: $*"; exit 1; }
		sleep 0.1
	done
}

pid_of() { systemctl show -P MainPID "$1"; }
has_lines() { [ "$(grep -cs "$2" "$1")" -ge "${3:-1}" ] 2>/dev/null; }
has_said() { journalctl -u "$1" | grep -q "$2"; }
memory_files() { awk '/memfd:reel-heap/ { print $5 }' "/proc/$1/maps" 2>/dev/null | sort -u; }

# A dead recorder's agent stays mapped, so this asks for memory that is shared with the present one.
is_recorded() {
	{ memory_files "$(pid_of "$1")"; memory_files "$(pid_of "reel@$1")"; } | sort | uniq -d | grep -q .
}

# ask UNIT ANSWER COMMAND... runs the command, and waits for the service to log one more answer.
ask() {
	local log="/out/$1.log" answer="$2" count
	shift 2
	count=$(grep -cs "$answer" "$log") || true
	"$@"
	await has_lines "$log" "$answer" $((${count:-0} + 1))
}

start() { ask "$1" started systemctl restart "$1"; }
reload() { ask "$1" reloaded systemctl reload "$1"; }
leak() { ask "$1" leaked kill -USR2 "$(pid_of "$1")"; }

# saves NAME COMMAND... keeps the next trace that --on-file is given, as /out/NAME.reel.
saves() {
	local name="$1" list=/var/lib/reel/web/handed count
	shift
	count=$(wc -l <$list)
	"$@"
	await has_lines $list reel $((count + 1))
	cp "$(sed -n "$((count + 1))p" $list)" "/out/$name.reel"
}

# service NAME SETTING...
service() {
	local name="$1"
	shift
	# shellcheck disable=SC2016 # The variable is systemd's to expand.
	printf '%s\n' '[Service]' User=nobody "StandardOutput=append:/out/$name.log" \
		StandardError=journal 'ExecReload=+kill -HUP $MAINPID' "$@" >"$units/$name.service"
}

# shellcheck disable=SC2016
record_a_service() {
	mkdir -p /opt/lib
	cp /lib/x86_64-linux-gnu/libc.so.6 /opt/lib
	service web 'ExecStartPre=true' "ExecStart=$PROGRAM" Environment=LD_LIBRARY_PATH=/opt/lib \
		Restart=always MemoryMax=106M
	printf '#!/bin/sh\necho "$1" >>/var/lib/reel/web/handed\n' >/opt/hand-on
	chmod +x /opt/hand-on
	echo "REEL_OPTIONS=$EXACT --dump-at-rss 56MiB --label 'role=web front' --on-file /opt/hand-on" \
		>/etc/default/reel@web

	systemctl enable --now reel@web
	touch /var/lib/reel/web/handed
	await has_said reel@web 'no process runs in the unit'
	start web
	await is_recorded web
	cat "/proc/$(pid_of reel@web)/status" >/out/recorder.status
	leak web
	reload web
	leak web
	saves restart start web

	# The next recorder finds a running service, a dead recorder's agent, and an upgraded libc.
	await is_recorded web
	leak web
	rm /opt/lib/libc.so.6
	saves parts kill -KILL "$(pid_of reel@web)"
	await is_recorded web
	leak web
	leak web
	saves rss leak web
	leak web
	leak web
	saves oom ask web started kill -USR2 "$(pid_of web)"

	await is_recorded web
	leak web
	saves crash ask web started kill -SEGV "$(pid_of web)"
	await is_recorded web
	saves stop systemctl stop reel@web
	reload web
	stat -c '%a %U %n' /var/lib/reel/web /var/lib/reel/web/*.reel >/out/modes
	systemctl show -P Result reel@web >/out/recorder.result
	systemctl show reel@web | grep -E '^[A-Za-z]+=(.* )?web.service' >/out/ties || true
}

# shellcheck disable=SC2016
record_hardened_services() {
	service filtered "ExecStart=$PROGRAM" SystemCallFilter=@system-service
	service no-new-code "ExecStart=$PROGRAM" MemoryDenyWriteExecute=yes
	echo "REEL_OPTIONS=$EXACT" >/etc/default/reel
	echo "REEL_OPTIONS=$EXACT --cpu" >/etc/default/reel@filtered
	start filtered
	start no-new-code
	systemctl start reel@no-new-code
	await has_said reel@no-new-code 'is unseen'

	mkdir $units/reel@.service.d
	printf '[Service]\nCapabilityBoundingSet=CAP_SYS_ADMIN\n' >$units/reel@.service.d/more.conf
	systemctl daemon-reload
	systemctl restart reel@filtered reel@no-new-code
	await is_recorded filtered
	# The kernel maps this page when a uprobe is first hit.
	await eval 'leak no-new-code; grep -q uprobes "/proc/$(pid_of no-new-code)/maps"'
	for name in filtered no-new-code; do
		leak $name
		systemctl stop reel@$name
		cp /var/lib/reel/$name/trace.reel /out/$name.reel
	done
}

be_the_main_process() {
	service main KillMode=mixed StateDirectory=main MemoryDenyWriteExecute=yes \
		SystemCallFilter=@system-service 'SystemCallFilter=~@privileged @resources' \
		"ExecStart=reel-record --forward-signals --keep 10min -o /var/lib/main/main.reel -- $PROGRAM"
	start main
	leak main
	reload main
	leak main
	systemctl stop main
	systemctl show -P Result main >/out/main.result
	cp /var/lib/main/main.reel /out
}

# Every block of the program's is sampled, and the emulator's speed does not end the recording.
EXACT='--sample 1K --max-overhead 1000000'
mkdir -p /etc/default
for scene; do "$scene"; done
