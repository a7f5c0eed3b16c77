#include "format/decoder_pool.h"

#include <pthread.h>

#include "common/vector.h"

enum {
	FEW_BLOCKS = 6,
	CHUNK_BLOCKS = CHUNK_MAX_EVENTS / BLOCK_EVENTS,
	/* A block that has had snapshots takes this many times the memory. */
	WEIGHT_WITH_READINGS = 9,
	/* A wait outweighs so many blocks that were ready in time. */
	HUNGER_OF_WAIT = 4,
	HUNGER_PER_CHUNK = 2 * CHUNK_BLOCKS,
	STACK_SIZE = 256 << 10,
};

struct decoder_job {
	struct decoder_pool *pool;
	struct coded_events coded;
	uint64_t number;
	struct decoder_job *next; /* among those that wait for a thread */
	enum { JOB_WAITING, JOB_RUNNING, JOB_DONE } state;
	bool is_cancelled;
	struct error *error;
	struct event_block *first; /* of those that are ready */
	struct event_block *last;
	size_t weight; /* of those */
	struct event_block *taken;
};

/* Only the user changes `threads`, `added`, `ended` and `hunger`, so it reads them unlocked. */
struct decoder_pool {
	unsigned most_threads;
	VECTOR(pthread_t) threads;
	uint64_t added;

	pthread_mutex_t lock; /* guards the rest, and the jobs */
	pthread_cond_t for_threads;
	pthread_cond_t for_user;
	uint64_t ended;
	unsigned hunger;
	struct decoder_job *waiting;
	struct event_block *spare;
	bool is_closing;
};

struct error *decoder_pool_create(unsigned most_threads, struct decoder_pool **pool)
{
	TRY_ALLOCATE(*pool, 1);
	**pool = (struct decoder_pool){ .most_threads = most_threads,
					.lock = PTHREAD_MUTEX_INITIALIZER,
					.for_threads = PTHREAD_COND_INITIALIZER,
					.for_user = PTHREAD_COND_INITIALIZER };
	return NULL;
}

static struct event_block *pop(struct event_block **list)
{
	struct event_block *block = *list;
	if (block)
		*list = TAKE(block->next);
	return block;
}

void decoder_pool_destroy(struct decoder_pool *pool)
{
	if (!pool)
		return;
	pthread_mutex_lock(&pool->lock);
	pool->is_closing = true;
	pthread_cond_broadcast(&pool->for_threads);
	pthread_mutex_unlock(&pool->lock);
	VECTOR_FOR_EACH(thread, &pool->threads)
		pthread_join(*thread, NULL);
	vector_deinit(&pool->threads);
	while (pool->spare)
		event_block_destroy(pop(&pool->spare));
	free(pool);
}

/* How many chunks beyond the user's are decoded whole. */
static unsigned depth(const struct decoder_pool *pool)
{
	return pool->hunger / HUNGER_PER_CHUNK;
}

static size_t weight_of(const struct event_block *block)
{
	return block->readings ? WEIGHT_WITH_READINGS : 1;
}

static size_t allowed_weight(const struct decoder_job *job)
{
	const struct decoder_pool *pool = job->pool;
	return depth(pool) && job->number - pool->ended <= depth(pool) ? CHUNK_BLOCKS : FEW_BLOCKS;
}

/* Is called with the lock, and releases it while it decodes. Sets *more unless the job is done. */
static struct error *add_block(struct decoder_job *job, struct event_decoder *decoder, bool *more)
{
	struct decoder_pool *pool = job->pool;
	while (!job->is_cancelled && job->weight >= allowed_weight(job))
		pthread_cond_wait(&pool->for_threads, &pool->lock);
	*more = false;
	if (job->is_cancelled)
		return NULL;
	struct event_block *block = pop(&pool->spare) ?: calloc(1, sizeof(*block));
	TRY_MEMORY(block);
	pthread_mutex_unlock(&pool->lock);
	event_decoder_fill(decoder, block);
	pthread_mutex_lock(&pool->lock);
	*(job->first ? &job->last->next : &job->first) = block;
	job->last = block;
	job->weight += weight_of(block);
	*more = !block->is_last;
	if (job->number == pool->ended)
		pthread_cond_signal(&pool->for_user);
	return NULL;
}

static struct error *run_job(struct decoder_job *job, struct event_decoder **decoder)
{
	pthread_mutex_unlock(&job->pool->lock);
	struct error *error = *decoder ? NULL : event_decoder_create(decoder);
	error = error ?: event_decoder_begin(*decoder, &job->coded);
	pthread_mutex_lock(&job->pool->lock);
	for (bool more = true; more && !error;)
		error = add_block(job, *decoder, &more);
	return error;
}

