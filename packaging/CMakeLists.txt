# What is installed, and the packages that are made of it. `cmake --install` and the Debian packages
# take the components "analyzer" and "recorder". The tarball and the RPM take "portable", which has
# the same files, but static programs.
find_program(HELP2MAN help2man)
if(NOT HELP2MAN)
  message(STATUS "help2man is not installed, so there are no man pages")
endif()
add_custom_target(packages COMMAND ${CMAKE_CPACK_COMMAND} WORKING_DIRECTORY ${PROJECT_BINARY_DIR})

# install_also_portable(COMPONENT ARGUMENT...)
function(install_also_portable component)
  install(${ARGN} COMPONENT ${component})
  install(${ARGN} COMPONENT portable EXCLUDE_FROM_ALL)
endfunction()

function(install_program program component summary)
  install(TARGETS ${program} COMPONENT ${component})
  add_dependencies(packages ${program})
  install_also_portable(${component} FILES completion.bash RENAME ${program}
    DESTINATION ${CMAKE_INSTALL_DATADIR}/bash-completion/completions)
  install_also_portable(${component} FILES ${PROJECT_SOURCE_DIR}/LICENSE RENAME copyright
    DESTINATION ${CMAKE_INSTALL_DATADIR}/doc/${program})
  if(HELP2MAN)
    set(pages ${CMAKE_CURRENT_BINARY_DIR}/man/${program})
    add_custom_command(OUTPUT ${pages}/${program}.1.gz
      COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/man-pages.sh ${program} ${summary} ${PROJECT_VERSION}
        ${pages} ${CMAKE_CROSSCOMPILING_EMULATOR} $<TARGET_FILE:${program}>
      DEPENDS ${program} man-pages.sh ${program}.h2m
      VERBATIM COMMENT "Making the man pages of ${program}")
    add_custom_target(${program}_man_pages ALL DEPENDS ${pages}/${program}.1.gz)
    add_dependencies(packages ${program}_man_pages)
    install_also_portable(${component} DIRECTORY ${pages}/ DESTINATION ${CMAKE_INSTALL_MANDIR}/man1)
  endif()
endfunction()

install_program(reel analyzer "answer questions about a recorded trace of memory and CPU use")
install_also_portable(analyzer FILES ${PROJECT_SOURCE_DIR}/README.md
  DESTINATION ${CMAKE_INSTALL_DATADIR}/doc/reel)
install_also_portable(analyzer DIRECTORY ${PROJECT_SOURCE_DIR}/docs
  DESTINATION ${CMAKE_INSTALL_DATADIR}/doc/reel)
install_also_portable(analyzer DIRECTORY ${PROJECT_SOURCE_DIR}/sql
  DESTINATION ${CMAKE_INSTALL_DATADIR}/reel)
set(CPACK_COMPONENTS_ALL analyzer)
# dpkg finds the dependencies only of this machine's own programs.
if(NOT CMAKE_CROSSCOMPILING)
  set(CPACK_GENERATOR DEB)
endif()

if(REEL_RECORDER)
  install_program(reel-record recorder "record allocations, CPU stacks and counters into a trace")
  install_also_portable(recorder TARGETS reel-heap DESTINATION lib/reel)
  install_also_portable(recorder FILES reel@.service DESTINATION lib/systemd/system)
  list(APPEND CPACK_COMPONENTS_ALL recorder)
endif()

if(REEL_RECORDER AND REEL_BPF)
  add_subdirectory(static EXCLUDE_FROM_ALL)
  add_dependencies(packages reel-static reel-record-static)
  install(TARGETS reel-static reel-record-static COMPONENT portable EXCLUDE_FROM_ALL)
  install(FILES ${PROJECT_SOURCE_DIR}/LICENSE DESTINATION . COMPONENT tarball EXCLUDE_FROM_ALL)
  list(APPEND CPACK_GENERATOR TGZ RPM)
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

set(CPACK_RPM_FILE_NAME RPM-DEFAULT)
set(CPACK_RPM_PACKAGE_ARCHITECTURE ${CMAKE_SYSTEM_PROCESSOR})
set(CPACK_RPM_PACKAGE_LICENSE BSD-2-Clause)
set(CPACK_RPM_PACKAGE_VENDOR ${CPACK_PACKAGE_CONTACT})
set(CPACK_RPM_PACKAGE_DESCRIPTION "The recorder and the analyzer, as static programs.")
# rpm would have it require glibc's symbols for the preload library, which runs with any libc.
set(CPACK_RPM_PACKAGE_AUTOREQPROV no)
set(CPACK_RPM_COMPRESSION_TYPE gzip)
set(CPACK_RPM_SPEC_MORE_DEFINE "%define _build_id_links none")
# These are other packages' folders.
set(CPACK_RPM_EXCLUDE_FROM_AUTO_FILELIST_ADDITION /usr/lib/systemd /usr/lib/systemd/system
  /usr/share/bash-completion /usr/share/bash-completion/completions /usr/share/man
  /usr/share/man/man1)
include(CPack)
