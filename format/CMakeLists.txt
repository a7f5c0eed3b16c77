pkg_check_modules(ZSTD REQUIRED IMPORTED_TARGET libzstd)
pkg_check_modules(ZLIB REQUIRED IMPORTED_TARGET zlib)

file(GLOB sources CONFIGURE_DEPENDS *.c)
add_library(reel_format STATIC ${sources})
target_link_libraries(reel_format PUBLIC reel_common PkgConfig::ZSTD PkgConfig::ZLIB
  Threads::Threads)

add_layer(live live reel_format)
