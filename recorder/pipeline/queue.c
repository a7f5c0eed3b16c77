#include "recorder/pipeline/queue.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <stdbool.h>
#include <string.h>

#include "common/units.h"
#include "recorder/system/clock.h"
#include "recorder/system/signals.h"

#define COPY_STEP (128 * KIB)

struct piece {
	struct piece *next;
	int descriptor;
	/* The file to copy from, or -1. The bytes are then only a buffer. */
	int source;
	uint64_t offset;
	uint64_t left;
	size_t size;
	uint8_t bytes[];
};

struct write_queue {
	pthread_mutex_t lock;
	pthread_cond_t changed;
	pthread_t thread;
	bool started;
	struct piece *first; /* stays in the list while it is being written */
	struct piece *last;
	size_t queued;
	int failure;
	bool ending;
};

static void piece_destroy(struct piece *piece)
{
	close_if_open(&piece->source);
	free(piece);
}

/* Only here can the thread be cancelled, which is how a write that never ends is given up. */
static int write_bytes(const struct piece *piece, size_t size)
{
	int failure = 0;
	pthread_setcancelstate(PTHREAD_CANCEL_ENABLE, NULL);
	for (size_t done = 0; done < size && !failure;) {
		ssize_t written = write(piece->descriptor, piece->bytes + done, size - done);
		if (written >= 0)
			done += written;
		else if (errno == EAGAIN)
			poll(&(struct pollfd){ piece->descriptor, POLLOUT, 0 }, 1, -1);
		else if (errno != EINTR)
			failure = errno;
	}
	pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, NULL);
	return failure;
}

/* A copy goes one step at a time, so that whoever waits for it sees progress. */
static int write_piece(struct piece *piece)
{
	if (piece->source < 0)
		return write_bytes(piece, piece->size);
	ssize_t size =
		pread(piece->source, piece->bytes, MIN(piece->size, piece->left), piece->offset);
	if (size <= 0)
		return size ? errno : ENODATA;
	piece->offset += size;
	piece->left -= size;
	return write_bytes(piece, size);
}

static void *work(void *context)
{
	struct write_queue *queue = context;
	pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, NULL);
	pthread_mutex_lock(&queue->lock);
	while (!queue->ending && !queue->failure) {
		struct piece *piece = queue->first;
		if (!piece) {
			pthread_cond_wait(&queue->changed, &queue->lock);
			continue;
		}
		pthread_mutex_unlock(&queue->lock);
		int failure = write_piece(piece);
		pthread_mutex_lock(&queue->lock);
		queue->failure = failure;
		if (!piece->left) {
			queue->queued -= piece->size;
			queue->first = piece->next;
			piece_destroy(piece);
		}
		pthread_cond_broadcast(&queue->changed);
	}
	pthread_mutex_unlock(&queue->lock);
	return NULL;
}

struct error *write_queue_create(struct write_queue **queue)
{
	TRY_ALLOCATE(*queue, 1);
	pthread_mutex_init(&(*queue)->lock, NULL);
	pthread_cond_init(&(*queue)->changed, NULL);
	int failure = pthread_create(&(*queue)->thread, NULL, work, *queue);
	(*queue)->started = !failure;
	return failure ? error_from_errno(failure, "cannot start a thread") : NULL;
}

void write_queue_destroy(struct write_queue *queue)
{
	if (!queue)
		return;
	pthread_mutex_lock(&queue->lock);
	queue->ending = true;
	if (queue->first && !queue->failure)
		pthread_cancel(queue->thread);
	pthread_cond_broadcast(&queue->changed);
	pthread_mutex_unlock(&queue->lock);
	if (queue->started)
		pthread_join(queue->thread, NULL);
	for (struct piece *next; queue->first; queue->first = next) {
		next = queue->first->next;
		piece_destroy(queue->first);
	}
	free(queue);
}

/* Called with the lock held. A signal counts only if the output makes no progress after it. */
static struct error *wait_until_at_most(struct write_queue *queue, size_t size)
{
	while (queue->queued > size && !queue->failure) {
		struct timespec deadline = clock_deadline_in(SECOND);
		if (pthread_cond_clockwait(&queue->changed, &queue->lock, CLOCK_MONOTONIC,
					   &deadline) == ETIMEDOUT &&
		    signals_stop_is_pending())
			return error_create("the output is stalled, and a signal ended the wait");
	}
	return queue->failure ? error_from_errno(queue->failure, "the output failed") : NULL;
}

/* Takes over the piece. */
static struct error *append(struct write_queue *queue, struct piece *piece)
{
	pthread_mutex_lock(&queue->lock);
	struct error *error = wait_until_at_most(queue, WRITE_QUEUE_CAPACITY);
	if (error) {
		piece_destroy(piece);
	} else {
		*(queue->first ? &queue->last->next : &queue->first) = piece;
		queue->last = piece;
		queue->queued += piece->size;
		pthread_cond_broadcast(&queue->changed);
	}
	pthread_mutex_unlock(&queue->lock);
	return error;
}

struct error *write_queue_add(struct write_queue *queue, int descriptor, const void *bytes,
			      size_t size)
{
	struct piece *piece = malloc(sizeof(*piece) + size);
	TRY_MEMORY(piece);
	*piece = (struct piece){ .descriptor = descriptor, .source = -1, .size = size };
	memcpy(piece->bytes, bytes, size);
	return append(queue, piece);
}

struct error *write_queue_copy(struct write_queue *queue, int descriptor, int source,
			       uint64_t offset, uint64_t size)
{
	int held AUTO_CLOSE = fcntl(source, F_DUPFD_CLOEXEC, 0);
	if (held < 0)
		return error_from_errno(errno, "cannot keep a file open");
	struct piece *piece = malloc(sizeof(*piece) + COPY_STEP);
	TRY_MEMORY(piece);
	*piece =
		(struct piece){ NULL, descriptor, take_descriptor(&held), offset, size, COPY_STEP };
	return append(queue, piece);
}

size_t write_queue_backlog(struct write_queue *queue)
{
	pthread_mutex_lock(&queue->lock);
	size_t backlog = queue->failure ? 0 : queue->queued;
	pthread_mutex_unlock(&queue->lock);
	return backlog;
}

struct error *write_queue_drain(struct write_queue *queue)
{
	pthread_mutex_lock(&queue->lock);
	struct error *error = wait_until_at_most(queue, 0);
	pthread_mutex_unlock(&queue->lock);
	return error;
}
