#include "recorder/agent/engine/last_scan.h"

#include "recorder/agent/engine/patience.h"
#include "recorder/agent/engine/session.h"

void last_scan_await(void)
{
	if (!session.settings.scans || !session.active || !LOAD(own.revision))
		return;
	struct preload_memory *memory = session.memory;
	REPLACE(memory->leaving_frame, 0, (uintptr_t)__builtin_frame_address(0));
	struct patience patience = { 0 };
	for (uint64_t last_heartbeat = 0;;) {
		uint32_t ticket = wakeup_take_ticket(&memory->may_leave);
		if (LOAD(memory->leaving_frame) == FRAME_MAY_LEAVE || session_is_dismissed())
			return;
		uint64_t heartbeat = LOAD(memory->heartbeat);
		if (heartbeat != last_heartbeat)
			patience = (struct patience){ 0 };
		last_heartbeat = heartbeat;
		if (!patience_sleep(&patience, &memory->may_leave, ticket))
			STORE(memory->leaving_frame, FRAME_MAY_LEAVE);
	}
}
