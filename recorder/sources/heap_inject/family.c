#include "recorder/sources/heap_inject/family.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/eventfd.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>

#include "common/units.h"
#include "recorder/agent/ring/memory_file.h"
#include "recorder/system/procfs.h"

/* A seat takes at most one part in so many of a limit on the address space. */
enum { SHARE_OF_ADDRESS_SPACE = 16, FEWEST_SEATS = 16 };

static void *keep_lobby(void *argument)
{
	struct family *family = argument;
	family->robust_head.list.next = &family->robust_head.list;
	syscall(SYS_set_robust_list, &family->robust_head, sizeof(family->robust_head));
	family->tid = gettid();
	sem_post(&family->has_tid);
	sem_wait(&family->has_lobby);
	for (uint32_t rung = 0; !LOAD(family->is_ending);) {
		uint32_t ticket = wakeup_take_ticket(&family->lobby->bell);
		uint32_t posted = LOAD(family->lobby->posted);
		if (posted != rung)
			eventfd_write(family->doorbell, 1);
		rung = posted;
		if (!LOAD(family->is_ending))
			wakeup_sleep(&family->lobby->bell, ticket, SECOND - 1);
	}
	return NULL;
}

static uint64_t soft_limit(uint32_t pid, enum __rlimit_resource resource)
{
	struct rlimit limit = { RLIM_INFINITY, RLIM_INFINITY };
	prlimit((pid_t)pid, resource, NULL, &limit);
	return limit.rlim_cur;
}

static uint64_t size_of_seat(uint64_t block_count)
{
	return roundup(preload_memory_size(block_count), MACHINE_LARGEST_PAGE);
}

static struct seating plan_seats(uint32_t pid, uint64_t wanted_blocks)
{
	uint64_t space = MIN(soft_limit(pid, RLIMIT_AS), soft_limit(0, RLIMIT_AS));
	uint64_t file = soft_limit(0, RLIMIT_FSIZE);
	file -= MIN(file, sizeof(struct lobby));
	struct seating seating = { .block_count = RING_MIN_BLOCKS };
	while (!seating.limit && seating.block_count < MIN(wanted_blocks, RING_MAX_BLOCKS)) {
		uint64_t doubled = size_of_seat(2 * (uint64_t)seating.block_count);
		if (doubled > space / SHARE_OF_ADDRESS_SPACE)
			seating.limit = LIMIT_ADDRESS_SPACE;
		else if (doubled > file / FEWEST_SEATS)
			seating.limit = LIMIT_FILE_SIZE;
		else
			seating.block_count *= 2;
	}
	seating.seat_size = size_of_seat(seating.block_count);
	seating.seat_count = MAX(MIN(file / seating.seat_size, MAX_SEATS), 1);
	return seating;
}

struct error *family_create(uint32_t pid, uint64_t wanted_blocks, int doorbell,
			    struct family **family)
{
	/* With less, the agent could be loaded, and would then keep its threads waiting for rings.
	 */
	const uint64_t least_spare = 4 * MIB;
	uint64_t limit = soft_limit(pid, RLIMIT_AS);
	uint64_t used_kib;
	if (limit != RLIM_INFINITY && procfs_status_number(pid, "VmSize", &used_kib) &&
	    used_kib * KIB + least_spare > limit)
		return error_create("its ulimit -v leaves no address space for the agent");
	struct family *created AUTO_FREE = NULL;
	TRY_ALLOCATE(created, 1);
	*created = (struct family){ .seating = plan_seats(pid, wanted_blocks),
				    .file = -1,
				    .users = 1,
				    .doorbell = doorbell };
	sem_init(&created->has_tid, false, 0);
	sem_init(&created->has_lobby, false, 0);
	pthread_attr_t attributes;
	pthread_attr_init(&attributes);
	pthread_attr_setstacksize(&attributes, 128 * KIB);
	int failure = pthread_create(&created->thread, &attributes, keep_lobby, created);
	pthread_attr_destroy(&attributes);
	if (failure)
		return error_create("the recorder cannot start a thread for it: %s",
				    strerror(failure));
	sem_wait(&created->has_tid);
	*family = TAKE(created);
	return NULL;
}

