#include "analyzer/views/html/flame_svg.h"

#include <string.h>

#include "analyzer/emit/markup.h"
#include "analyzer/views/html/assets.h"
#include "analyzer/views/html/flame_graph.h"
#include "analyzer/views/text/profile_output.h"

/* In pixels, as in web/flame_drawing.js and web/flame_file.js. */
enum { WIDTH = 1200, MARGIN = 16, ROW = 20, LINE = 18, FIRST_LINE = 30, CHARACTER = 7 };
enum { GRAPH_WIDTH = WIDTH - 2 * MARGIN, LINE_CHARACTERS = 170, LEAST_LABEL = 3 };

struct picture {
	struct flame_graph graph;
	struct flame_measure measure;
	struct flame_total *totals;
	uint64_t largest_change;
	struct buffer title;
	struct buffer subtitle;
	const struct warnings *warnings;
};

static void picture_deinit(struct picture *picture)
{
	flame_graph_deinit(&picture->graph);
	free(picture->totals);
	buffer_deinit(&picture->title);
	buffer_deinit(&picture->subtitle);
}

static double pixels(const struct picture *picture, uint64_t width)
{
	return GRAPH_WIDTH * (double)width / (double)MAX(picture->totals[0].width, 1);
}

/* The script has all frames, and draws the narrow ones when zooming gives them room. */
static bool is_drawn(const struct picture *picture, const struct flame_frame *frame)
{
	return pixels(picture, picture->totals[frame->node].width) >= 0.5;
}

/* As labelOf in web/flame_drawing.js. */
static void write_label(const char *name, size_t characters, FILE *file)
{
	struct short_name brief = flame_brief_name(name);
	const char *label = strlen(name) <= characters ? name : brief.text;
	int depth = 0;
	for (const char *at = label; *at && strlen(label) > characters; at++) {
		depth += (*at == '<' || *at == '(') - (*at == '>' || *at == ')');
		if (!depth && starts_with(at, "::") && at[2])
			label = at + 2;
	}
	markup_put_shortened(file, label, characters);
}

static void write_frame(const struct picture *picture, const struct flame_frame *frame,
			uint64_t start, FILE *file)
{
	const struct profile *profile = picture->measure.profile;
	const struct flame_total *total = &picture->totals[frame->node];
	bool compares = picture->measure.before;
	bool is_noise = compares && picture->measure.is_noise[frame->node];
	const char *name = frame->node ? name_tree_name(picture->graph.tree, frame->node) : "all";
	MARKUP(file, "<g><title>{}: ", name);
	if (compares)
		fprintf(file, "from %s to ", profile_format(profile, total->before).text);
	fputs(profile_format(profile, total->value).text, file);
	if (is_noise)
		fputs(", within the noise", file);
	if (!compares)
		fprintf(file, " (%.1f%%)", 100 * pixels(picture, total->width) / GRAPH_WIDTH);

	double left = pixels(picture, start);
	double width = pixels(picture, total->width);
	fprintf(file,
		"</title><rect class=\"%c\" x=\"%.1f\" y=\"%u\" width=\"%.1f\" height=\"%d\"/>",
		is_noise   ? 'z'
		: compares ? flame_change_colour(total, picture->largest_change)
			   : flame_node_colour(picture->graph.tree, frame->node),
		left, frame->depth * ROW, width > 2 ? width - 1 : width, ROW - 1);
	if (compares && total->before != total->value)
		fprintf(file, "<path class=\"lengths\" d=\"M%.1f %uh%.1fM%.1f %uh%.1f\"/>", left,
			frame->depth * ROW + 1, pixels(picture, total->before), left,
			(frame->depth + 1) * ROW - 2, pixels(picture, total->value));
	if (width >= (LEAST_LABEL + 1) * CHARACTER) {
		fprintf(file, "<text x=\"%.1f\" y=\"%u\">", left + 4, frame->depth * ROW + 14);
		write_label(name, (size_t)(width / CHARACTER) - 1, file);
		fputs("</text>", file);
	}
	fputs("</g>\n", file);
}

static struct error *write_frames(const struct picture *picture, size_t rows, FILE *file)
{
	uint64_t *starts AUTO_FREE = NULL; /* by depth, for the next frame there */
	TRY_ALLOCATE(starts, rows + 1);
	VECTOR_FOR_EACH(frame, &picture->graph.frames) {
		if (frame->depth >= rows)
			continue;
		if (is_drawn(picture, frame))
			write_frame(picture, frame, starts[frame->depth], file);
		starts[frame->depth + 1] = starts[frame->depth];
		starts[frame->depth] += picture->totals[frame->node].width;
	}
	return NULL;
}

static void write_line(FILE *file, const char *class, int line, const char *text)
{
	fprintf(file, "<text class=\"%s\" x=\"%d\" y=\"%d\">", class, MARGIN,
		FIRST_LINE + line * LINE + (line ? 4 : 0));
	MARKUP(file, "<title>{}</title>", text);
	markup_put_shortened(file, text, LINE_CHARACTERS);
	fputs("</text>\n", file);
}

