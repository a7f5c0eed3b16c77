# The programs of the tarball and the RPM. They need none of the host's libraries.
add_library(reel_libelf_trees STATIC libelf_trees.c)
target_link_libraries(reel_libelf_trees PRIVATE reel_settings)

# add_static_program(NAME SOURCES FILE... LAYERS LAYER... LIBRARIES LIBRARY...) makes NAME-static.
function(add_static_program name)
  cmake_parse_arguments(PARSE_ARGV 1 its "" "" "SOURCES;LAYERS;LIBRARIES")
  add_executable(${name}-static ${its_SOURCES})
  # The layers are named as files, since as targets they would bring the shared libraries along.
  foreach(layer ${its_LAYERS} live format common)
    target_link_libraries(${name}-static PRIVATE $<TARGET_FILE:reel_${layer}>)
    add_dependencies(${name}-static reel_${layer})
  endforeach()
  target_link_libraries(${name}-static PRIVATE -static ${its_LIBRARIES} elf reel_libelf_trees
    iberty zstd z xxhash m reel_settings Threads::Threads)
  set_target_properties(${name}-static PROPERTIES OUTPUT_NAME ${name}
    RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
endfunction()

add_static_program(reel
  SOURCES ${PROJECT_SOURCE_DIR}/analyzer/cli/main.c client_library.c
  LAYERS analyzer commands views edit models playback symbols emit
  LIBRARIES dwarf lzma)
add_static_program(reel-record
  SOURCES ${PROJECT_SOURCE_DIR}/recorder/cli/main.c local_users.c
  LAYERS recorder_cli recorder_session recorder_sources recorder_stacks recorder_uprobes
    recorder_targets recorder_kernel recorder_pipeline recorder_system agent python unwind
  LIBRARIES bpf capstone)
