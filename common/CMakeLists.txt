pkg_check_modules(LIBELF REQUIRED IMPORTED_TARGET libelf)
pkg_check_modules(XXHASH REQUIRED IMPORTED_TARGET libxxhash)
# Fedora and RHEL keep this header in no folder of its own.
find_path(LIBIBERTY_HEADERS demangle.h PATH_SUFFIXES libiberty REQUIRED)
find_library(LIBIBERTY iberty REQUIRED)

file(GLOB sources CONFIGURE_DEPENDS *.c)
add_library(reel_common STATIC ${sources})
target_include_directories(reel_common SYSTEM PRIVATE ${LIBIBERTY_HEADERS})
target_link_libraries(reel_common PUBLIC reel_settings PkgConfig::LIBELF PkgConfig::XXHASH
  ${LIBIBERTY} m Threads::Threads)

if(REEL_RECORDER)
  add_layer(unwind unwind reel_common)
  add_layer(python python reel_unwind)
endif()