static void *work(void *context)
{
	struct decoder_pool *pool = context;
	struct event_decoder *decoder AUTO(event_decoder_destroy) = NULL;
	pthread_mutex_lock(&pool->lock);
	while (!pool->is_closing) {
		struct decoder_job *job = pool->waiting;
		if (!job) {
			pthread_cond_wait(&pool->for_threads, &pool->lock);
			continue;
		}
		pool->waiting = job->next;
		job->state = JOB_RUNNING;
		job->error = run_job(job, &decoder);
		job->state = JOB_DONE;
		pthread_cond_signal(&pool->for_user);
	}
	pthread_mutex_unlock(&pool->lock);
	return NULL;
}

/* If it fails, decoding goes on with the threads that there are. */
static void add_thread(struct decoder_pool *pool)
{
	struct error *error AUTO_ERROR = VECTOR_RESERVE(&pool->threads, pool->threads.count + 1);
	pthread_attr_t attributes;
	pthread_attr_init(&attributes);
	pthread_attr_setstacksize(&attributes, STACK_SIZE);
	if (!error &&
	    pthread_create(&pool->threads.items[pool->threads.count], &attributes, work, pool) == 0)
		pool->threads.count++;
	pthread_attr_destroy(&attributes);
}

bool decoder_pool_has_room(const struct decoder_pool *pool)
{
	return pool->added - pool->ended < MIN(depth(pool) + 2, pool->most_threads);
}

struct decoder_job *decoder_pool_add(struct decoder_pool *pool, const struct coded_events *coded)
{
	if (pool->threads.count <= pool->added - pool->ended &&
	    pool->threads.count < pool->most_threads)
		add_thread(pool);
	struct decoder_job *job = pool->threads.count ? malloc(sizeof(*job)) : NULL;
	if (!job)
		return NULL;
	*job = (struct decoder_job){ pool, *coded, .number = pool->added++ };
	pthread_mutex_lock(&pool->lock);
	struct decoder_job **end = &pool->waiting;
	while (*end)
		end = &(*end)->next;
	*end = job;
	pthread_cond_broadcast(&pool->for_threads);
	pthread_mutex_unlock(&pool->lock);
	return job;
}

static void recycle(struct decoder_pool *pool, struct event_block *block)
{
	if (!block)
		return;
	error_destroy(TAKE(block->error));
	block->next = pool->spare;
	pool->spare = block;
}

static void note_hunger(struct decoder_pool *pool, bool must_wait)
{
	unsigned limit = (MAX(pool->most_threads, 2) - 1) * HUNGER_PER_CHUNK - 1;
	pool->hunger = must_wait ? MIN(pool->hunger + HUNGER_OF_WAIT, limit)
				 : pool->hunger - (pool->hunger > 0);
}

struct error *decoder_job_take(struct decoder_job *job, struct event_block **block)
{
	struct decoder_pool *pool = job->pool;
	pthread_mutex_lock(&pool->lock);
	recycle(pool, job->taken);
	note_hunger(pool, !job->first);
	while (!job->first && job->state != JOB_DONE)
		pthread_cond_wait(&pool->for_user, &pool->lock);
	*block = job->taken = pop(&job->first);
	size_t before = job->weight;
	job->weight -= *block ? weight_of(*block) : 0;
	/* A thread that waits for room is woken for several blocks at once. */
	if (before > FEW_BLOCKS / 2 && job->weight <= FEW_BLOCKS / 2)
		pthread_cond_broadcast(&pool->for_threads);
	struct error *error = *block ? NULL : TAKE(job->error);
	pthread_mutex_unlock(&pool->lock);
	return error;
}

void decoder_job_end(struct decoder_job *job)
{
	if (!job)
		return;
	struct decoder_pool *pool = job->pool;
	pthread_mutex_lock(&pool->lock);
	job->is_cancelled = true;
	pool->ended++;
	pthread_cond_broadcast(&pool->for_threads);
	if (job->state == JOB_WAITING)
		pool->waiting = job->next;
	while (job->state == JOB_RUNNING)
		pthread_cond_wait(&pool->for_user, &pool->lock);
	recycle(pool, job->taken);
	while (job->first)
		recycle(pool, pop(&job->first));
	pthread_mutex_unlock(&pool->lock);
	error_destroy(job->error);
	free(job);
}
