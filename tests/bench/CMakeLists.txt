# The benchmark's own programs. stl.cpp is input for the compiler; its target is for the linters.
enable_language(CXX)
foreach(program branches churn heartbeat interrupted)
  add_executable(${program} workloads/${program}.c)
  add_sample_settings(${program} -O2)
endforeach()
add_library(stl OBJECT EXCLUDE_FROM_ALL workloads/stl.cpp)
