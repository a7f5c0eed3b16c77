pkg_check_modules(CHECK IMPORTED_TARGET check)
if(NOT CHECK_FOUND)
  message(STATUS "Check is not installed, so the tests are left out; ./dev test installs it")
  return()
endif()

# One program for each file unit/FOLDER/NAME_test.c, or the same in its arch/MACHINE, linked with the
# library of that folder.
file(GLOB support CONFIGURE_DEPENDS unit/support/*.c)
add_library(reel_test_support STATIC ${support})
target_link_libraries(reel_test_support PUBLIC reel_format PkgConfig::CHECK)
add_custom_target(unit_tests)

file(GLOB unit_tests CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} unit/*/*_test.c
  unit/*/arch/${REEL_ARCH}/*_test.c)
foreach(source ${unit_tests})
  string(REGEX MATCH "unit/([^/]*)/(arch/.*/)?(.*)_test.c" matched ${source})
  set(library reel_${CMAKE_MATCH_1})
  set(name unit.${CMAKE_MATCH_1}.${CMAKE_MATCH_3})
  if(TARGET ${library})
    add_executable(${name} ${source})
    target_link_libraries(${name} PRIVATE reel_test_support ${library})
    set_target_properties(${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
    add_dependencies(unit_tests ${name})
    add_test(NAME ${name} COMMAND ${name})
    # `./dev test` has run these under the sanitizers by the time that it passes over the label.
    set_tests_properties(${name} PROPERTIES SKIP_RETURN_CODE 77 PROCESSORS 2 LABELS thorough)
  endif()
endforeach()

add_subdirectory(bench)
add_subdirectory(fixtures)
add_subdirectory(fuzz)

# These let the end-to-end tests write traces of their own, and look into them.
foreach(tool write_trace list_frames)
  add_executable(${tool} tools/${tool}.c)
  target_link_libraries(${tool} PRIVATE reel_format)
  set_target_properties(${tool} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
endforeach()

# A target for them that damages what it shares with the recorder. Sanitizers would keep that out.
add_executable(scribble tools/scribble.c)
target_include_directories(scribble PRIVATE ${PROJECT_SOURCE_DIR})
target_compile_definitions(scribble PRIVATE _GNU_SOURCE)
set_target_properties(scribble PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})

# The agent's engine, in a program that has nothing else.
if(TARGET reel_engine)
  add_executable(bare_host tools/bare_host.c ${PROJECT_SOURCE_DIR}/recorder/agent/hooks/environment.c)
  target_include_directories(bare_host PRIVATE fixtures/arch/${REEL_ARCH})
  target_link_libraries(bare_host PRIVATE reel_engine -static)
  target_link_options(bare_host PRIVATE -Wl,--eh-frame-hdr)
  set_target_properties(bare_host PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
endif()

# Prints what the walker of glibc's heap finds in a process.
if(TARGET reel_recorder_sources)
  add_executable(walk_glibc tools/walk_glibc.c)
  target_link_libraries(walk_glibc PRIVATE reel_recorder_sources)
  set_target_properties(walk_glibc PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
endif()

# Gives them seeded traces, and all that the reader finds in a trace.
add_executable(trace_tool tools/trace_tool.c)
target_link_libraries(trace_tool PRIVATE reel_test_support)
set_target_properties(trace_tool PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})

# What `./dev test` cross-builds, for the arm64 guests.
if(CMAKE_CROSSCOMPILING)
  add_custom_target(arm64_main_set)
  add_dependencies(arm64_main_set reel-record calls hard_frames scan_roots holding_plugin restless
    awkward_places waits kernel_objects counted known_length kept_registers touchy_code
    large_thread_storage indirect_allocator)
  return()
endif()

# One test, e2e.FOLDER.NAME, for each file e2e/FOLDER/test_NAME.py. They run this build's programs.
find_program(PYTEST NAMES pytest-3 pytest)
if(NOT PYTEST)
  message(STATUS "pytest is not installed, so the end-to-end tests are left out")
  return()
endif()
# ./dev gives ctest two slots for each CPU, and one more for these, which mostly sleep.
set(sleeping_tests heap.limits heap.processes heap.verdicts record.combinations record.daemons
  record.destinations record.long_runs record.privileges record.pruning record.titles
  record.unattended record.watch scan.occasions)
# `./dev test` leaves these to `./dev test-all`, unless it is asked for them.
set(thorough_tests analyze.memory_cap guests.arm64_go guests.counters guests.heap guests.off_cpu
  guests.overlayfs guests.python guests.systemd guests.units heap.crowds project.packages)

file(GLOB e2e_tests CONFIGURE_DEPENDS e2e/*/test_*.py)
foreach(script ${e2e_tests})
  string(REGEX REPLACE ".*/(.*)/test_(.*)\\.py" "\\1.\\2" subject ${script})
  set(name e2e.${subject})
  add_test(NAME ${name} COMMAND ${PYTEST} -q ${script})
  set_tests_properties(${name} PROPERTIES TIMEOUT 1200 PROCESSORS 2 ENVIRONMENT
    "REEL_BUILD=${PROJECT_BINARY_DIR};PYTHONDONTWRITEBYTECODE=1")
  if(subject IN_LIST sleeping_tests)
    set_tests_properties(${name} PROPERTIES PROCESSORS 1)
  endif()
  if(subject IN_LIST thorough_tests)
    set_tests_properties(${name} PROPERTIES LABELS thorough)
  endif()
  # The guests take longest. Starting them first keeps one from running alone at the end.
  if(name MATCHES "^e2e\\.guests\\.")
    set_tests_properties(${name} PROPERTIES COST 100)
  endif()
endforeach()
