#!/usr/bin/env bash
# fetch-glibcs.sh [RELEASE...] unpacks the glibc of other releases of Debian, by default 2.31 and
# 2.41, as sysroots to build programs against. They are kept outside the checkout, in the folder
# that this prints, and the walker's tests run on all that are there.
set -euo pipefail
# shellcheck source=tests/guest/debian-release.sh
. "$(dirname "$0")/debian-release.sh"

cache=${REEL_GLIBCS:-${XDG_CACHE_HOME:-$HOME/.cache}/reel/glibcs}

# fetch RELEASE
fetch() (
	[ ! -d "$cache/$1" ] || exit 0
	echo "fetch-glibcs: fetching the glibc of $1" >&2
	work=$(mktemp -d "$cache/partial.XXXXXX")
	trap 'rm -rf "$work"' EXIT
	cd "$work"
	if ! use_release "$1" ||
		! apt-get "${apt_options[@]}" -qq download libc6 libc6-dev linux-libc-dev >&2; then
		echo "fetch-glibcs: cannot download libc6 of $1 from this machine's Debian mirror" >&2
		exit 1
	fi
	unpack_root root ./*.deb
	mv root "$cache/$1"
)

mkdir -p "$cache"
exec 9>"$cache/lock"
flock 9
echo "$cache"
[ $# -gt 0 ] || set -- bullseye trixie
for release in "$@"; do fetch "$release"; done
