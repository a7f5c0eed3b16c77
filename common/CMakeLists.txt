pkg_check_modules(LIBELF REQUIRED IMPORTED_TARGET libelf)
pkg_check_modules(XXHASH REQUIRED IMPORTED_TARGET libxxhash)
find_library(LIBIBERTY iberty REQUIRED)

file(GLOB sources CONFIGURE_DEPENDS *.c)
add_library(reel_common STATIC ${sources})
target_link_libraries(reel_common PUBLIC reel_settings PkgConfig::LIBELF PkgConfig::XXHASH
  ${LIBIBERTY} m Threads::Threads)

if(REEL_RECORDER)
  add_layer(unwind unwind reel_common)
  add_layer(python python reel_common)
endif()
