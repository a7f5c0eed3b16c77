# shellcheck shell=bash disable=SC2034 # ./dev uses the lists.
# The part of ./dev that installs Debian's packages. Of NAME|NAME, it takes the first that exists.

build_packages=(build-essential cmake ninja-build pkg-config clang llvm libbpf-dev libelf-dev
	libzstd-dev zlib1g-dev libxxhash-dev libiberty-dev libcapstone-dev
	libdwarf-dev libdebuginfod-dev liblzma-dev)
# Ubuntu's "bpftool" is only a script that looks for the one in a kernel's tools.
build_packages+=('linux-tools-generic|bpftool')
test_packages=(check python3-pytest valgrind sqlite3 redis-server redis-tools libjemalloc2
	'libtcmalloc-minimal4t64|libtcmalloc-minimal4' 'libmimalloc3|libmimalloc2.0' qemu-system-x86
	busybox-static cpio python3-zstandard zstd musl-tools nginx-light libjemalloc-dev gdb)
symbol_packages=(check python3-pytest lld dwz libc6-dbg debuginfod iproute2 strace)
# GNU's dwp comes with gold, which Debian 13 has taken out of binutils.
command -v dwp >/dev/null || symbol_packages+=(binutils-gold)
command -v rustc >/dev/null || symbol_packages+=(rustc)
test_packages+=("${symbol_packages[@]}")
bench_packages=(heaptrack bpftrace libjemalloc2 linux-perf sqlite3 time "${symbol_packages[@]}")
bench_packages+=(chromium chromium-driver python3-selenium)
bench_packages+=(apache2-utils gdb nginx-light postgresql redis-server redis-tools valgrind)
test_packages+=(chromium chromium-driver python3-selenium python3-jsonschema libdevel-nytprof-perl)
test_packages+=(python3-pyte systemd)
command -v go >/dev/null || test_packages+=(golang-go)
command -v npm >/dev/null || test_packages+=(nodejs npm)
# The sweep of real programs runs these too.
test_packages+=(bc curl default-jdk-headless gawk git jq lua5.4 nginx php-cli php-mbstring php-sqlite3
	php-xml postgresql ruby tcl xz-utils openssl python3-numpy libpython3-dev)
command -v cargo >/dev/null || test_packages+=(cargo)
lint_packages=(check clang-format clang-tidy shellcheck flake8 mypy eslint)
packaging_packages=(help2man dpkg-dev file rpm)
arm64_packages=(g++-aarch64-linux-gnu qemu-user)
test_packages+=("${packaging_packages[@]}" man-db)

as_root() {
	if [ "$(id -u)" = 0 ]; then "$@"; else sudo "$@"; fi
}

# Packages enable and start their services through these programs, for which stand-ins do nothing.
service_tools=(invoke-rc.d update-rc.d deb-systemd-invoke deb-systemd-helper)

install_packages() {
	local package names tool stand_ins status=0 missing=()
	if ! command -v dpkg-query >/dev/null; then
		echo "dev: this is not Debian; going on as if these were installed: $*" >&2
		return
	fi
	for package in "$@"; do
		IFS='|' read -ra names <<<"$package"
		[[ $(dpkg-query -W -f '${Status}\n' "${names[@]}" 2>/dev/null) = *'ok installed'* ]] ||
			missing+=("$package")
	done
	[ ${#missing[@]} -gt 0 ] || return 0
	echo "dev: installing ${missing[*]}" >&2
	as_root apt-get update -qq
	stand_ins=$(mktemp -d)
	for tool in "${service_tools[@]}"; do ln -s /bin/true "$stand_ins/$tool"; done
	as_root env DEBIAN_FRONTEND=noninteractive apt-get satisfy -y -qq --no-install-recommends \
		-o "DPkg::Path=$stand_ins:/usr/sbin:/usr/bin:/sbin:/bin" "${missing[@]}" >/dev/null ||
		status=$?
	rm -r "$stand_ins"
	return "$status"
}
