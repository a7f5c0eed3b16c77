#include "recorder/pipeline/archive.h"

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <string.h>
#include <sys/wait.h>

#include "common/hash.h"
#include "common/units.h"
#include "recorder/pipeline/file_command.h"
#include "recorder/pipeline/leftovers.h"
#include "recorder/pipeline/pending.h"
#include "recorder/pipeline/retention.h"
#include "recorder/system/clock.h"
#include "recorder/system/messages.h"
#include "recorder/system/signals.h"

#define RETRY_INTERVAL MINUTE
#define POLL_INTERVAL (10 * MILLISECOND)

enum { UNTRIED, FROM_EARLIER_RECORDER };

typedef VECTOR(uint64_t) number_vector;

struct archive {
	struct series series;
	int folder; /* open for reading, and so for the claim and for syncs */
	struct file_command command; /* its text is NULL without --on-file */
	pthread_t thread;
	bool has_thread;

	pthread_mutex_t lock;
	pthread_cond_t changed;
	number_vector added;
	enum { RECORDING, FINISHING, GIVING_UP } phase;

	/* These are the thread's, once it runs: */
	struct retention retention;
	/* By number: when the command last failed on it, UNTRIED or FROM_EARLIER_RECORDER. */
	struct map pending;
	uint64_t retry_time;
	pid_t running; /* or 0 */
	uint64_t running_on;
};

static struct stored_trace open_file(const struct archive *archive, uint64_t number)
{
	return stored_trace_open(archive->folder, series_name(&archive->series, number).text);
}

static void sync_file(const struct archive *archive, uint64_t number)
{
	struct stored_trace trace CLEANUP(stored_trace_close) = open_file(archive, number);
	if (trace.descriptor >= 0 && (fsync(trace.descriptor) != 0 || fsync(archive->folder) != 0))
		say_error(error_from_errno(errno, "warning: cannot sync %s",
					   series_path(&archive->series, number).text));
}

static void note_failure(struct archive *archive, struct error *cause)
{
	say_error(error_wrap(cause, "warning: --on-file failed on %s",
			     series_path(&archive->series, archive->running_on).text));
	map_find(&archive->pending, archive->running_on)->value = clock_now();
	archive->retry_time = clock_now() + RETRY_INTERVAL;
}

/* Returns whether the file was pending. */
static bool settle(struct archive *archive, uint64_t number)
{
	map_remove(&archive->pending, number);
	return pending_clear(&archive->series, number);
}

/*
 * New files come first, and the final trace last of them. Those that failed take turns, so an
 * outage costs one further attempt a minute, however many wait.
 */
static bool choose_file(struct archive *archive)
{
	const struct map_entry *next = NULL;
	MAP_FOR_EACH(entry, &archive->pending) {
		if (!next || (COMPARE(entry->value, next->value)
				      ?: COMPARE(entry->key - 1, next->key - 1)) < 0)
			next = entry;
	}
	if (!next || (next->value != UNTRIED && clock_now() < archive->retry_time))
		return false;
	archive->running_on = next->key;
	return true;
}

static void start_command(struct archive *archive)
{
	while (!archive->running && choose_file(archive)) {
		uint64_t number = archive->running_on;
		struct stored_trace trace CLEANUP(stored_trace_close) = open_file(archive, number);
		struct error *error = NULL;
		if (trace.descriptor >= 0)
			error = file_command_start(&archive->command, &archive->series, number,
						   &trace, &archive->running);
		else if (trace.failure)
			error = error_from_errno(trace.failure, "cannot open it");
		else if (settle(archive, number))
			say("warning: %s is gone, although --on-file has not succeeded on it",
			    series_path(&archive->series, number).text);
		if (error)
			note_failure(archive, error);
	}
}

/* Returns whether the command has ended. */
static bool reap_command(struct archive *archive)
{
	int status;
	if (!archive->running || waitpid(archive->running, &status, WNOHANG) <= 0)
		return false;
	archive->running = 0;
	if (WIFSIGNALED(status)) {
		note_failure(archive, error_create("killed by signal %d", WTERMSIG(status)));
	} else if (status) {
		note_failure(archive, error_create("exit status %d", WEXITSTATUS(status)));
	} else {
		settle(archive, archive->running_on);
		archive->retry_time = 0;
	}
	return true;
}

/* New files are synced before older ones make room for them. */
static struct error *do_round(struct archive *archive, const number_vector *added, bool is_first)
{
	struct retention *retention = &archive->retention;
	VECTOR_FOR_EACH(number, added) {
		sync_file(archive, *number);
		retention->last_finished = MAX(retention->last_finished, *number);
		if (archive->command.text)
			TRY(map_set(&archive->pending, *number, UNTRIED));
	}
	bool has_changed = reap_command(archive) || added->count || is_first;
	start_command(archive);
	retention->in_use = archive->running ? archive->running_on : 0;
	return has_changed && retention->count
		       ? retention_apply(retention, &archive->series, &archive->pending)
		       : NULL;
}

/* Returns false when the thread is to end. */
static bool await_work(struct archive *archive, number_vector *added)
{
	pthread_mutex_lock(&archive->lock);
	bool is_idle = !archive->added.count && !archive->running;
	bool goes_on = archive->phase == RECORDING || (archive->phase == FINISHING && !is_idle);
	if (goes_on && !archive->added.count) {
		struct timespec deadline =
			clock_deadline_in(archive->running ? POLL_INTERVAL : SECOND);
		pthread_cond_clockwait(&archive->changed, &archive->lock, CLOCK_MONOTONIC,
				       &deadline);
	}
	if (goes_on) {
		*added = archive->added;
		archive->added = (number_vector){ 0 };
	}
	pthread_mutex_unlock(&archive->lock);
	return goes_on;
}

