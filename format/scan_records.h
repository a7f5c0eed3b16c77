/*
 * The records in which a scan of a process's heap reaches the trace. Each is an EVENT_SCAN of the
 * process's main thread. All numbers here are part of the format.
 *
 * A *scan* is the records from SCAN_BEGIN to SCAN_END, with no other event between them. It tells
 * of one moment, which may lie before the time of its records.
 */
#pragma once

enum block_class {
	CLASS_UNSCANNED, /* no scan can tell */
	CLASS_LOST, /* no root leads to it, and it is the first of those that were lost with it */
	CLASS_INDIRECT, /* only lost blocks lead to it */
	CLASS_POSSIBLE, /* every path from a root has a pointer into the middle of a block */
	CLASS_REACHABLE,
	CLASS_COUNT,
};

/* The comments say what each record has in `scan_variant`, `scan`, `stack` and `label`. */
enum scan_record {
	/*
	 * variant: a scan_occasion; `begin`; label: with SCAN_HIDDEN_POINTERS, the runtime's name.
	 */
	SCAN_BEGIN,
	SCAN_END, /* `sum.blocks`: the number of records between the two */
	/* It stands outside any scan. variant: a scan_occasion; label: why none was made. */
	SCAN_REFUSAL,
	/*
	 * variant: the class of the recorded blocks that start in `run`. Runs come by address, and
	 * a block in none is unscanned. stack: for indirect ones, that of the lost block that they
	 * hang from, or 0 if that was not recorded.
	 */
	SCAN_RUN,

	/* These use `sum`, and count all blocks that the scan found, recorded or not. */
	SCAN_TOTAL, /* variant: a class */
	SCAN_UNRECORDED, /* variant: a class. The part of the total that no event has allocated */
	SCAN_SIZES, /* variant: a class; detail: a power of two that they are over half of */
	SCAN_TYPE, /* variant: a class; label: a C++ type, as the symbol of its name (_ZTS...) */
	SCAN_SPACE, /* variant: a scan_space */

	/*
	 * The tree of *holders*, which are numbered from 1 in the order of these two records. `sum`
	 * covers all that the holder leads to, its own blocks included.
	 */
	SCAN_ROOT, /* variant: a root_kind, which says what the stack and the label are */
	/* detail: its parent, which came earlier; label: the type of its own blocks, or 0. */
	SCAN_HOLDER,
	/* These concern the latest holder. */
	SCAN_OWN, /* `sum` of its own blocks; detail: their size if they have but one, else 0 */
	/*
	 * `sum` of the recorded blocks of `stack`, not weighed for sampling. variant: 0 if they are
	 * its own, or 1 if they are those of holders below it that the scan has left out.
	 */
	SCAN_SITE,
	/* detail: another holder, with `sum.blocks` pointers to this one's own blocks. */
	SCAN_SHARER,

	SCAN_RECORD_COUNT,
};

enum scan_occasion { SCAN_AT_EXIT, SCAN_WHILE_RUNNING };

enum scan_flag {
	/* The blocks come from a walk of glibc's heap, so unrecorded ones are among them. */
	SCAN_WALKED = 1,
	/*
	 * Some allocator's blocks are known only in part. Its memory was read as a root, and those
	 * of its blocks that anything points to are unscanned.
	 */
	SCAN_PARTIAL = 2,
	/* The unrecorded blocks are those that a fork has copied from the parent. */
	SCAN_INHERITED = 4,
	/* Each of the others makes the verdicts uncertain. */
	SCAN_AFTER_LOSS = 8, /* events of the process were lost or went unseen */
	SCAN_UNREADABLE = 16, /* some of its pages could not be read */
	SCAN_DISTURBED = 32, /* a thread was in the middle of a call of the allocator */
	SCAN_HIDDEN_POINTERS = 64, /* it has a runtime that keeps pointers in other forms */
};

enum scan_space {
	/* glibc's free chunks. detail: how many of their bytes are resident. */
	SCAN_FREE_CHUNKS,
	SCAN_OWN_MAPPINGS, /* resident bytes of the program's mappings, which were read as roots */
	SCAN_UNREADABLE_PAGES,
	SCAN_SPACE_COUNT,
};

enum root_kind {
	ROOT_LOST, /* not a root: the lost blocks hang from it */
	/* stack: one frame, whose address is the variable's and whose name is its symbol, or 0. */
	ROOT_GLOBAL,
	ROOT_THREAD_LOCAL, /* label: the thread's name */
	ROOT_MAPPING, /* memory that the program has mapped itself */
	/* label: the thread's name; stack: up to the function whose frame it is, or 0. */
	ROOT_STACK,
	ROOT_REGISTERS, /* label: the thread's name */
	ROOT_KERNEL, /* the data of an epoll set */
	ROOT_KIND_COUNT,
};
