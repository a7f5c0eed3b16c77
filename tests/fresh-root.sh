#!/usr/bin/env bash
# fresh-root.sh RELEASE FOLDER [COMMAND...]
# Proves that no install step is missing. As root, it makes a bare Debian (bullseye, bookworm or
# trixie) in FOLDER from this machine's mirror, clones the last commit into it as /reel, and runs
# the command there: by default `./dev demo`, `./dev test` and `./dev package`. Those take about
# half an hour, so they are not part of CI. A root that is there keeps its packages and build.
set -euo pipefail
release=${1:?name a release of Debian}
root=$(realpath -m "${2:?give a folder for the root}")
shift 2
[ $# -gt 0 ] || set -- sh -c './dev demo && ./dev test && ./dev package'
cd "$(dirname "$0")/.."
# shellcheck source=tests/guest/debian-release.sh
. tests/guest/debian-release.sh

if [ ! -f "$root/usr/sbin/policy-rc.d" ]; then
	[ -n "$(find_mirror)" ] || apt-get update -qq
	command -v debootstrap >/dev/null || apt-get install -y -qq debootstrap
	debootstrap --variant=minbase "$release" "$root" "$(find_mirror)"
	cp /etc/hosts "$root/etc/"
	# A site's mirrors may be signed by an authority of its own.
	[ ! -d /usr/local/share/ca-certificates ] ||
		cp -r /usr/local/share/ca-certificates "$root/usr/local/share/"
	echo force-unsafe-io >"$root/etc/dpkg/dpkg.cfg.d/unsafe-io" # it need not outlive a crash
	printf '#!/bin/sh\nexit 101\n' >"$root/usr/sbin/policy-rc.d" # packages start no services
	chmod +x "$root/usr/sbin/policy-rc.d"
fi
[ -d "$root/reel" ] || git clone --quiet . "$root/reel"
git -C "$root/reel" fetch --quiet "$PWD" HEAD
git -C "$root/reel" checkout --quiet --force --detach FETCH_HEAD
git -C "$root/reel" clean --quiet --force -d

# The mounts live in a namespace of their own, and go with it. After a chroot, the kernel would
# refuse the user namespaces that Chromium's sandbox and some tests make.
# shellcheck disable=SC2016 # the inner shell expands these
exec unshare --mount sh -euc '
	mount --bind "$0" "$0"
	for folder in proc sys dev; do mount --rbind /$folder "$0/$folder"; done
	cd "$0"
	pivot_root . .
	umount --lazy .
	exec env -i -C /reel HOME=/root CI=true REEL_JOBS="${REEL_JOBS:-}" \
		PATH=/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin "$@"' "$root" "$@"
