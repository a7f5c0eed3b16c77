/* The sockets at which agents greet the recorder, and the connections that have yet to speak. */
#pragma once

#include "recorder/agent/protocol.h"
#include "recorder/system/descriptors.h"
#include "recorder/system/poller.h"

struct greeting_handler {
	/*
	 * The pid is in the recorder's namespace. `file` is -1 if none came, and is closed after
	 * the call.
	 */
	struct error *(*take)(void *context, uint32_t pid, const struct preload_greeting *greeting,
			      int file);
	void *context;
};

struct callers {
	const struct preload_settings *settings;
	struct poller *poller;
	struct greeting_handler handler;
	int listeners[PRELOAD_SOCKET_COUNT];
	descriptor_vector silent; /* oldest first */
	size_t max_silent;
	size_t queue_lengths[PRELOAD_SOCKET_COUNT];
	bool may_have_missed; /* the queue for excuses has been full */
};

#define NO_CALLERS ((struct callers){ .listeners = { -1, -1 } })

/* `open_files` is the command's limit, which also bounds the descriptors that it can send. */
MUST_CHECK struct error *callers_listen(struct callers *callers,
					const struct preload_settings *settings,
					uint64_t open_files, struct poller *poller,
					struct greeting_handler handler);

/* Hands over all greetings that were sent before the call, each pid's in their order. */
MUST_CHECK struct error *callers_hear(struct callers *callers);

/* From then on, agents find no recorder. It may be called again. */
void callers_close(struct callers *callers);