/* Viewers that use libxml2 refuse a text of over 10 MB, but a comment starts a new one. */
static void put_in_pieces(char *text, FILE *file)
{
	for (char *comma; strnlen(text, MIB) == MIB && (comma = strchr(text + MIB, ','));
	     text = comma + 1) {
		*comma = 0;
		MARKUP(file, "{},<!---->", text);
	}
	markup_put(file, text);
}

static struct error *write_scripts(const struct picture *picture, FILE *file)
{
	struct capture data CLEANUP(capture_deinit) = { 0 };
	TRY(capture_begin(&data));
	TRY(flame_write_data(&picture->graph, &picture->measure, data.file));
	TRY(capture_end(&data));
	data.text[data.size - 1] = 0; /* the end of its line */
	fputs("<script id=\"flame-data\" type=\"application/json\">", file);
	put_in_pieces(data.text, file);
	fputs("</script>\n", file);
	fprintf(file, "<script><![CDATA[\n%s%s]]></script>\n", flame_js, flame_file_js);
	return NULL;
}

static struct error *write_picture(struct picture *picture, const struct name_tree *tree,
				   FILE *file)
{
	TRY(buffer_check(&picture->title));
	TRY(buffer_check(&picture->subtitle));
	TRY(flame_graph_init(&picture->graph, tree));
	TRY(flame_add_up(&picture->graph, &picture->measure, &picture->totals));
	picture->largest_change = flame_largest_change(&picture->graph, picture->totals);
	size_t rows = 0;
	VECTOR_FOR_EACH(frame, &picture->graph.frames)
		rows = is_drawn(picture, frame) ? MAX(rows, frame->depth + 1) : rows;
	size_t top = FIRST_LINE + (picture->warnings->list.count + 2) * LINE;
	size_t height = top + rows * ROW + MARGIN;

	fprintf(file,
		"<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n"
		"<svg xmlns=\"http://www.w3.org/2000/svg\" class=\"flame-file\" width=\"%d\" "
		"height=\"%zu\" viewBox=\"0 0 %d %zu\">\n",
		WIDTH, height, WIDTH, height);
	MARKUP(file, "<title>{}</title>\n", (const char *)picture->title.bytes);
	fprintf(file, "<style><![CDATA[\n%s]]></style>\n", flame_css);
	fputs("<rect class=\"paper\" width=\"100%\" height=\"100%\"/>\n", file);
	int line = 0;
	write_line(file, "heading", line++, (const char *)picture->title.bytes);
	write_line(file, "remark", line++, (const char *)picture->subtitle.bytes);
	VECTOR_FOR_EACH(warning, &picture->warnings->list)
		write_line(file, warning->level == WARNING_LOUD ? "loud" : "remark", line++,
			   warning->text);
	warnings_announce(picture->warnings, WARNING_LOUD);

	fprintf(file,
		"<g id=\"graph\" class=\"flame %s\" data-top=\"%zu\" "
		"transform=\"translate(%d %zu)\">\n",
		flame_palette(&picture->measure), top, MARGIN, top);
	TRY(write_frames(picture, rows, file));
	fputs("</g>\n", file);
	TRY(write_scripts(picture, file));
	fputs("</svg>\n", file);
	return NULL;
}

struct error *flame_svg_write(const struct profile *profile, FILE *file)
{
	struct name_tree tree CLEANUP(name_tree_deinit) = { 0 };
	path_costs costs CLEANUP(vector_deinit) = { 0 };
	struct capture coverage CLEANUP(capture_deinit) = { 0 };
	TRY(name_tree_init(&tree));
	TRY(name_tree_add(&tree, profile, &costs));
	TRY(capture_coverage(&coverage, &profile->coverage));

	struct picture picture CLEANUP(picture_deinit) = {
		.measure = { .profile = profile, .costs = &costs }, .warnings = &profile->warnings
	};
	TRY(profile_headline(profile, &picture.title));
	buffer_printf(&picture.subtitle, "%s%s", coverage.text,
		      profile->uncertain ? ", uncertain" : "");
	return write_picture(&picture, &tree, file);
}

struct error *flame_svg_write_comparison(const struct comparison *comparison, FILE *file)
{
	const struct profile *before = comparison->profiles[BEFORE];
	const struct profile *after = comparison->profiles[AFTER];
	bool *is_noise AUTO_FREE = NULL;
	TRY(comparison_find_noise(comparison, &is_noise));
	struct picture picture CLEANUP(picture_deinit) = {
		.measure = { after, &comparison->costs[AFTER], &comparison->costs[BEFORE],
			     is_noise },
		.warnings = &comparison->warnings,
	};
	buffer_printf(&picture.title, "%s: from %s in %s to %s in %s%s%s", cost_name(after->cost),
		      profile_format(before, before->value).text,
		      format_duration(profile_length(before)).text,
		      profile_format(after, after->value).text,
		      format_duration(profile_length(after)).text,
		      is_noise[0] ? ", within the noise" : "",
		      before->uncertain || after->uncertain ? ", uncertain" : "");
	buffer_printf(
		&picture.subtitle,
		"Red grew and blue shrank, the deeper the more; noise is grey. A frame's upper "
		"line is before, its lower one after. From %s to %s.",
		before->playback->name, after->playback->name);
	return write_picture(&picture, &comparison->tree, file);
}
