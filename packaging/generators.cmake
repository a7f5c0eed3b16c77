# CPack reads this once for each kind of package.
list(GET CPACK_INSTALL_CMAKE_PROJECTS 0 build_folder)
if(NOT CPACK_GENERATOR STREQUAL "DEB")
  set(CPACK_INSTALL_CMAKE_PROJECTS "${build_folder};reel;portable;/")
endif()
if(CPACK_GENERATOR STREQUAL "TGZ")
  list(APPEND CPACK_INSTALL_CMAKE_PROJECTS "${build_folder};reel;tarball;/")
endif()
