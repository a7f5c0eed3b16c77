/* What the options imply for each other, and which of them go together. */
#pragma once

#include "recorder/session/config.h"

/* Completes the configuration that the options have filled in, or says why they cannot be used. */
MUST_CHECK struct error *settle_config(struct record_config *config);
