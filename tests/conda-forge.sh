# shellcheck shell=bash disable=SC2154 # ./dev sets the variables, and is checked with this.
# The verbs of ./dev that test against programs and libraries from conda-forge.

# have_micromamba WHAT. As for every other test, a skip is a failure in CI.
have_micromamba() {
	command -v micromamba >/dev/null && return
	echo "dev: skipped: $1 comes from conda-forge, and micromamba is not installed" >&2
	case ${CI:-} in true | 1) exit 1 ;; *) return 1 ;; esac
}

# These are the builds of CentOS 7 and of AlmaLinux 8, 9 and 10.
run_libc_tests() {
	have_micromamba "an older glibc" || return 0
	install_packages "${build_packages[@]}" check python3-pytest musl-tools libjemalloc2
	local version prefix sysroots=
	for version in 2.17 2.28 2.34 2.39; do
		prefix=${XDG_CACHE_HOME:-$HOME/.cache}/reel/sysroot-$version
		[ -d "$prefix/x86_64-conda-linux-gnu" ] ||
			micromamba create -y -q -p "$prefix" -c conda-forge "sysroot_linux-64=$version"
		sysroots+=$prefix/x86_64-conda-linux-gnu/sysroot:
	done
	tests/guest/fetch-glibcs.sh >/dev/null
	configure build
	build build reel reel-record bare_host walk_glibc busy_heap
	REEL_SYSROOTS=$sysroots ctest --test-dir build --output-on-failure --no-tests=error \
		-R '^e2e\.(heap\.preload_libcs|scan\.glibc_walker)$'
}

# Debian 12's libdwarf is from 2021, and the interface has changed since.
run_libdwarf_tests() {
	have_micromamba "libdwarf 2" || return 0
	install_packages "${build_packages[@]}" "${symbol_packages[@]}"
	local prefix=$PWD/build/libdwarf2/prefix
	[ -f "$prefix/include/libdwarf.h" ] ||
		micromamba create -y -q -p "$prefix" -c conda-forge 'libdwarf-dev>=2,<3'
	configure build/libdwarf2 -DREEL_RECORDER=OFF -DREEL_WERROR=ON \
		-DLIBDWARF_HEADERS="$prefix/include" -DLIBDWARF="$prefix/lib/libdwarf.so"
	build build/libdwarf2 reel write_trace list_frames
	ctest --test-dir build/libdwarf2 --output-on-failure --parallel "$test_slots" --no-tests=error \
		-R '^e2e\.symbols\.(dwarf|debug_files|symbolize)$'
}

# Upstream Redis has a jemalloc of its own, with further functions. Debian's uses the system's.
run_redis_tests() {
	have_micromamba "Redis 8" || return 0
	install_packages "${build_packages[@]}" check python3-pytest redis-server redis-tools
	local prefix=${XDG_CACHE_HOME:-$HOME/.cache}/reel/redis-8
	[ -x "$prefix/bin/redis-server" ] ||
		micromamba create -y -q -p "$prefix" -c conda-forge 'redis-server>=8,<9'
	configure build
	build build reel reel-record
	as_root env "CI=${CI:-}" "REEL_REDIS=$prefix/bin/redis-server" \
		ctest --test-dir build --output-on-failure --no-tests=error -R '^e2e\.heap\.redis$'
}

# conda_python NAME PACKAGE... prints the path of the Python that it has installed those for.
conda_python() {
	local prefix=${XDG_CACHE_HOME:-$HOME/.cache}/reel/$1
	shift
	[ -x "$prefix/bin/python3" ] || micromamba create -y -q -p "$prefix" -c conda-forge "$@" >&2
	echo "$prefix/bin/python3"
}

run_python_tests() {
	have_micromamba "Python 3.9 to 3.14" || return 0
	install_packages "${build_packages[@]}" check python3-pytest
	local version pythons='' unknown
	for version in 3.9 3.10 3.11 3.12 3.13 3.14; do
		pythons+=$(conda_python "python-$version" "python=$version" numpy):
	done
	unknown=$(conda_python python-3.8 python=3.8):$(conda_python python-3.14t python-freethreading=3.14)
	configure build
	build build reel reel-record write_trace embedding two_pythons
	as_root env "CI=${CI:-}" "REEL_PYTHONS=$pythons" "REEL_UNKNOWN_PYTHONS=$unknown" \
		ctest --test-dir build --output-on-failure --parallel "$test_slots" --no-tests=error \
		-R '^e2e\.python\.'
}

# Go's table has changed in 1.18, 1.20 and 1.26.
run_runtime_tests() {
	have_micromamba "other versions of Go and the JDK" || return 0
	install_packages "${build_packages[@]}" "${test_packages[@]}"
	local cache=${XDG_CACHE_HOME:-$HOME/.cache}/reel version gos=
	for version in 1.16 1.18 1.20 1.24 1.26; do
		[ -x "$cache/go-$version/bin/go" ] ||
			micromamba create -y -q -p "$cache/go-$version" -c conda-forge "go-nocgo=$version"
		gos+=${gos:+:}$cache/go-$version/bin/go
	done
	[ -x "$cache/openjdk-25/bin/java" ] ||
		micromamba create -y -q -p "$cache/openjdk-25" -c conda-forge openjdk=25
	configure build
	build build
	as_root env "CI=${CI:-}" REEL_THOROUGH=1 "REEL_GOS=$gos" \
		ctest --test-dir build --output-on-failure --parallel "$test_slots" --no-tests=error \
		-R '^e2e\.(symbols|stacks)\.go$'
	as_root env "CI=${CI:-}" REEL_THOROUGH=1 "REEL_JAVA=$cache/openjdk-25/bin/java" \
		ctest --test-dir build --output-on-failure --no-tests=error -R '^e2e\.symbols\.jit$'
}

# Debian 12 has no geckodriver.
run_firefox_tests() {
	have_micromamba geckodriver || return 0
	install_packages "${build_packages[@]}" check python3-pytest python3-selenium firefox-esr
	local prefix=${XDG_CACHE_HOME:-$HOME/.cache}/reel/geckodriver
	[ -x "$prefix/bin/geckodriver" ] || micromamba create -y -q -p "$prefix" -c conda-forge geckodriver
	configure build
	build build reel write_trace
	REEL_BUILD=$PWD/build REEL_GECKODRIVER=$prefix/bin/geckodriver \
		/usr/bin/python3 -B -m pytest -q -m browser tests/e2e/{analyze,report}
}

# Spark's connector for S3 is in neither Debian nor conda-forge, so its workers share a folder.
run_spark_tests() {
	have_micromamba Spark || return 0
	install_packages "${build_packages[@]}" check python3-pytest default-jdk-headless
	local python
	python=$(conda_python spark pyspark=4.1 seaweedfs=4.18 rclone duckdb-cli=1.5)
	configure build
	build build reel reel-record write_trace ageing
	REEL_BUILD=$PWD/build REEL_SPARK=${python%/bin/python3} \
		/usr/bin/python3 -B -m pytest -q tests/e2e/tables/test_{schema,thousand}.py
}
