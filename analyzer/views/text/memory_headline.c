#include "analyzer/views/text/memory_headline.h"

#include "analyzer/views/text/memory_words.h"
#include "common/noticeable.h"

static enum memory_part largest_of(const uint64_t *amounts)
{
	enum memory_part largest = 0;
	for (enum memory_part part = 0; part < PART_COUNT; part++)
		largest = amounts[part] > amounts[largest] ? part : largest;
	return largest;
}

/* Returns the leading part. */
static enum memory_part put_causes(const struct memory_summary *summary, uint64_t change,
				   struct buffer *text)
{
	enum { MOST_CAUSES = 3, LEAST_SHARE = 10 };

	uint64_t moved[PART_COUNT];
	uint64_t against[PART_COUNT];
	memory_measure_movements(summary, moved, against);
	/* Headers and padding grow with the blocks, and are not worth a mention of their own. */
	uint64_t live = moved[PART_HEAP_LIVE];
	uint64_t heap = live + MIN(moved[PART_HEAP_OVERHEAD],
				   live / 2 + memory_sampling_margin(summary, live));
	if (heap >= change - change / 5) {
		buffer_printf(text, ", which the heap explains");
		return PART_HEAP_LIVE;
	}
	enum memory_part leader = largest_of(moved);
	uint64_t said = 0;
	for (int count = 0; count < MOST_CAUSES; count++) {
		enum memory_part part = largest_of(moved);
		if (count && moved[part] < change / LEAST_SHARE)
			break;
		buffer_printf(text, "%s %s of %s", count ? "," : ":", format_size(moved[part]).text,
			      memory_parts[part].name);
		said += moved[part];
		moved[part] = 0;
	}
	for (int count = 0; count < MOST_CAUSES && said >= change + noticeable_in(change);
	     count++) {
		enum memory_part part = largest_of(against);
		buffer_printf(text, "%s %s of %s", count ? " and" : ", less",
			      format_size(against[part]).text, memory_parts[part].name);
		said = excess(said, against[part]);
		against[part] = 0;
	}
	return leader;
}

/* Returns whether overhead is most of the RSS, and so has been mentioned. */
static bool put_overhead(const struct memory_summary *summary, struct buffer *text)
{
	const struct memory_total *end = &summary->end;
	uint64_t overhead = end->parts[PART_HEAP_OVERHEAD];
	uint64_t live = end->parts[PART_HEAP_LIVE];
	/* No sample at all is no proof of an empty heap. */
	uint64_t margin = memory_sampling_margin(summary, MAX(live, 1));
	if (excess(overhead, margin) <= end->rss / 2)
		return false;
	bool is_bound = margin > live;
	buffer_printf(text, "; the allocator holds %s for %s%s of live blocks",
		      format_size(overhead + live).text,
		      is_bound ? "less than "
		      : margin ? "about "
			       : "",
		      format_size(is_bound ? live + margin : live).text);
	return true;
}

/* Returns whether it blames overhead. */
static bool put_headline(const struct memory_summary *summary, struct buffer *text)
{
	const struct memory_total *end = &summary->end;
	if (!end->processes)
		return false;
	enum memory_part leader = PART_UNKNOWN;
	uint64_t change = MAX(end->rss, summary->start.rss) - MIN(end->rss, summary->start.rss);
	if (summary->is_in_gap) {
		buffer_printf(text, "RSS was %s before the gap", format_size(end->rss).text);
	} else if (!summary->has_change) {
		buffer_printf(text, "RSS is %s", format_size(end->rss).text);
	} else if (change < noticeable_in(0)) {
		buffer_printf(text, "RSS stayed at %s", format_size(end->rss).text);
	} else {
		buffer_printf(text, "RSS %s by %s", end->rss > summary->start.rss ? "rose" : "fell",
			      format_size(change).text);
		leader = put_causes(summary, change, text);
	}
	return put_overhead(summary, text) || leader == PART_HEAP_OVERHEAD;
}

void memory_put_headline(const struct memory_summary *summary, struct buffer *text)
{
	put_headline(summary, text);
}

void memory_put_sentence(const struct memory_summary *summary, struct buffer *text)
{
	size_t size = text->size;
	if (put_headline(summary, text))
		buffer_printf(text, "; see 'reel memory'");
	if (text->size > size)
		buffer_printf(text, ".");
}
