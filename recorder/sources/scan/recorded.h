/* What the recording knows of a scanned process. */
#pragma once

#include "format/live/checkpointer.h"
#include "recorder/sources/scan/subject.h"

/*
 * Gives the subject the image's live blocks and mappings, once `live` has taken the events up to
 * the moment of the copy and no others. With `lacks_calls`, any block may have been freed unseen.
 * *has_loss says whether events are missing.
 */
MUST_CHECK struct error *recorded_list(struct subject *subject, const struct checkpointer *live,
				       uint32_t image, bool lacks_calls, bool *has_loss);
