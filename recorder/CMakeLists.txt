pkg_check_modules(CAPSTONE REQUIRED IMPORTED_TARGET capstone)

add_layer(recorder_system system reel_common Threads::Threads)
add_layer(recorder_pipeline pipeline reel_recorder_system reel_live)
add_layer(recorder_kernel kernel reel_recorder_system reel_format reel_bpf)
add_layer(recorder_targets targets reel_recorder_kernel reel_recorder_pipeline reel_agent
  reel_python PkgConfig::CAPSTONE)
add_layer(recorder_stacks stacks reel_recorder_targets)
add_layer(recorder_uprobes uprobes reel_recorder_targets)
add_layer(recorder_sources sources reel_recorder_stacks reel_recorder_uprobes)
add_layer(recorder_session session reel_recorder_sources)
add_layer(recorder_cli cli reel_recorder_session)
# Unit tests and fuzzers link to all of it by this name.
add_library(reel_recorder ALIAS reel_recorder_cli)

add_executable(reel-record cli/main.c)
target_link_libraries(reel-record PRIVATE reel_recorder)
# Every build compiles this, so that it keeps up with the headers.
add_library(reel_refusals OBJECT without_bpf/refusals.c)
target_link_libraries(reel_refusals PRIVATE reel_settings reel_bpf)
if(NOT REEL_BPF)
  target_link_libraries(reel-record PRIVATE reel_refusals)
endif()

add_subdirectory(agent)
set(agent_file ${CMAKE_CURRENT_BINARY_DIR}/agent/reel-agent.so)
set_source_files_properties(sources/heap_inject/agent_file.c PROPERTIES
  COMPILE_DEFINITIONS AGENT_FILE_PATH="${agent_file}" OBJECT_DEPENDS ${agent_file})
add_dependencies(reel_recorder_sources reel-agent)
