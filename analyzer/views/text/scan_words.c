#include "analyzer/views/text/scan_words.h"

#include "analyzer/views/text/finding_words.h"
#include "analyzer/views/text/holder_words.h"

/* No further part is named once the list is this long. */
enum { PARTS_WIDTH = 50 };

static void classes_put_loss(const struct classes *classes, uint64_t blocks, struct buffer *text)
{
	if (!classes_have_loss(classes))
		return;
	uint64_t lost = round_unsigned(classes->lost_blocks);
	double percent = 100 * (double)lost / (double)MAX(blocks, 1);
	if (lost >= blocks)
		buffer_printf(text,
			      blocks == 1 ? "its block is lost" : "all of its blocks are lost");
	else if (percent < 1)
		buffer_printf(text, "%s of its blocks %s lost", format_count(lost).text,
			      lost == 1 ? "is" : "are");
	else
		buffer_printf(text, "%.0f%% of its blocks are lost", fmin(percent, 99));
	if (lost < blocks)
		buffer_printf(text, " (%s)", format_size(classes_lost(classes)).text);
	if (classes->bytes[CLASS_INDIRECT] && !classes->bytes[CLASS_LOST])
		buffer_printf(text, ", indirectly");
}

void finding_put_scan(const struct profile *profile, const struct finding *finding,
		      struct buffer *text)
{
	bool has_loss = classes_have_loss(&finding->classes);
	classes_put_loss(&finding->classes, finding->blocks, text);
	/* What seems to hold the rest of a lost finding is most often a stale pointer. */
	if (!finding->holder || finding_is_lost(finding))
		return;
	buffer_printf(text, "%sheld by ", has_loss ? "; the rest is " : "");
	holder_put_path(profile->symbols, &profile->holders, finding->holder, text);
	if (finding->classes.departed)
		buffer_printf(text, " (%s in exited processes)",
			      format_size(finding->classes.departed).text);
}

void finding_put_parts(const struct profile *profile, const struct finding *finding,
		       struct buffer *text)
{
	size_t start = text->size;
	size_t index = 1;
	for (; index < finding->parts.count && text->size - start < PARTS_WIDTH; index++) {
		const struct finding *part =
			&profile->separate_findings.items[finding->parts.items[index]];
		struct frame_words words = frame_words_of(profile->symbols, part->call);
		buffer_printf(text, "%s%s (%s%s%s)", index == 1 ? "with " : ", ", words.name.text,
			      words.place.text, words.place.text[0] ? ", " : "",
			      format_size(part->bytes).text);
	}
	if (index < finding->parts.count)
		buffer_printf(text, " and %s more",
			      format_count(finding->parts.count - index).text);
}

void profile_put_loss(const struct profile *profile, bool starts_sentence, struct buffer *text)
{
	if (!profile->lost.blocks) {
		bool has_doubt = scan_coverage_flaw(&profile->scans) ||
				 profile->coverage.uncertain || profile->coverage.notes;
		buffer_printf(text, "%s %s lost", starts_sentence ? "Nothing" : "nothing",
			      has_doubt ? "was found to be" : "is");
		return;
	}
	const char *about = starts_sentence ? "About " : "about ";
	bool is_sure = profile->classes.has_sure_loss || profile->scans.has_sure_unrecorded_loss;
	buffer_printf(text, "%s%s in %s %s lost", profile->is_loss_estimated ? about : "",
		      format_size(profile->lost.bytes).text,
		      format_counted(profile->lost.blocks, "block").text, is_sure ? "is" : "looks");
}

void profile_put_scan_headline(const struct profile *profile, struct buffer *text)
{
	uint64_t places = 0;
	VECTOR_FOR_EACH(finding, &profile->findings)
		places += classes_have_loss(&finding->classes);
	profile_put_loss(profile, true, text);
	if (places && (profile->estimated || !sum_of_lost(profile->scans.unrecorded).blocks))
		buffer_printf(text, ", in %s", format_counted(places, "place").text);

	uint64_t held = profile_held(profile);
	if (held)
		buffer_printf(text, "; %s%s %s", profile->estimated ? "about " : "",
			      format_size(held).text,
			      profile->scans.is_at_exit ? "was still held at the exit" : "is held");
}

void profile_put_unrecorded(const struct profile *profile, struct buffer *text)
{
	struct block_sum lost = sum_of_lost(profile->scans.unrecorded);
	if (!lost.blocks)
		return;
	const char *cause = "it was allocated before the recording, or unseen";
	if (playback_is_census(profile->playback))
		cause = "a census records no stacks";
	else if (profile->estimated)
		cause = "sampling left it out, or it is older than the recording";
	buffer_printf(text, "%s in %s has no site, since %s", format_size(lost.bytes).text,
		      format_counted(lost.blocks, "lost block").text, cause);
}

void unrecorded_loss_put(const struct symbols *symbols, const struct holder *loss,
			 struct buffer *text)
{
	buffer_printf(text, "%s of ", format_counted(loss->unrecorded.blocks, "block").text);
	holder_put_size(loss, text);
	if (loss->title.type)
		buffer_printf(text, ", %s", ABBREVIATED(symbols_string(symbols, loss->title.type)));
	if (!loss->title.function)
		return;
	buffer_printf(text, ", likely from ");
	frame_put(symbols, loss->call, text);
}
