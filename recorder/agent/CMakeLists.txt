# The recorder shares the protocol, the ring, the patcher and the program inspector with the agent.
file(GLOB patches CONFIGURE_DEPENDS patches/*.c patches/arch/${REEL_ARCH}/*.c)
add_library(reel_agent STATIC module_tables.c own_status.c program.c ring/consumer.c ring/producer.c
  seccomp_filter.c injection/system_calls.c ${patches})
target_link_libraries(reel_agent PUBLIC reel_format reel_unwind)

# The agent runs inside other programs, so it is never built with sanitizers. Stacks start at the
# right frame only if its hooks end in tail calls, hence -O2 in every build.
add_library(reel_agent_settings INTERFACE)
include(${CMAKE_CURRENT_SOURCE_DIR}/arch/${REEL_ARCH}/flags.cmake OPTIONAL)
get_target_property(warnings reel_settings INTERFACE_COMPILE_OPTIONS)
list(FILTER warnings EXCLUDE REGEX "^-f")
target_include_directories(reel_agent_settings INTERFACE ${PROJECT_SOURCE_DIR})
target_compile_definitions(reel_agent_settings INTERFACE _GNU_SOURCE)
target_compile_options(reel_agent_settings INTERFACE ${warnings} -O2 -U_FORTIFY_SOURCE -fPIC
  -fno-stack-protector -fasynchronous-unwind-tables -ftls-model=initial-exec -fno-plt
  -fvisibility=hidden -ffunction-sections ${machine_flags})
target_link_options(reel_agent_settings INTERFACE -nostdlib -Wl,--gc-sections)

# The engine needs no library at all. Its string functions must not be compiled into calls of
# themselves.
file(GLOB engine CONFIGURE_DEPENDS arch/${REEL_ARCH}/*.c calls/*.c engine/*.c
  own_status.c ring/producer.c seccomp_filter.c
  patches/guess.c patches/arch/${REEL_ARCH}/guess.c patches/arch/${REEL_ARCH}/instruction.c
  ${PROJECT_SOURCE_DIR}/common/go_module.c ${PROJECT_SOURCE_DIR}/common/python/*.c
  ${PROJECT_SOURCE_DIR}/common/unwind/*.c
  ${PROJECT_SOURCE_DIR}/common/unwind/arch/${REEL_ARCH}/*.c)
add_library(reel_engine OBJECT ${engine})
target_link_libraries(reel_engine PUBLIC reel_agent_settings)
# clang would turn some calls of memcmp into bcmp, which the engine lacks.
target_compile_options(reel_engine PUBLIC -fno-builtin-bcmp)
set_source_files_properties(engine/strings.c PROPERTIES COMPILE_OPTIONS -ffreestanding)

# musl's loader takes libc.so.6 for a name of its own.
add_library(reel_every_libc SHARED link/every_libc.c)
set_target_properties(reel_every_libc PROPERTIES NO_SONAME ON)
target_link_options(reel_every_libc PRIVATE -nostdlib -Wl,-soname,libc.so.6)

file(GLOB sources CONFIGURE_DEPENDS *.c hooks/*.c ${patches})
list(REMOVE_ITEM sources ${engine})
set(versions ${CMAKE_CURRENT_SOURCE_DIR}/arch/${REEL_ARCH}/versions.map)
add_library(reel-heap MODULE ${sources} ${PROJECT_SOURCE_DIR}/common/allocator_functions.c)
# A debugger would take the hooks' three parameters for malloc's, and could no longer call it.
set_source_files_properties(hooks/allocators.c PROPERTIES COMPILE_OPTIONS -g0)
add_dependencies(reel-record reel-heap)
target_link_libraries(reel-heap PRIVATE reel_engine reel_every_libc)
target_link_options(reel-heap PRIVATE -Wl,-z,now,-z,nodelete,-z,defs,--version-script=${versions})
# Its constructor patches allocators, which other constructors call.
target_link_options(reel-heap PRIVATE -Wl,-z,initfirst)
set_target_properties(reel-heap PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${CMAKE_RUNTIME_OUTPUT_DIRECTORY}
  LINK_DEPENDS ${versions} SKIP_BUILD_RPATH ON)

# The agent that the recorder carries within itself, and injects. It has one segment of code and one
# of variables, and no relocations but relative ones.
file(GLOB injected CONFIGURE_DEPENDS injected/*.c patches/thunk.c patches/arch/${REEL_ARCH}/thunk.c)
add_library(reel-agent MODULE ${injected} injection/system_calls.c)
target_link_libraries(reel-agent PRIVATE reel_engine)
target_link_options(reel-agent PRIVATE
  -Wl,-z,defs,-z,noseparate-code,-z,norelro,-Bsymbolic
  -Wl,--entry=agent_layout,--eh-frame-hdr,--build-id,--strip-debug)
set_target_properties(reel-agent PROPERTIES PREFIX "" SKIP_BUILD_RPATH ON)
