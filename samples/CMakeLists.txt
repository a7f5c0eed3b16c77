# Samples are built like a distribution's programs: without frame pointers. So are the tests'
# fixtures and the benchmark's workloads, which use these functions too.
function(add_sample_settings target level)
  target_include_directories(${target} PRIVATE ${PROJECT_SOURCE_DIR}/samples)
  target_compile_definitions(${target} PRIVATE _GNU_SOURCE)
  target_compile_options(${target} PRIVATE -g ${level} -fomit-frame-pointer -Wall -Wextra
    $<$<BOOL:${REEL_WERROR}>:-Werror>)
  target_link_libraries(${target} PRIVATE Threads::Threads ${CMAKE_DL_LIBS})
  set_target_properties(${target} PROPERTIES CXX_STANDARD 17
    RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
endfunction()

# Each NAME.c or NAME.cpp in the current folder gives the programs NAME (at -O2) and NAME-O0.
function(add_sample_programs)
  file(GLOB programs CONFIGURE_DEPENDS *.c *.cpp arch/${REEL_ARCH}/*.c)
  foreach(source ${programs})
    get_filename_component(name ${source} NAME_WE)
    add_executable(${name} ${source})
    add_sample_settings(${name} -O2)
    add_executable(${name}-O0 ${source})
    add_sample_settings(${name}-O0 -O0)
  endforeach()
endfunction()

add_sample_programs()
