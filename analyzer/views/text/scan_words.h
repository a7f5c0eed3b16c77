/* What the scans add to a report of leaks, in the words that the text and the page share. */
#pragma once

#include "analyzer/models/profile.h"

/* "62% of its blocks are lost; the rest is held by log -> remember", or nothing without a scan. */
void finding_put_scan(const struct profile *profile, const struct finding *finding,
		      struct buffer *text);

/* "with fill_buffer (session.c:12)", for the findings that were joined to it; or nothing. */
void finding_put_parts(const struct profile *profile, const struct finding *finding,
		       struct buffer *text);

/* "168 KiB in 336 blocks is lost", or "Nothing is lost". The profile must have a scan. */
void profile_put_loss(const struct profile *profile, bool starts_sentence, struct buffer *text);

/* The headline of a profile that has a scan, and in which nothing grows. */
void profile_put_scan_headline(const struct profile *profile, struct buffer *text);

/* "5.2 MiB in 16,336 lost blocks has no site, since ...", or nothing. */
void profile_put_unrecorded(const struct profile *profile, struct buffer *text);

/* Takes one of a profile's unrecorded losses: "9 blocks of 72 B, Peer, likely from connect". */
void unrecorded_loss_put(const struct symbols *symbols, const struct holder *loss,
			 struct buffer *text);
