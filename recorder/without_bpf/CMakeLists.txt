# In place of bpf/ and libbpf. The headers here are found under libbpf's names.
add_library(reel_bpf INTERFACE)
target_include_directories(reel_bpf INTERFACE ${CMAKE_CURRENT_SOURCE_DIR})

# add_layer leaves these out, and refusals.c has what the other files call of them.
set(left_out
  "^kernel/(abilities|builds|core|features|transport)\\."
  "^stacks/kernel_stacks\\."
  "^uprobes/(attach|bindings|cookies)\\."
  "^sources/(cpu|heap_uprobe|kmem|off_cpu)/"
  "^sources/counters/(kernel_.*|programs|source|timer|user_.*)\\.")
list(JOIN left_out | left_out)
set(REEL_LEFT_OUT ${left_out} PARENT_SCOPE)
