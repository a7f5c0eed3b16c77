# Each NAME.bpf.c becomes a libbpf skeleton, which the recorder includes as "skeletons/NAME.h".
# A source's programs are also built as NAME_legacy: see builds.h.
find_program(BPF_CLANG clang REQUIRED)
# On Ubuntu, the one on the PATH is a script that wants the running kernel's tools. Any kernel's do.
file(GLOB kernel_tools /usr/lib/linux-tools/*)
find_program(BPFTOOL bpftool HINTS ${kernel_tools} PATHS /usr/sbin /sbin REQUIRED)

set(flags -target bpf -O2 -g -std=gnu11 -ffreestanding -DREEL_ARCH_${REEL_ARCH}
  -Wall -Wextra -I${PROJECT_SOURCE_DIR} -fdebug-prefix-map=${PROJECT_SOURCE_DIR}=.)
foreach(folder ${LIBBPF_INCLUDE_DIRS} ${CMAKE_SYSROOT}/usr/include/${CMAKE_LIBRARY_ARCHITECTURE})
  list(APPEND flags -idirafter ${folder})
endforeach()
if(CMAKE_SYSROOT)
  list(APPEND flags --sysroot=${CMAKE_SYSROOT})
endif()
if(REEL_WERROR)
  list(APPEND flags -Werror)
endif()

# These are not in compile_commands.json, so clang-tidy takes their flags from here.
list(JOIN flags "\n" lines)
file(WRITE ${CMAKE_CURRENT_BINARY_DIR}/compile_flags.txt "${lines}\n-mcpu=v3\n-DLEGACY=0\n")

file(MAKE_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/skeletons)
file(GLOB_RECURSE headers CONFIGURE_DEPENDS *.h ../common/python/*.h ../common/unwind/*.h)
file(GLOB programs CONFIGURE_DEPENDS *.bpf.c)
macro(add_skeleton name source)
  # Linking drops the DWARF and keeps the BTF.
  add_custom_command(OUTPUT skeletons/${name}.h
    COMMAND ${BPF_CLANG} ${flags} ${ARGN} -c ${source} -o ${name}.unlinked.o
    COMMAND ${BPFTOOL} gen object ${name}.o ${name}.unlinked.o
    COMMAND ${BPFTOOL} gen skeleton ${name}.o name ${name}_bpf > skeletons/${name}.h
    DEPENDS ${source} ${headers}
    COMMENT "Building BPF skeleton ${name}")
  list(APPEND skeletons skeletons/${name}.h)
endmacro()
foreach(source ${programs})
  get_filename_component(name ${source} NAME_WE)
  # For v3, newer versions of clang give every atomic addition a result, which 5.10 refuses.
  if(name STREQUAL lifecycle)
    # This one build serves every kernel, since all its tasks are arguments of tracepoints.
    add_skeleton(${name} ${source} -mcpu=v2 -DLEGACY=0)
  else()
    add_skeleton(${name} ${source} -mcpu=v3 -DLEGACY=0)
    add_skeleton(${name}_legacy ${source} -mcpu=v2 -DLEGACY=1)
  endif()
endforeach()
add_custom_target(reel_skeletons DEPENDS ${skeletons})

add_library(reel_bpf INTERFACE)
add_dependencies(reel_bpf reel_skeletons)
target_include_directories(reel_bpf SYSTEM INTERFACE ${CMAKE_CURRENT_BINARY_DIR})
target_link_libraries(reel_bpf INTERFACE PkgConfig::LIBBPF)