/* A file that could shrink would end the recorder with SIGBUS. */
struct error *family_take_file(struct family *family, int file)
{
	family->file = file;
	struct stat status;
	void *lobby = MAP_FAILED;
	if (ftruncate(file, (off_t)seat_offset(&family->seating, family->seating.seat_count)) ==
		    0 &&
	    fcntl(file, F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL) == 0 &&
	    fstat(file, &status) == 0)
		lobby = mmap(NULL, sizeof(struct lobby), PROT_READ | PROT_WRITE, MAP_SHARED, file,
			     0);
	if (lobby == MAP_FAILED)
		return error_create("the recorder cannot share memory with it: %s",
				    strerror(errno));
	family->lobby = lobby;
	family->inode = status.st_ino;
	family->robust_head.futex_offset =
		(char *)&family->lobby->lease - (char *)&family->robust_entry;
	family->robust_entry.next = &family->robust_head.list;
	STORE(family->robust_head.list.next, &family->robust_entry);
	STORE(family->lobby->lease, family->tid);
	sem_post(&family->has_lobby);
	return NULL;
}

void family_end_lease(struct family *family)
{
	if (!family->lobby)
		return;
	STORE(family->lobby->lease, FUTEX_OWNER_DIED);
	wakeup_wake(&family->lobby->has_room, INT32_MAX);
	wakeup_wake(&family->lobby->answer, INT32_MAX);
}

void family_release(struct family *family)
{
	if (!family || --family->users)
		return;
	family_end_lease(family);
	STORE(family->is_ending, true);
	sem_post(&family->has_lobby);
	if (family->lobby)
		wakeup_wake(&family->lobby->bell, INT32_MAX);
	pthread_join(family->thread, NULL);
	if (family->lobby)
		munmap(family->lobby, sizeof(struct lobby));
	close_if_open(&family->file);
	free(family);
}

static int compare_notes(const void *left, const void *right)
{
	return COMPARE(((const struct heard_note *)left)->text.stamp,
		       ((const struct heard_note *)right)->text.stamp);
}

struct error *family_read_notes(struct family *family, uint64_t until, heard_notes *notes,
				bool *has_more)
{
	struct lobby *lobby = family->lobby;
	uint32_t posted = LOAD(lobby->posted);
	if (posted == family->heard)
		return NULL;
	for (uint32_t start = 0; start < MAX_NOTES; start += 64) {
		for (uint64_t bits = LOAD(lobby->notes_taken[start / 64]); bits; bits &= bits - 1) {
			uint32_t number = start + __builtin_ctzll(bits);
			if (LOAD(lobby->notes[number].turn) % 2 == 0)
				continue;
			struct heard_note note = { lobby->notes[number].text, number };
			*has_more |= note.text.stamp > until;
			if (note.text.stamp <= until)
				TRY(VECTOR_PUSH(notes, note));
		}
	}
	family->heard = posted - *has_more;
	VECTOR_SORT(notes, compare_notes);
	return NULL;
}

bool family_note_is_abandoned(const struct family *family, const struct heard_note *note)
{
	return LOAD(family->lobby->notes[note->number].is_abandoned);
}

static void clear_bit(uint64_t *words, uint32_t number)
{
	__atomic_and_fetch(&words[number / 64], ~(1ULL << number % 64), __ATOMIC_ACQ_REL);
}

void family_answer(struct family *family, const struct heard_note *note)
{
	ADD(family->lobby->notes[note->number].turn, 1);
	clear_bit(family->lobby->notes_taken, note->number);
	wakeup_wake(&family->lobby->answer, INT32_MAX);
}

struct preload_memory *family_map_seat(const struct family *family, uint32_t seat)
{
	errno = EINVAL;
	if (seat >= family->seating.seat_count)
		return NULL;
	void *memory = mmap(NULL, family->seating.seat_size, PROT_READ | PROT_WRITE, MAP_SHARED,
			    family->file, (off_t)seat_offset(&family->seating, seat));
	return memory == MAP_FAILED ? NULL : memory;
}

void family_free_seat(struct family *family, uint32_t seat)
{
	if (fallocate(family->file, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE,
		      (off_t)seat_offset(&family->seating, seat),
		      (off_t)family->seating.seat_size) == 0)
		clear_bit(family->lobby->seats_taken, seat);
}
