#include "recorder/sources/scan/subject.h"

void subject_forget_moment(struct subject *subject)
{
	VECTOR_FOR_EACH(thread, &subject->threads) {
		vector_deinit(&thread->registers);
		vector_deinit(&thread->frame_code);
		vector_deinit(&thread->frame_ends);
	}
	vector_deinit(&subject->threads);
	vector_deinit(&subject->kernel_words);
	vector_deinit(&subject->recorded);
	vector_deinit(&subject->calls);
	vector_deinit(&subject->own_mappings);
	subject->is_in_allocator = subject->is_in_realloc = false;
}

void subject_mark_rows(const struct subject *subject, struct catalog_marks *marks)
{
	for (uint32_t stack = 0; stack < subject->calls.count; stack++) {
		if (subject->calls.items[stack])
			catalog_mark(marks, TABLE_STACKS, stack);
	}
}

void subject_deinit(struct subject *subject)
{
	subject_forget_moment(subject);
	memory_map_deinit(&subject->smaps);
	vector_deinit(&subject->epoll_sets);
	scan_modules_deinit(&subject->modules);
	snapshot_deinit(&subject->snapshot);
}
