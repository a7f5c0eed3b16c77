#include "recorder/pipeline/flight.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <string.h>
#include <sys/stat.h>

#include "common/sudo.h"
#include "common/units.h"
#include "format/chunk.h"
#include "recorder/system/messages.h"

struct part {
	int descriptor; /* kept open, since the folder's owner could swap the file */
	uint64_t number;
	struct extent extent;
};

/* A trace on its way out. It has a queue of its own, so the recording does not wait for it. */
struct copy {
	struct output_file file;
	struct write_queue *queue; /* NULL unless one is under way */
	uint64_t number;
	uint64_t duration;
};

struct flight {
	const struct output_config *config;
	const struct series *series;
	struct archive *archive;
	int folder;
	char suffix[32]; /* what the folder's name has beyond FILE's */
	VECTOR(struct part) parts;
	uint64_t last_number;
	uint64_t time;
	uint64_t last_dump;
	struct copy copy;
	bool finished;
};

static struct path_text part_name(uint64_t number)
{
	return path_printf("%06" PRIu64 TRACE_EXTENSION, number);
}

static struct path_text folder_name(const struct flight *flight)
{
	return path_printf("%s%s", flight->series->name, flight->suffix);
}

/* The parts that a killed recorder left may be wanted, so a later recorder takes another name. */
static struct error *create_folder(struct flight *flight)
{
	const struct series *series = flight->series;
	strcpy(flight->suffix, PARTS_SUFFIX);
	for (int attempt = 2; mkdirat(series->folder, folder_name(flight).text, 0700); attempt++) {
		if (errno != EEXIST)
			return error_from_errno(errno, "cannot create %s%s", series->path,
						flight->suffix);
		snprintf(flight->suffix, sizeof(flight->suffix), PARTS_SUFFIX "-%d", attempt);
	}
	flight->folder = openat(series->folder, folder_name(flight).text,
				O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
	if (flight->folder < 0)
		return error_from_errno(errno, "cannot open %s%s", series->path, flight->suffix);
	folder_claim(flight->folder, 0);
	give_to_sudo_caller(flight->folder);
	return NULL;
}

struct error *flight_create(const struct output_config *config, const struct series *series,
			    struct archive *archive, struct flight **flight)
{
	TRY_ALLOCATE(*flight, 1);
	**flight = (struct flight){ config, series, archive, .folder = -1 };
	TRY(series_last_number(series, &(*flight)->last_dump));
	return create_folder(*flight);
}

static void copy_deinit(struct copy *copy)
{
	if (!copy->queue)
		return;
	write_queue_destroy(TAKE(copy->queue));
	output_file_deinit(&copy->file);
}

void flight_destroy(struct flight *flight)
{
	if (!flight)
		return;
	copy_deinit(&flight->copy);
	VECTOR_FOR_EACH(part, &flight->parts) {
		if (flight->finished)
			unlinkat(flight->folder, part_name(part->number).text, 0);
		close(part->descriptor);
	}
	if (flight->parts.count && !flight->finished)
		say("what was recorded is kept; next: reel info %s%s",
		    path_argument(flight->series->path).text, flight->suffix);
	else if (flight->folder >= 0)
		unlinkat(flight->series->folder, folder_name(flight).text, AT_REMOVEDIR);
	close_if_open(&flight->folder);
	vector_deinit(&flight->parts);
	free(flight);
}

struct error *flight_create_part(struct flight *flight, struct output_file *file)
{
	return output_file_init_in(file, flight->folder, part_name(++flight->last_number).text,
				   series_temporary_prefix(flight->series).text);
}

struct error *flight_add_part(struct flight *flight, const struct output_file *file,
			      struct extent extent)
{
	if (flight->last_number == 1 && strcmp(flight->suffix, PARTS_SUFFIX) != 0)
		say("warning: another recorder left or uses %s" PARTS_SUFFIX
		    ", so this one's parts go to "
		    "%s%s",
		    flight->series->path, flight->series->path, flight->suffix);
	int descriptor AUTO_CLOSE = fcntl(file->descriptor, F_DUPFD_CLOEXEC, 0);
	if (descriptor < 0)
		return error_from_errno(errno, "cannot keep %s open", file->name);
	return VECTOR_PUSH(&flight->parts, (struct part){ take_descriptor(&descriptor),
							  flight->last_number, extent });
}

/* A duration is the least that is kept, and a size the most. */
static bool oldest_is_spare(const struct flight *flight)
{
	const struct output_config *config = flight->config;
	if (flight->parts.count < 2)
		return false;
	if (config->keep_duration)
		return flight->parts.items[1].extent.start_time + config->keep_duration <=
		       flight->time;
	uint64_t contents = 0;
	VECTOR_FOR_EACH(part, &flight->parts)
		contents += part->extent.contents;
	return contents > config->keep_size;
}

void flight_update(struct flight *flight, struct extent extent, uint64_t time)
{
	struct part *parts = flight->parts.items;
	parts[flight->parts.count - 1].extent = extent;
	flight->time = time;
	while (oldest_is_spare(flight)) {
		unlinkat(flight->folder, part_name(parts->number).text, 0);
		close(parts->descriptor);
		memmove(parts, parts + 1, --flight->parts.count * sizeof(*parts));
	}
}

static struct error *write_to_copy(void *context, const void *bytes, size_t size)
{
	struct copy *copy = context;
	return write_queue_add(copy->queue, copy->file.descriptor, bytes, size);
}

/* Number 0 is FILE itself. */
static struct error *begin_copy(struct flight *flight, uint64_t number,
				const struct trace_writer *writer, const char *reason)
{
	struct copy *copy = &flight->copy;
	*copy = (struct copy){ OUTPUT_FILE_NONE, .number = number,
			       .duration = flight_duration(flight) };
	TRY(write_queue_create(&copy->queue));
	TRY(series_create_file(flight->series, number, &copy->file));
	struct trace_sink sink = { write_to_copy, copy };
	TRY(trace_write_signature(sink));
	VECTOR_FOR_EACH(part, &flight->parts)
		TRY(write_queue_copy(copy->queue, copy->file.descriptor, part->descriptor,
				     TRACE_SIGNATURE_SIZE,
				     part->extent.size - TRACE_SIGNATURE_SIZE));
	return trace_writer_write_end(writer, sink, reason);
}

static struct error *end_copy(struct flight *flight)
{
	struct copy *copy = &flight->copy;
	TRY(write_queue_drain(copy->queue));
	archive_expect(flight->archive, copy->number);
	TRY(output_file_commit(&copy->file));
	return archive_add(flight->archive, copy->number);
}

static void give_up_dump(struct flight *flight, struct error *error)
{
	say_error(error_wrap(error, "warning: cannot write %s",
			     series_path(flight->series, flight->copy.number).text));
	copy_deinit(&flight->copy);
}

void flight_begin_dump(struct flight *flight, const struct trace_writer *writer, const char *reason)
{
	struct error *error = begin_copy(flight, flight->last_dump + 1, writer, reason);
	if (error)
		give_up_dump(flight, error);
}

bool flight_end_dump(struct flight *flight, bool wait)
{
	struct copy *copy = &flight->copy;
	if (!copy->queue)
		return true;
	if (!wait && write_queue_backlog(copy->queue))
		return false;
	struct error *error = end_copy(flight);
	if (error) {
		give_up_dump(flight, error);
		return true;
	}
	flight->last_dump = copy->number;
	say("wrote the last %s to %s", format_duration(copy->duration).text,
	    series_path(flight->series, copy->number).text);
	copy_deinit(copy);
	return true;
}

struct error *flight_finish(struct flight *flight, const struct trace_writer *writer,
			    const char *reason)
{
	struct error *error = begin_copy(flight, 0, writer, reason) ?: end_copy(flight);
	flight->finished = !error;
	return error ? error_wrap(error, "cannot write %s", flight->series->path) : NULL;
}

uint64_t flight_duration(const struct flight *flight)
{
	return flight->time - MIN(flight->time, flight->parts.items->extent.start_time);
}

uint64_t flight_size(const struct flight *flight)
{
	uint64_t size = 0;
	VECTOR_FOR_EACH(part, &flight->parts)
		size += part->extent.size;
	return size;
}
