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
	for file in samples tests/{e2e,fixtures,golden,guest,pytest.ini} \
		build/arm64/{bin,samples,tests,tests/fixtures}/*; do
		[[ $file = build/* && (-d $file || $file = */unit.* || $file = *.a) ]] ||
			files+=(--file "$file")
	done
	tests/guest/guest.py "$kernel" --root "$root" --memory 3072 --timeout 20000 "${files[@]}" \
		-- "REEL_BUILD=$PWD/build/arm64 python3 -m pytest -q ${*@Q}"
}

run_arm64_tests() {
	install_packages "${test_packages[@]}"
	build_for_arm64 all
	ctest --test-dir build/arm64 --output-on-failure --parallel "$test_slots" --no-tests=error
	REEL_THOROUGH=1 tests/guest/fetch-kernels.sh >/dev/null
	configure build
	build build reel
	REEL_THOROUGH=1 ctest --test-dir build --output-on-failure --parallel "$test_slots" --no-tests=error \
		-R "$arm64_guest_tests"
}
