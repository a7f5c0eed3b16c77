cmake_minimum_required(VERSION 3.18)
project(reel VERSION 0.2.0 LANGUAGES C)

option(REEL_RECORDER "Build reel-record" ON)
option(REEL_BPF "Give it the sources that need libbpf 1.0 or later, clang and bpftool" ON)
option(REEL_TESTS "Build the tests, if Check is installed" ON)
option(REEL_SANITIZE "Build with AddressSanitizer and UndefinedBehaviorSanitizer" OFF)
option(REEL_FUZZ "Build the fuzzers with libFuzzer, which needs clang; implies REEL_SANITIZE" OFF)
option(REEL_WERROR "Treat compiler warnings as errors" OFF)

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE RelWithDebInfo CACHE STRING "Build type" FORCE)
endif()
set(CMAKE_C_STANDARD 11)
set(CMAKE_C_EXTENSIONS ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)

find_package(PkgConfig REQUIRED)
find_package(Threads REQUIRED)
include(GNUInstallDirs)

# What all of Reel's own code is built with. Samples choose their own flags.
add_library(reel_settings INTERFACE)
target_include_directories(reel_settings INTERFACE ${PROJECT_SOURCE_DIR})
target_compile_definitions(reel_settings INTERFACE _GNU_SOURCE REEL_VERSION="${PROJECT_VERSION}")
target_compile_options(reel_settings INTERFACE
  -Wall -Wextra -Wshadow -Wformat=2 -Wno-format-nonliteral -Wstrict-prototypes -Wmissing-prototypes
  -Wvla -Wundef $<$<BOOL:${REEL_WERROR}>:-Werror>)
if(REEL_FUZZ)
  target_compile_options(reel_settings INTERFACE -fsanitize=fuzzer-no-link)
endif()
if(REEL_SANITIZE OR REEL_FUZZ)
  set(sanitizers -fsanitize=address,undefined -fno-sanitize-recover=all)
  target_compile_options(reel_settings INTERFACE ${sanitizers} -fno-omit-frame-pointer)
  target_link_options(reel_settings INTERFACE ${sanitizers})
endif()

# The folder arch/NAME that is built, wherever a layer has one.
set(REEL_ARCH ${CMAKE_SYSTEM_PROCESSOR})

# add_layer(NAME FOLDER [LIBRARY...]) makes the library reel_NAME of the C files in and below a
# folder, but for a main.c. The libraries are the layers right below it, and what it needs outside.
function(add_layer name folder)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} ${folder}/*.c)
  set(own_arch ${sources})
  list(FILTER own_arch INCLUDE REGEX "/arch/${REEL_ARCH}/")
  list(FILTER sources EXCLUDE REGEX "/arch/|/main\\.c$")
  if(REEL_LEFT_OUT)
    list(FILTER sources EXCLUDE REGEX "${REEL_LEFT_OUT}")
  endif()
  add_library(reel_${name} STATIC ${sources} ${own_arch})
  target_link_libraries(reel_${name} PUBLIC ${ARGN})
endfunction()

add_subdirectory(common)
add_subdirectory(format)
add_subdirectory(analyzer)
if(REEL_RECORDER)
  if(REEL_BPF)
    pkg_check_modules(LIBBPF IMPORTED_TARGET GLOBAL libbpf>=1.0)
  endif()
  if(REEL_BPF AND LIBBPF_FOUND)
    add_subdirectory(bpf)
  else()
    if(REEL_BPF)
      message(WARNING "There is no libbpf 1.0 or later, so reel-record is built without BPF")
    endif()
    set(REEL_BPF OFF)
    set(REEL_TESTS OFF) # they take every source
    add_subdirectory(recorder/without_bpf)
  endif()
  add_subdirectory(recorder)
endif()
add_subdirectory(samples)

add_subdirectory(packaging)

if(REEL_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
