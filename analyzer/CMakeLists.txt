pkg_check_modules(LZMA REQUIRED IMPORTED_TARGET liblzma)
# libdebuginfod is loaded at run time, and only when a server is asked.
find_path(DEBUGINFOD_HEADERS elfutils/debuginfod.h REQUIRED)

# Debian 12's libdwarf has no pkg-config file. CMAKE_PREFIX_PATH picks another copy.
find_path(LIBDWARF_HEADERS libdwarf.h PATH_SUFFIXES libdwarf-2 libdwarf-1 libdwarf-0 libdwarf REQUIRED)
find_library(LIBDWARF dwarf REQUIRED)

add_layer(emit emit reel_format)
add_layer(symbols symbols reel_emit ${LIBDWARF} PkgConfig::LZMA ${CMAKE_DL_LIBS})
target_include_directories(reel_symbols SYSTEM PRIVATE ${LIBDWARF_HEADERS} ${DEBUGINFOD_HEADERS})
add_layer(playback playback reel_symbols)
add_layer(models models reel_playback reel_live)
add_layer(edit edit reel_playback reel_live)
add_layer(views views reel_models)
add_layer(commands commands reel_views reel_edit)
add_layer(analyzer cli reel_commands)

# The assembler takes in the scripts and styles, which the compiler's list of dependencies misses.
file(GLOB web_files CONFIGURE_DEPENDS views/html/web/*)
set_source_files_properties(views/html/assets.c PROPERTIES OBJECT_DEPENDS "${web_files}"
  COMPILE_DEFINITIONS WEB_FOLDER="${CMAKE_CURRENT_SOURCE_DIR}/views/html/web")

add_executable(reel cli/main.c)
target_link_libraries(reel PRIVATE reel_analyzer)
