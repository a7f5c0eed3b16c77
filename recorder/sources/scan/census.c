#include "recorder/sources/scan/census.h"

#include "recorder/sources/scan/holders.h"
#include "recorder/sources/scan/labels.h"

enum { OCTAVES = 64 };

struct by_class {
	struct tally tallies[CLASS_COUNT];
};

/* `record` lacks only its variant and its amounts. */
static struct error *add_records(event_vector *records, struct event record,
				 const struct by_class *sums)
{
	for (enum block_class class = 0; class < CLASS_COUNT; class ++) {
		record.scan_variant = class;
		record.scan.sum.bytes = sums->tallies[class].bytes;
		record.scan.sum.blocks = sums->tallies[class].blocks;
		if (record.scan.sum.blocks)
			TRY(VECTOR_PUSH(records, record));
	}
	return NULL;
}

struct error *census_count(const struct scanned_blocks *blocks, const uint8_t *classes,
			   const uint32_t *labels, event_vector *records)
{
	struct by_class total = { 0 };
	struct by_class unrecorded = { 0 };
	struct by_class sizes[OCTAVES] = { 0 };
	VECTOR(struct by_class) types CLEANUP(vector_deinit) = { 0 };
	for (size_t block = 0; block < blocks->spans.count; block++) {
		struct tally tally = tally_of(blocks->spans.items[block]);
		uint8_t class = classes[block];
		uint32_t type = label_type(labels[block]);
		int octave = tally.bytes > 1 ? OCTAVES - __builtin_clzll(tally.bytes - 1) : 0;
		TRY(VECTOR_EXTEND(&types, (size_t)type + 1));
		tally_add(&total.tallies[class], tally);
		tally_add(&sizes[MIN(octave, OCTAVES - 1)].tallies[class], tally);
		tally_add(&types.items[type].tallies[class], tally);
		if (!origin_is_recorded(blocks->origins.items[block]))
			tally_add(&unrecorded.tallies[class], tally);
	}

	TRY(add_records(records, (struct event){ .scan_record = SCAN_TOTAL }, &total));
	TRY(add_records(records, (struct event){ .scan_record = SCAN_UNRECORDED }, &unrecorded));
	for (int octave = 0; octave < OCTAVES; octave++) {
		struct event record = { .scan_record = SCAN_SIZES,
					.scan.sum.detail = UINT64_C(1) << octave };
		TRY(add_records(records, record, &sizes[octave]));
	}
	for (uint32_t type = 1; type < types.count; type++)
		TRY(add_records(records, (struct event){ .scan_record = SCAN_TYPE, .label = type },
				&types.items[type]));
	return NULL;
}
