# The recorder shares the protocol, the ring and the program inspector with the agent.
add_library(reel_agent STATIC program.c ring/consumer.c ring/producer.c)
target_link_libraries(reel_agent PUBLIC reel_format reel_unwind)

# libreel-heap.so finds modules without the loader's locks, which takes glibc 2.35.
include(CheckFunctionExists)
check_function_exists(_dl_find_object HAVE_DL_FIND_OBJECT)
if(NOT HAVE_DL_FIND_OBJECT)
  message(STATUS "This C library has no _dl_find_object, so the heap is seen through uprobes only")
  return()
endif()

file(GLOB sources CONFIGURE_DEPENDS *.c engine/*.c hooks/*.c ring/producer.c
  ${PROJECT_SOURCE_DIR}/common/unwind/*.c
  ${PROJECT_SOURCE_DIR}/common/unwind/arch/${REEL_ARCH}/*.c)
add_library(reel-heap MODULE ${sources})
add_dependencies(reel-record reel-heap)

# It runs inside other programs, so it needs only libc and is never built with sanitizers. Stacks
# start at the right frame only if its hooks end in tail calls, hence -O2 in every build.
get_target_property(warnings reel_settings INTERFACE_COMPILE_OPTIONS)
list(FILTER warnings EXCLUDE REGEX "^-f")
target_include_directories(reel-heap PRIVATE ${PROJECT_SOURCE_DIR})
target_compile_definitions(reel-heap PRIVATE _GNU_SOURCE)
target_compile_options(reel-heap PRIVATE ${warnings} -O2 -U_FORTIFY_SOURCE -fno-stack-protector
  -fasynchronous-unwind-tables -ftls-model=initial-exec -fno-plt)
target_link_options(reel-heap PRIVATE -Wl,-z,now,-z,nodelete,-z,defs)
set_target_properties(reel-heap PROPERTIES C_VISIBILITY_PRESET hidden
  LIBRARY_OUTPUT_DIRECTORY ${CMAKE_RUNTIME_OUTPUT_DIRECTORY})
