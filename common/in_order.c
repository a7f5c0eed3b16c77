#include "common/in_order.h"

#include <errno.h>
#include <pthread.h>
#include <sched.h>
#include <stdbool.h>

/* Each adds a result's memory, and soon they would only wait for their turns. */
enum { MOST_THREADS = 8 };

struct crew {
	const struct ordered_work *work;
	pthread_mutex_t lock;
	pthread_cond_t turn_has_passed;
	size_t started;
	size_t turn;
	bool has_stopped;
	struct error *error; /* belongs to the thread whose turn it is */
};

static bool claim(struct crew *crew, size_t *index)
{
	pthread_mutex_lock(&crew->lock);
	*index = crew->started++;
	bool has_work = *index < crew->work->count && !crew->has_stopped;
	pthread_mutex_unlock(&crew->lock);
	return has_work;
}

static void await_turn(struct crew *crew, size_t index)
{
	pthread_mutex_lock(&crew->lock);
	while (crew->turn != index)
		pthread_cond_wait(&crew->turn_has_passed, &crew->lock);
	pthread_mutex_unlock(&crew->lock);
}

static void pass_turn(struct crew *crew)
{
	pthread_mutex_lock(&crew->lock);
	crew->turn++;
	crew->has_stopped = crew->error;
	pthread_cond_broadcast(&crew->turn_has_passed);
	pthread_mutex_unlock(&crew->lock);
}

static void *work_on(void *shared)
{
	struct crew *crew = shared;
	const struct ordered_work *work = crew->work;
	for (size_t index; claim(crew, &index);) {
		void *result = NULL;
		struct error *failure AUTO_ERROR = work->make(work->context, index, &result);
		await_turn(crew, index);
		if (!crew->error && failure && error_number(failure) == ENOMEM)
			crew->error = TAKE(failure);
		else if (!crew->error)
			crew->error = work->take(work->context, index, result, failure);
		pass_turn(crew);
		if (result)
			work->destroy(result);
	}
	return NULL;
}

struct error *work_in_order(const struct ordered_work *work)
{
	struct crew crew = { work, PTHREAD_MUTEX_INITIALIZER,
			     .turn_has_passed = PTHREAD_COND_INITIALIZER };
	cpu_set_t cpus;
	size_t cores =
		sched_getaffinity(0, sizeof(cpus), &cpus) == 0 ? CPU_COUNT(&cpus) : CPU_SETSIZE;
	pthread_t others[MOST_THREADS];
	size_t count = 0;
	/* If a thread cannot be had, the others do its share. */
	while (count + 1 < MIN(MIN(cores, MOST_THREADS), work->count) &&
	       pthread_create(&others[count], NULL, work_on, &crew) == 0)
		count++;
	work_on(&crew);
	while (count)
		pthread_join(others[--count], NULL);
	return crew.error;
}
