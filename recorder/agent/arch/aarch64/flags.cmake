# Atomic operations would otherwise be calls of libgcc, which asks the C library about the CPU.
set(machine_flags -mno-outline-atomics -mbranch-protection=standard)
