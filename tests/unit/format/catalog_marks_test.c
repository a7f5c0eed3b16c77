#include "format/catalog_marks.h"
#include "format/definitions.h"
#include "tests/unit/support/unit.h"

static struct catalog catalog;
static struct catalog_marks marks;

static void set_up(void)
{
	ASSERT_OK(catalog_init(&catalog));
	marks = (struct catalog_marks){ 0 };
}

static void clean_up(void)
{
	catalog_marks_deinit(&marks);
	catalog_deinit(&catalog);
}

static void begin_marks(void)
{
	catalog_marks_deinit(&marks);
	ASSERT_OK(catalog_marks_init(&marks, &catalog));
}

static uint32_t add(enum catalog_table table, const void *row)
{
	uint32_t id;
	ASSERT_OK(catalog_add(&catalog, table, row, &id));
	return id;
}

static uint32_t add_module(unsigned number)
{
	char path[32];
	snprintf(path, sizeof(path), "lib%u.so", number);
	struct module module = { .kind = MODULE_FILE };
	ASSERT_OK(catalog_add_passing_string(&catalog, path, &module.path));
	return add(TABLE_MODULES, &module);
}

/* Each digit of the number is a frame, in a module of the number's own if it is the last. */
static uint32_t add_stack(unsigned number)
{
	uint32_t stack = number % 2 ? STACK_CUT : STACK_EMPTY;
	for (unsigned left = number; left; left /= 10) {
		struct frame frame = { left % 10, .module = add_module(left < 10 ? number : 0) };
		stack = add(TABLE_STACKS,
			    &(struct stack){ stack, .frame = add(TABLE_FRAMES, &frame) });
	}
	return stack;
}

static void assert_spells(uint32_t id, unsigned number)
{
	const struct frame *last = catalog_frame(&catalog, catalog_stack(&catalog, id)->frame);
	const char *path = catalog_string(&catalog, catalog_module(&catalog, last->module)->path);
	ck_assert_uint_eq(strtoul(path + strlen("lib"), NULL, 10), number);
	unsigned spelled = 0;
	for (; id > STACK_CUT; id = catalog_stack(&catalog, id)->parent)
		spelled = spelled * 10 +
			  catalog_frame(&catalog, catalog_stack(&catalog, id)->frame)->address;
	ck_assert_uint_eq(spelled, number);
	ck_assert_uint_eq(id, number % 2);
}

START_TEST(marked_stacks_keep_their_ids_and_the_tables_stop_growing)
{
	enum { ROUNDS = 40, NEW_IN_ROUND = 997 };
	uint32_t kept[ROUNDS];
	for (unsigned round = 0; round < ROUNDS; round++) {
		for (unsigned number = round * NEW_IN_ROUND; number++ < (round + 1) * NEW_IN_ROUND;)
			assert_spells(kept[round] = add_stack(number), number);
		begin_marks();
		for (unsigned earlier = 0; earlier <= round; earlier++)
			catalog_mark(&marks, TABLE_STACKS, kept[earlier]);
		ASSERT_OK(catalog_sweep(&marks));
		for (unsigned earlier = 0; earlier <= round; earlier++) {
			assert_spells(kept[earlier], (earlier + 1) * NEW_IN_ROUND);
			ck_assert_uint_eq(add_stack((earlier + 1) * NEW_IN_ROUND), kept[earlier]);
		}
		/* Beside those, there are the id 0 and lib0.so. */
		ck_assert_uint_eq(catalog_used(&catalog, TABLE_MODULES), round + 3);
		ck_assert_uint_eq(catalog_used(&catalog, TABLE_STRINGS), round + 3);
	}
	for (int table = 0; table < TABLE_COUNT; table++)
		ck_assert_uint_lt(catalog_count(&catalog, table), 7 * NEW_IN_ROUND);
}
END_TEST

static void assert_stale(struct error *error)
{
	ck_assert_str_eq(error_message(error), STALE_ID);
	error_destroy(error);
}