static void warn_of(struct error *error)
{
	if (error)
		say_error(error_wrap(error, "warning: cannot look after the finished files"));
}

static void *work(void *context)
{
	struct archive *archive = context;
	MAP_FOR_EACH(entry, &archive->pending)
		sync_file(archive, entry->key);
	warn_of(do_round(archive, &(number_vector){ 0 }, true));
	for (number_vector added; await_work(archive, &added); vector_deinit(&added))
		warn_of(do_round(archive, &added, false));
	return NULL;
}

/* If a pending file is gone, a new one with the same number must not count as pending. */
static struct error *read_pending(struct archive *archive)
{
	numbered_files files CLEANUP(numbered_files_deinit) = { 0 };
	TRY(pending_list(&archive->series, &files));
	VECTOR_FOR_EACH(file, &files) {
		struct stored_trace trace CLEANUP(stored_trace_close) =
			open_file(archive, file->number);
		if (trace.descriptor < 0 && !trace.failure)
			pending_clear(&archive->series, file->number);
		else if (archive->command.text)
			TRY(map_set(&archive->pending, file->number, FROM_EARLIER_RECORDER));
	}
	return NULL;
}

static uint32_t claim_key(const struct series *series)
{
	return hash_bytes(series->name, trace_stem_length(series->name));
}

/* The child of a recorder that was just killed holds the claim until its exec or exit. */
static struct error *await_claim(const struct series *series, int folder)
{
	for (uint64_t deadline = clock_now() + SECOND;
	     folder_is_claimed(folder, claim_key(series));) {
		if (clock_now() > deadline)
			return error_create(
				"another recorder is writing it; choose another path with -o");
		usleep(POLL_INTERVAL / MICROSECOND);
	}
	return NULL;
}

static struct error *take_over(struct archive *archive)
{
	const struct series *series = &archive->series;
	archive->folder = openat(series->folder, ".", O_RDONLY | O_CLOEXEC);
	if (archive->folder < 0)
		return error_from_errno(errno, "cannot read its folder");
	folder_claim(archive->folder, claim_key(series));
	TRY(await_claim(series, archive->folder));
	TRY(leftovers_adopt(series, archive->command.text));
	TRY(read_pending(archive));
	struct retention *retention = &archive->retention;
	TRY(series_last_number(series, &retention->last_finished));
	if (retention->count && retention->last_finished)
		say("carrying on after %s; --retain counts the earlier files too",
		    series_path(series, retention->last_finished).text);
	return NULL;
}

struct error *archive_check_absence(const struct series *series)
{
	int folder AUTO_CLOSE = openat(series->folder, ".", O_RDONLY | O_CLOEXEC);
	return await_claim(series, folder);
}

struct error *archive_create(const struct output_config *config, rlim_t open_files,
			     struct archive **archive)
{
	TRY_ALLOCATE(*archive, 1);
	**archive = (struct archive){ .folder = -1,
				      .command = { config->file_command, open_files },
				      .lock = PTHREAD_MUTEX_INITIALIZER,
				      .changed = PTHREAD_COND_INITIALIZER,
				      .retention.count = config->retained_files };
	TRY(series_init(&(*archive)->series, config->path));
	struct error *error = take_over(*archive);
	return error ? error_wrap(error, "cannot write %s", config->path) : NULL;
}

struct error *archive_begin(struct archive *archive)
{
	if (!archive)
		return NULL;
	int failure = pthread_create(&archive->thread, NULL, work, archive);
	archive->has_thread = !failure;
	return failure ? error_from_errno(failure, "cannot start a thread") : NULL;
}

void archive_expect(struct archive *archive, uint64_t number)
{
	if (archive && archive->command.text)
		pending_set(&archive->series, number);
}

struct error *archive_add(struct archive *archive, uint64_t number)
{
	if (!archive)
		return NULL;
	pthread_mutex_lock(&archive->lock);
	struct error *error = VECTOR_PUSH(&archive->added, number);
	pthread_cond_signal(&archive->changed);
	pthread_mutex_unlock(&archive->lock);
	return error;
}

static void enter_phase(struct archive *archive, int phase)
{
	pthread_mutex_lock(&archive->lock);
	archive->phase = phase;
	pthread_cond_signal(&archive->changed);
	pthread_mutex_unlock(&archive->lock);
}

void archive_wait(struct archive *archive, uint64_t longest)
{
	if (!archive || !archive->has_thread)
		return;
	enter_phase(archive, FINISHING);
	for (uint64_t steps = 1; archive->has_thread; steps++) {
		struct timespec deadline = clock_deadline_in(SECOND / 10);
		archive->has_thread =
			pthread_clockjoin_np(archive->thread, NULL, CLOCK_MONOTONIC, &deadline);
		if (archive->has_thread && steps == 10 && archive->command.text)
			say("waiting for --on-file; a signal ends the wait");
		if (steps >= 10 && (signals_stop_is_pending() || steps * (SECOND / 10) >= longest))
			return;
	}
}

void archive_destroy(struct archive *archive)
{
	if (!archive)
		return;
	if (archive->has_thread) {
		enter_phase(archive, GIVING_UP);
		pthread_join(archive->thread, NULL);
	}
	if (archive->running)
		kill(-archive->running, SIGTERM);
	size_t left = archive->added.count + archive->pending.count;
	if (left && archive->command.text && archive->phase != RECORDING)
		say("warning: --on-file has not succeeded on %s; the next recorder with this -o "
		    "tries again",
		    format_counted(left, "file").text);
	vector_deinit(&archive->added);
	map_deinit(&archive->pending);
	close_if_open(&archive->folder);
	series_deinit(&archive->series);
	free(archive);
}
