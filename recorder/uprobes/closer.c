#include "recorder/uprobes/closer.h"

#include <pthread.h>
#include <stdbool.h>

#include "common/vector.h"

/* Closing a probe is mostly a wait for RCU, and the waits of several threads overlap. */
enum { MAX_THREADS = 8 };

struct closer {
	pthread_mutex_t lock;
	pthread_cond_t changed;
	VECTOR(int) descriptors;
	pthread_t threads[MAX_THREADS];
	size_t thread_count;
	size_t closing;
	bool ending;
};

static void *work(void *context)
{
	struct closer *closer = context;
	pthread_mutex_lock(&closer->lock);
	while (closer->descriptors.count || !closer->ending) {
		if (!closer->descriptors.count) {
			pthread_cond_wait(&closer->changed, &closer->lock);
			continue;
		}
		int descriptor = closer->descriptors.items[--closer->descriptors.count];
		closer->closing++;
		pthread_mutex_unlock(&closer->lock);
		close(descriptor);
		pthread_mutex_lock(&closer->lock);
		closer->closing--;
	}
	pthread_mutex_unlock(&closer->lock);
	return NULL;
}

struct error *closer_create(struct closer **closer)
{
	TRY_ALLOCATE(*closer, 1);
	pthread_mutex_init(&(*closer)->lock, NULL);
	pthread_cond_init(&(*closer)->changed, NULL);
	return NULL;
}

void closer_destroy(struct closer *closer)
{
	if (!closer)
		return;
	pthread_mutex_lock(&closer->lock);
	closer->ending = true;
	pthread_cond_broadcast(&closer->changed);
	pthread_mutex_unlock(&closer->lock);
	for (size_t index = 0; index < closer->thread_count; index++)
		pthread_join(closer->threads[index], NULL);
	vector_deinit(&closer->descriptors);
	free(closer);
}

void closer_add(struct closer *closer, int descriptor)
{
	pthread_mutex_lock(&closer->lock);
	if (closer->descriptors.count + closer->closing >= closer->thread_count &&
	    closer->thread_count < MAX_THREADS &&
	    pthread_create(&closer->threads[closer->thread_count], NULL, work, closer) == 0)
		closer->thread_count++;
	struct error *error AUTO_ERROR =
		closer->thread_count ? VECTOR_PUSH(&closer->descriptors, descriptor) : NULL;
	bool queued = closer->thread_count && !error;
	pthread_cond_signal(&closer->changed);
	pthread_mutex_unlock(&closer->lock);
	if (!queued)
		close(descriptor);
}

size_t closer_backlog(struct closer *closer)
{
	pthread_mutex_lock(&closer->lock);
	size_t backlog = closer->descriptors.count + closer->closing;
	pthread_mutex_unlock(&closer->lock);
	return backlog;
}