START_TEST(a_stale_id_is_refused_though_new_rows_have_come)
{
	uint32_t stale = add_stack(12);
	begin_marks();
	ASSERT_OK(catalog_sweep(&marks));
	uint32_t frame = catalog_stack(&catalog, add_stack(3456))->frame;

	uint32_t id;
	assert_stale(catalog_add_stack(&catalog, stale, frame, &id));
	struct definition_encoder encoder CLEANUP(definition_encoder_deinit) = { .catalog =
											 &catalog };
	definition_encoder_begin_segment(&encoder);
	assert_stale(definition_encoder_use(&encoder, TABLE_STACKS, stale, &id));
	begin_marks();
	catalog_mark(&marks, TABLE_STACKS, stale);
	assert_stale(catalog_sweep(&marks));
}
END_TEST

START_TEST(a_process_that_keeps_loading_libraries_keeps_only_the_mappings_that_matter)
{
	enum { LOADED = 1, SUPPRESSING = 2, CYCLES = 30 };
	uint32_t image = add(TABLE_IMAGES, &(struct image){ .pid = 1 });
	uint32_t thread = add(TABLE_THREADS, &(struct thread){ image, .tid = 1 });
	uint32_t modules[] = {
		add_module(0), add_module(LOADED),
		add(TABLE_MODULES, &(struct module){ .suppressions_flaw = SUPPRESSIONS_TOO_LONG })
	};
	for (uint64_t time = 0; time < CYCLES; time++)
		add(TABLE_MAPPINGS, &(struct mapping){ time, .image = image, modules[time % 3] });
	begin_marks();
	catalog_mark(&marks, TABLE_THREADS, thread);
	catalog_mark(&marks, TABLE_MODULES, modules[LOADED]);
	ASSERT_OK(catalog_sweep(&marks));

	ck_assert_uint_eq(catalog_count(&catalog, TABLE_MAPPINGS), 3);
	for (uint32_t id = LOADED; id <= SUPPRESSING; id++) {
		ck_assert_uint_eq(catalog_mapping(&catalog, id)->time, CYCLES - 3 + id);
		ck_assert(!catalog_is_dropped(&catalog, TABLE_MODULES, modules[id]));
	}
	ck_assert(catalog_is_dropped(&catalog, TABLE_MODULES, modules[0]));
}
END_TEST

/* The frame is in no stack any more, but an earlier segment has it. */
START_TEST(a_watched_sighting_is_defined_again_under_a_name_that_comes_after_a_sweep)
{
	uint32_t ids[] = { add(TABLE_FRAMES, &(struct frame){ .sighting = 5, .guessed = 1 }),
			   add(TABLE_FRAMES, &(struct frame){ .sighting = 6 }) };
	struct definition_encoder encoder CLEANUP(definition_encoder_deinit) = { .catalog =
											 &catalog };
	definition_encoder_begin_segment(&encoder);
	uint32_t name;
	ASSERT_OK(catalog_add_string(&catalog, "late", &name));
	for (uint32_t index = 0, local_id; index < 2; index++)
		ASSERT_OK(definition_encoder_use(&encoder, TABLE_FRAMES, ids[index], &local_id));
	ASSERT_OK(catalog_rename_frame(&catalog, ids[1], name, false));
	ASSERT_OK(definition_encoder_add_later_names(&encoder));

	begin_marks();
	ASSERT_OK(map_set(&marks.sightings, 5, 0));
	ASSERT_OK(catalog_sweep(&marks));
	ASSERT_OK(definition_encoder_forget_dropped(&encoder));
	ck_assert(encoder.later_names.count == 1 && !catalog.renamed_frames.count);
	ASSERT_OK(catalog_rename_frame(&catalog, ids[0], name, false));
	ASSERT_OK(definition_encoder_add_later_names(&encoder));
	ck_assert_uint_eq(encoder.pending_rows[TABLE_FRAMES], 4);
}
END_TEST

void add_tests(TCase *tests)
{
	tcase_add_checked_fixture(tests, set_up, clean_up);
	tcase_add_test(tests, marked_stacks_keep_their_ids_and_the_tables_stop_growing);
	tcase_add_test(tests, a_stale_id_is_refused_though_new_rows_have_come);
	tcase_add_test(tests,
		       a_process_that_keeps_loading_libraries_keeps_only_the_mappings_that_matter);
	tcase_add_test(tests,
		       a_watched_sighting_is_defined_again_under_a_name_that_comes_after_a_sweep);
}
