# What is installed, and the packages that are made of it. The components are "analyzer",
# "recorder", and "portable", which only the tarball has.
set(completions ${CMAKE_INSTALL_DATADIR}/bash-completion/completions)
if(NOT CMAKE_CROSSCOMPILING)
  find_program(HELP2MAN help2man)
endif()
if(NOT HELP2MAN)
  message(STATUS "There are no man pages: help2man is not installed, or this is a cross-build")
endif()

function(install_program program component summary)
  install(TARGETS ${program} COMPONENT ${component})
  install(FILES completion.bash DESTINATION ${completions} RENAME ${program} COMPONENT ${component})
  install(FILES ${PROJECT_SOURCE_DIR}/LICENSE DESTINATION ${CMAKE_INSTALL_DATADIR}/doc/${program}
    RENAME copyright COMPONENT ${component})
  if(HELP2MAN)
    set(pages ${CMAKE_CURRENT_BINARY_DIR}/man/${program})
    add_custom_command(OUTPUT ${pages}/${program}.1.gz
      COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/man-pages.sh $<TARGET_FILE:${program}> ${summary}
        ${PROJECT_VERSION} ${pages}
      DEPENDS ${program} man-pages.sh ${program}.h2m
      VERBATIM COMMENT "Making the man pages of ${program}")
    add_custom_target(${program}_man_pages ALL DEPENDS ${pages}/${program}.1.gz)
    install(DIRECTORY ${pages}/ DESTINATION ${CMAKE_INSTALL_MANDIR}/man1 COMPONENT ${component})
  endif()
endfunction()

install_program(reel analyzer "answer questions about a recorded trace of memory and CPU use")
install(FILES ${PROJECT_SOURCE_DIR}/README.md DESTINATION ${CMAKE_INSTALL_DATADIR}/doc/reel
  COMPONENT analyzer)
install(DIRECTORY ${PROJECT_SOURCE_DIR}/docs DESTINATION ${CMAKE_INSTALL_DATADIR}/doc/reel
  COMPONENT analyzer)
install(DIRECTORY ${PROJECT_SOURCE_DIR}/sql DESTINATION ${CMAKE_INSTALL_DATADIR}/reel
  COMPONENT analyzer)

set(CPACK_GENERATOR DEB)
set(CPACK_COMPONENTS_ALL analyzer)
add_custom_target(packages COMMAND ${CMAKE_CPACK_COMMAND} WORKING_DIRECTORY ${PROJECT_BINARY_DIR})
add_dependencies(packages reel)
if(HELP2MAN)
  add_dependencies(packages reel_man_pages)
endif()

if(REEL_RECORDER)
  install_program(reel-record recorder "record allocations, CPU stacks and counters into a trace")

  # libbpf and the rest are linked in, so the program runs on a host that has none of them.
  add_executable(reel-record-static EXCLUDE_FROM_ALL $<TARGET_OBJECTS:reel_record_main>)
  # The layers are named as files, since as targets they would bring the shared libraries along.
  foreach(layer recorder_cli recorder_session recorder_sources recorder_stacks recorder_uprobes
      recorder_targets recorder_kernel recorder_pipeline recorder_system agent live format python unwind
      common)
    target_link_libraries(reel-record-static PRIVATE $<TARGET_FILE:reel_${layer}>)
    add_dependencies(reel-record-static reel_${layer})
  endforeach()
  target_link_libraries(reel-record-static PRIVATE -static bpf elf capstone iberty zstd z xxhash m
    Threads::Threads)
  set_target_properties(reel-record-static PROPERTIES OUTPUT_NAME reel-record
    RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
  install(TARGETS reel-record-static DESTINATION bin COMPONENT portable EXCLUDE_FROM_ALL)
  install(FILES ${PROJECT_SOURCE_DIR}/LICENSE DESTINATION . COMPONENT portable EXCLUDE_FROM_ALL)

  install(TARGETS reel-heap DESTINATION lib/reel COMPONENT recorder)
  install(TARGETS reel-heap DESTINATION lib/reel COMPONENT portable EXCLUDE_FROM_ALL)
  install(FILES reel@.service DESTINATION lib/systemd/system COMPONENT recorder)
  install(FILES reel@.service DESTINATION lib/systemd/system COMPONENT portable EXCLUDE_FROM_ALL)

  list(APPEND CPACK_GENERATOR TGZ)
  list(APPEND CPACK_COMPONENTS_ALL recorder)
  add_dependencies(packages reel-record reel-record-static)
  if(HELP2MAN)
    add_dependencies(packages reel-record_man_pages)
  endif()
endif()

set(CPACK_PACKAGE_DIRECTORY ${PROJECT_BINARY_DIR}/packages)
set(CPACK_PACKAGE_CONTACT "The Reel authors" CACHE STRING "The Debian packages' Maintainer field")
set(CPACK_PACKAGE_DESCRIPTION_SUMMARY "record-and-replay tracing of memory and CPU use")
set(CPACK_PACKAGE_FILE_NAME reel-record-${PROJECT_VERSION}-${CMAKE_SYSTEM_PROCESSOR})
set(CPACK_STRIP_FILES ON)
set(CPACK_PROJECT_CONFIG_FILE ${CMAKE_CURRENT_SOURCE_DIR}/generators.cmake)

set(CPACK_DEB_COMPONENT_INSTALL ON)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_ANALYZER_PACKAGE_NAME reel)
set(CPACK_DEBIAN_ANALYZER_PACKAGE_RECOMMENDS libdebuginfod1) # loaded only when a server is asked
set(CPACK_DEBIAN_ANALYZER_PACKAGE_SUGGESTS reel-record)
set(CPACK_DEBIAN_ANALYZER_DESCRIPTION
  "The analyzer: turns a trace into leak reports, flame graphs and counter summaries.")
set(CPACK_DEBIAN_RECORDER_PACKAGE_NAME reel-record)
set(CPACK_DEBIAN_RECORDER_PACKAGE_SUGGESTS reel)
set(CPACK_DEBIAN_RECORDER_DESCRIPTION
  "The recorder: streams allocations, CPU stacks and counters into one trace.")
include(CPack)
