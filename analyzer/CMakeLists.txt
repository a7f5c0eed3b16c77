pkg_check_modules(LZMA REQUIRED IMPORTED_TARGET liblzma)
# libdebuginfod is loaded at run time, and only when a server is asked.
find_path(DEBUGINFOD_HEADERS elfutils/debuginfod.h REQUIRED)

# Debian 12's libdwarf has no pkg-config file. CMAKE_PREFIX_PATH picks another copy.
find_path(LIBDWARF_HEADERS libdwarf.h PATH_SUFFIXES libdwarf-2 libdwarf-1 libdwarf-0 libdwarf REQUIRED)
find_library(LIBDWARF dwarf REQUIRED)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} *.c)
list(REMOVE_ITEM sources cli/main.c)
add_library(reel_analyzer STATIC ${sources})
target_include_directories(reel_analyzer SYSTEM PRIVATE ${LIBDWARF_HEADERS} ${DEBUGINFOD_HEADERS})
target_link_libraries(reel_analyzer PUBLIC reel_format Threads::Threads ${LIBDWARF} PkgConfig::LZMA
  ${CMAKE_DL_LIBS})

# The assembler takes in the scripts and styles, which the compiler's list of dependencies misses.
file(GLOB web_files CONFIGURE_DEPENDS views/html/web/*)
set_source_files_properties(views/html/assets.c PROPERTIES OBJECT_DEPENDS "${web_files}"
  COMPILE_DEFINITIONS WEB_FOLDER="${CMAKE_CURRENT_SOURCE_DIR}/views/html/web")

add_executable(reel cli/main.c)
target_link_libraries(reel PRIVATE reel_analyzer)
