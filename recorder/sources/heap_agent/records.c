/* The agent's records that are not events: stacks, threads, arguments and code. */
#include "recorder/sources/heap_agent/receiver.h"
#include "recorder/stacks/naming.h"
#include "recorder/stacks/python_places.h"
#include "recorder/stacks/python_stacks.h"
#include "recorder/system/procfs_maps.h"

struct error *stream_provide_slots(struct stream *stream, uint32_t count)
{
	struct stack_slot *slots;
	TRY_ALLOCATE(slots, count);
	if (stream->slots)
		memcpy(slots, stream->slots, stream->slot_count * sizeof(*slots));
	free(stream->slots);
	stream->slots = slots;
	stream->slot_count = count;
	return NULL;
}

static struct error *take_stack(struct receiver *receiver, struct stream *stream,
				union stack_detail detail, size_t count, uint64_t time, bool *sound)
{
	*sound = detail.slot < MANY_STACK_SLOTS && detail.shared <= stream->depth &&
		 detail.shared + count <= UNWIND_MAX_FRAMES;
	if (!*sound)
		return NULL;
	if (detail.slot >= stream->slot_count)
		TRY(stream_provide_slots(stream, MANY_STACK_SLOTS));
	receiver->meter.work.stacks++;
	uint32_t *path = stream->path + detail.shared;
	stream->path[0] = detail.cut ? STACK_CUT : STACK_EMPTY;
	stream->depth = detail.shared + count;
	for (size_t index = 0; index < count && stream->image->process; index++) {
		uint64_t address = ring_peek(&stream->ring, 2 + index);
		path[index + 1] = path[index];
		if (address != ADDRESS_IN_AGENT)
			TRY(extend_user_stack(receiver->processes, stream->image->process, time,
					      path[index], address, &path[index + 1]));
	}
	stream->slots[detail.slot] =
		(struct stack_slot){ path[count],
				     stack_is_in_new(receiver->processes->catalog, path[count]) };
	return NULL;
}

static struct error *take_python_stack(struct receiver *receiver, struct stream *stream,
				       union python_stack_detail detail, size_t count, bool *sound)
{
	*sound = detail.slot < MANY_STACK_SLOTS && detail.native_slot < stream->slot_count &&
		 count <= PYTHON_MAX_FRAMES;
	if (!*sound)
		return NULL;
	if (detail.slot >= stream->slot_count)
		TRY(stream_provide_slots(stream, MANY_STACK_SLOTS));
	receiver->meter.work.stacks++;
	uint64_t words[PYTHON_MAX_FRAMES];
	for (size_t index = 0; index < count; index++)
		words[index] = ring_peek(&stream->ring, 2 + index);
	struct stack_slot native = stream->slots[detail.native_slot];
	uint32_t stack = native.stack;
	if (stream->image->process)
		TRY(python_add_frames(receiver->processes->catalog, stream->image->process,
				      (struct python_words){ words, count, detail.cut }, &stack));
	stream->slots[detail.slot] = (struct stack_slot){ stack, native.is_in_new };
	return NULL;
}

static struct error *take_code(struct processes *processes, struct process *process, char *line,
			       uint64_t time)
{
	struct code_region code;
	if (procfs_parse_code_region(line, &code))
		return code.start + code.size > code.start
			       ? processes_add_code(processes, process, &code, time)
			       : NULL;
	/* If the process has gone, its stacks are cut where the code is unknown. */
	if (process_is_running(process))
		error_destroy(processes_rescan(processes, process, time));
	return NULL;
}

static struct error *take_text(struct receiver *receiver, struct stream *stream,
			       enum record_kind kind, uint64_t detail, size_t size, uint64_t time)
{
	struct processes *processes = receiver->processes;
	struct process *process = stream->image->process;
	uint64_t words[PRELOAD_MAX_TEXT / sizeof(uint64_t) + 1];
	for (size_t index = 0; index < howmany(size, sizeof(uint64_t)); index++)
		words[index] = ring_peek(&stream->ring, 2 + index);
	char *text = (char *)words;
	text[size] = '\0';

	if (kind == RECORD_THREAD)
		return processes_name_thread(processes, process,
					     procfs_translate_tid(stream->image->pid,
								  stream->image->greeting.pid,
								  detail),
					     text, &stream->thread);
	if (kind == RECORD_PYTHON_PLACE)
		return python_place_take(processes->catalog, process, text, size);
	if (kind == RECORD_ARGUMENTS)
		return size && !process->command_known
			       ? processes_set_command(processes, process, text, size)
			       : NULL;
	return receiver->takes_code && !process->is_on_uprobes
		       ? take_code(processes, process, text, time)
		       : NULL;
}

struct error *receiver_take_bytes(struct receiver *receiver, struct stream *stream,
				  enum record_kind kind, uint64_t time, size_t *length)
{
	uint64_t heading = ring_peek(&stream->ring, 1);
	uint64_t detail = heading >> RECORD_LOW_BITS;
	size_t size = heading & RECORD_LOW_MASK;
	size_t count = howmany(size, sizeof(uint64_t));
	*length = 0;
	bool sound = 2 + count <= ring_readable(&stream->ring) &&
		     (kind == RECORD_STACK || kind == RECORD_PYTHON_STACK ||
		      (record_is_text(kind) && size <= PRELOAD_MAX_TEXT));
	if (sound && kind == RECORD_STACK)
		TRY(take_stack(receiver, stream, (union stack_detail){ detail }, count, time,
			       &sound));
	else if (sound && kind == RECORD_PYTHON_STACK)
		TRY(take_python_stack(receiver, stream, (union python_stack_detail){ detail },
				      count, &sound));
	else if (sound && stream->image->process)
		TRY(take_text(receiver, stream, kind, detail, size, time));
	*length = sound ? 2 + count : 0;
	return NULL;
}
