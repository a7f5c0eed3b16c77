#include "recorder/uprobes/attach.h"

#include <bpf/bpf.h>
#include <errno.h>
#include <inttypes.h>
#include <string.h>
#include <sys/syscall.h>

#include "recorder/agent/patches/instruction.h"
#include "recorder/kernel/features.h"
#include "recorder/kernel/perf_event.h"
#include "recorder/system/path_text.h"
#include "recorder/system/remote_read.h"
#include "recorder/system/small_file.h"

/* From Linux 6.6, which Debian 12's headers and libbpf predate. */
enum { ATTACH_UPROBE_MULTI = 48, UPROBE_MULTI_RETURN = 1 };

struct link_attributes {
	uint32_t program;
	uint32_t target;
	uint32_t attach_type;
	uint32_t flags;
	uint64_t path;
	uint64_t offsets;
	uint64_t reference_counters;
	uint64_t cookies;
	uint32_t count;
	uint32_t probe_flags;
	uint32_t pid;
	uint32_t padding;
};

static int create_link(struct link_attributes attributes)
{
	attributes.attach_type = ATTACH_UPROBE_MULTI;
	return (int)syscall(SYS_bpf, BPF_LINK_CREATE, &attributes, sizeof(attributes));
}

/*
 * Both requests name a directory and so must fail; the errors tell the kernels apart. Early
 * multi-uprobe links filtered by thread instead of by process, which makes them useless here. The
 * fix for that also began to reject a negative pid.
 */
static bool kernel_has_links(void)
{
	int program AUTO_CLOSE = load_empty_program(BPF_PROG_TYPE_KPROBE,
						    (enum bpf_attach_type)ATTACH_UPROBE_MULTI, 0);
	uint64_t offset = 0;
	struct link_attributes attributes = { .program = program,
					      .path = (uintptr_t) "/",
					      .offsets = (uintptr_t)&offset,
					      .count = 1,
					      .pid = getpid() };
	if (program < 0 || create_link(attributes) >= 0 || errno != EBADF)
		return false;
	attributes.pid = UINT32_MAX;
	return create_link(attributes) < 0 && errno == EINVAL;
}

void probe_program_prepare(struct probe_program program)
{
	bpf_program__set_expected_attach_type(program.for_links,
					      (enum bpf_attach_type)ATTACH_UPROBE_MULTI);
	bpf_program__set_autoload(program.for_links, kernel_has_links());
}

static struct error *file_offset(const struct binary *binary, uint64_t address, uint64_t *offset)
{
	const GElf_Phdr *segment = elf_file_segment_at(binary->elf, address);
	if (!segment || !(segment->p_flags & PF_X))
		return error_create("a function lies outside the file's code");
	*offset = address - segment->p_vaddr + segment->p_offset;
	return NULL;
}

static struct error *keep(int descriptor, descriptor_vector *descriptors)
{
	int owned AUTO_CLOSE = descriptor;
	if (owned < 0 && (errno == EACCES || errno == EPERM))
		return error_from_errno(errno,
					"this kernel wants root or CAP_SYS_ADMIN for uprobes");
	if (owned < 0)
		return error_from_errno(errno, "cannot set a uprobe");
	return VECTOR_PUSH(descriptors, take_descriptor(&owned));
}

static struct error *attach_by_link(const struct probe_request *request, const char *path,
				    descriptor_vector *descriptors)
{
	uint64_t *offsets AUTO_FREE = NULL;
	TRY_ALLOCATE(offsets, 2 * request->count);
	uint64_t *cookies = offsets + request->count;
	for (size_t index = 0; index < request->count; index++) {
		TRY(file_offset(request->binary, request->probes[index].address, &offsets[index]));
		cookies[index] = request->probes[index].cookie | request->cookie_bits;
	}
	return keep(create_link((struct link_attributes){
			    .program = bpf_program__fd(request->program.for_links),
			    .path = (uintptr_t)path,
			    .offsets = (uintptr_t)offsets,
			    .cookies = (uintptr_t)cookies,
			    .count = request->count,
			    .probe_flags = request->on_return ? UPROBE_MULTI_RETURN : 0,
			    .pid = request->pid,
		    }),
		    descriptors);
}

static struct error *read_event_type(uint32_t *type)
{
	uint64_t number = small_file_number("/sys/bus/event_source/devices/uprobe/type", "");
	if (number == UINT64_MAX)
		return error_create("this kernel has no uprobes: it needs CONFIG_UPROBE_EVENTS");
	*type = number;
	return NULL;
}

/* `inherit` must stay off: with it, the target's fork and pthread_create fail. */
static struct error *attach_by_perf_events(const struct probe_request *request, const char *path,
					   descriptor_vector *descriptors)
{
	struct perf_event_attr attributes = { .config = request->on_return,
					      .uprobe_path = (uintptr_t)path };
	TRY(read_event_type(&attributes.type));
	for (size_t index = 0; index < request->count; index++) {
		uint64_t offset = 0;
		TRY(file_offset(request->binary, request->probes[index].address, &offset));
		attributes.probe_offset = offset;
		int event = perf_event_open(&attributes, (int)request->tid, -1, 0);
		uint64_t cookie = request->probes[index].cookie | request->cookie_bits;
		TRY(keep(event < 0 ? event
				   : attach_with_cookie(event, request->program.for_perf_events,
							request->program.cookie_maps, cookie),
			 descriptors));
	}
	return NULL;
}

/*
 * The kernel takes a probed instruction from the file, and would resume within a jump that has been
 * written over it. Memory that hardly resembles the file is other code, which has replaced it.
 */
static bool is_patched(const struct probe_request *request, uint64_t address)
{
	enum {
		STEP = INSTRUCTION_ALIGNMENT,
		BEFORE = JUMP_SIZE - STEP,
		SIZE = 64,
		RESEMBLANCE = 40
	};

	uint8_t loaded[SIZE + JUMP_SIZE] = { 0 };
	struct cursor file = elf_file_read(request->binary->elf, address - BEFORE, SIZE);
	if (cursor_left(&file) < SIZE ||
	    remote_read(request->tid, address - BEFORE - request->shift, loaded, SIZE) != SIZE)
		return false;
	bool has_jump = false;
	size_t same = 0;
	for (size_t at = 0; at < SIZE; at += STEP) {
		bool differs = memcmp(loaded + at, file.at + at, STEP) != 0 &&
			       !code_breakpoint_size(loaded + at);
		has_jump |= differs && at <= BEFORE && code_is_jump(loaded + at);
		same += differs ? 0 : STEP;
	}
	return has_jump && same >= RESEMBLANCE;
}

struct error *probes_attach(const struct probe_request *request, descriptor_vector *descriptors)
{
	/* A pid of 0 would probe every process. */
	if (!request->pid || !request->tid)
		return error_create("a probe lacks its process");
	if (!request->count)
		return NULL;
	for (size_t index = 0; index < request->count; index++) {
		if (is_patched(request, request->probes[index].address))
			return error_create(
				"the code at %s+0x%" PRIx64 " has been patched, as by another "
				"recorder, and a probe there could crash it; if that recorder was "
				"killed, a short recording with --via inject undoes its patches",
				request->binary->path, request->probes[index].address);
	}
	/* This path reaches the file even if it is deleted, or in another mount namespace. */
	struct path_text path = path_printf("/proc/self/fd/%d", request->binary->descriptor);
	return request->tid == request->pid && bpf_program__autoload(request->program.for_links)
		       ? attach_by_link(request, path.text, descriptors)
		       : attach_by_perf_events(request, path.text, descriptors);
}
