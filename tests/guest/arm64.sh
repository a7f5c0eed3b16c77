# shellcheck shell=bash disable=SC2034,SC2154 # It shares variables with ./dev.
# The part of ./dev that cross-builds for arm64, and tests the result.

arm64_roots=${REEL_ARM64_ROOTS:-${XDG_CACHE_HOME:-$HOME/.cache}/reel/arm64}
arm64_guest_tests='^e2e\.guests\.(arm64|pmu)'

# build_for_arm64 TARGET...
build_for_arm64() {
	install_packages "${build_packages[@]}" "${arm64_packages[@]}" qemu-system-arm check
	configure build/arm64 --toolchain packaging/aarch64.cmake -DREEL_WERROR=ON
	build build/arm64 "$@"
	tests/guest/fetch-arm64-root.sh bookworm >/dev/null
	tests/guest/fetch-arm64-root.sh trixie >/dev/null
}

# pytest_in_guest KERNEL OPTION...
pytest_in_guest() {
	local kernel=$1 root file files=()
	shift
	root=$(tests/guest/fetch-arm64-root.sh tools)
	for file in docs samples tests/{e2e,fixtures,golden,guest,pytest.ini} \
		build/arm64/{bin,samples,tests,tests/fixtures}/*; do
		[[ $file = build/* && (-d $file || $file = */unit.* || $file = *.a) ]] ||
			files+=(--file "$file")
	done
	tests/guest/guest.py "$kernel" --root "$root" --memory 3072 --timeout 20000 "${files[@]}" \
		-- "REEL_BUILD=$PWD/build/arm64 python3 -m pytest -q ${*@Q}"
}

# qemu-aarch64 has no seccomp, BPF or limits on memory, and shows another root and /proc/self/exe.
run_arm64_unit_tests() {
	local in_guest=(agent.seccomp_filter analyzer.worker common.elf_file recorder.kernel_names
		recorder.kernel_rules analyzer.commands) root
	ctest --test-dir build/arm64 --output-on-failure --parallel "$test_slots" --no-tests=error \
		-E "$(IFS='|' && echo "${in_guest[*]}")"
	root=$(tests/guest/fetch-arm64-root.sh tools)
	tests/guest/guest.py arm64-6.12 --root "$root" --memory 3072 --timeout 20000 \
		"${in_guest[@]/#/--file=build/arm64/tests/unit.}" -- \
		"set -e; for name in ${in_guest[*]}; do CK_TIMEOUT_MULTIPLIER=50 unit.\$name; done"
}

run_arm64_tests() {
	install_packages "${test_packages[@]}"
	build_for_arm64 all
	REEL_THOROUGH=1 tests/guest/fetch-kernels.sh >/dev/null
	install_packages bc bison flex pahole xz-utils
	tests/guest/build-64k-kernel.sh
	run_arm64_unit_tests
	configure build
	build build reel
	REEL_THOROUGH=1 ctest --test-dir build --output-on-failure --parallel "$test_slots" --no-tests=error \
		-R "$arm64_guest_tests"

	# Left out are the tests that take minutes under emulation, or need more than the root has.
	local suites=(tests/e2e/format/test_golden.py tests/e2e/stacks/test_hard_frames.py
		tests/e2e/heap/test_{known_leaks,stacks,preload_footprint}.py
		tests/e2e/heap/test_{reach_and_guards,inject_pauses}.py tests/e2e/scan/test_roots.py)
	pytest_in_guest arm64-6.12 "${suites[@]}" -k 'not (uprobe or O0 or 65536 or damaged_binary)'
	pytest_in_guest arm64-6.12 tests/e2e/heap/test_inject_unharmed.py \
		tests/e2e/record/test_bad_input.py \
		-k 'blocked or time_limit or between or children or dormant or 32_bit'
	pytest_in_guest arm64-6.12-16k tests/e2e/heap/test_{c_libraries,known_leaks,probe_places}.py \
		-k 'not O0'
}
