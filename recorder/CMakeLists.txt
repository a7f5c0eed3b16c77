pkg_check_modules(CAPSTONE REQUIRED IMPORTED_TARGET capstone)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} *.c)
list(FILTER sources EXCLUDE REGEX "^cli/main\\.c$|^agent/")
add_library(reel_recorder STATIC ${sources})
target_link_libraries(reel_recorder PUBLIC reel_live reel_agent reel_bpf PkgConfig::CAPSTONE
  Threads::Threads)

add_library(reel_record_main OBJECT cli/main.c)
target_link_libraries(reel_record_main PUBLIC reel_recorder)
add_executable(reel-record)
target_link_libraries(reel-record PRIVATE reel_record_main)

add_subdirectory(agent)
