#include "analyzer/views/text/fleet_words.h"

enum { HOSTS_NAMED = 3 };

double share_of_finding(const struct finding *finding, const struct finding_share *share)
{
	return finding->verdict.rate > 0 ? share->rate / finding->verdict.rate
					 : (double)share->bytes / (double)MAX(finding->bytes, 1);
}

void finding_put_hosts(const struct profile *profile, const struct finding *finding,
		       struct buffer *text)
{
	const struct spread *spread = finding_spread(profile, finding);
	const struct coverage *coverage = &profile->coverage;
	if (coverage->hosts == 1) {
		buffer_printf(text, "in %s of %s",
			      format_count(spread->hosts.items->recordings).text,
			      format_counted(coverage->recordings, "recording").text);
	} else {
		size_t count = 0;
		VECTOR_FOR_EACH(host, &spread->hosts)
			count += host->rate > 0 || !finding_is_growing(finding);
		buffer_printf(
			text, "%son %s of %s", finding_is_growing(finding) ? "seen growing " : "",
			format_count(count).text, format_counted(coverage->hosts, "host").text);
		for (size_t index = 0; index < MIN(count, HOSTS_NAMED); index++) {
			const struct finding_share *host = &spread->hosts.items[index];
			double percent = 100 * share_of_finding(finding, host);
			buffer_printf(text, "%s %s %.*f%%", index ? "," : ":",
				      trait_value(profile->shares.fleet, host->owner), percent < 1,
				      percent);
		}
		if (count > HOSTS_NAMED)
			buffer_printf(text, " and %s more", format_count(count - HOSTS_NAMED).text);
	}
	if (spread->is_pooled)
		buffer_printf(text, " (no recording shows it alone)");
}

void standout_put(const struct fleet *fleet, const struct finding *finding,
		  const struct standout *standout, struct buffer *text)
{
	bool has_more = standout->with.mean > standout->without.mean;
	const struct side_of_trait *high = has_more ? &standout->with : &standout->without;
	const struct side_of_trait *low = has_more ? &standout->without : &standout->with;
	const char *key = trait_key(fleet, standout->trait);
	buffer_printf(text, "%s%s %s %s%s%s: ", finding_is_growing(finding) ? "growing " : "",
		      has_more	      ? low->affected ? "mostly" : "only"
		      : low->affected ? "far less"
				      : "not",
		      *key ? "with" : "on", key, *key ? "=" : "",
		      trait_value(fleet, standout->trait));
	struct unit_text others = format_counted(standout->without.recordings, "other");
	struct unit_text own = format_counted(standout->with.recordings, "recording");
	if (low->affected)
		buffer_printf(text, "on average %s times as much in %s%s as in %s%s",
			      format_count(round_unsigned(high->mean / low->mean)).text,
			      has_more ? "its " : "the ", has_more ? own.text : others.text,
			      has_more ? "the " : "its ", has_more ? others.text : own.text);
	else
		buffer_printf(text, "in %s of its %s, and in %s of the %s",
			      has_more ? format_count(high->affected).text : "none", own.text,
			      has_more ? "none" : format_count(high->affected).text, others.text);
}

static void write_side(struct json *json, const char *key, const struct side_of_trait *side)
{
	json_begin_object(json, key);
	json_unsigned(json, "recordings", side->recordings);
	json_unsigned(json, "affected", side->affected);
	json_double(json, "mean", side->mean);
	json_end_object(json);
}

static void write_standout(const struct fleet *fleet, const struct standout *standout,
			   struct json *json)
{
	json_begin_object(json, NULL);
	json_string_or_null(json, "label", trait_key(fleet, standout->trait));
	json_string(json, "value", trait_value(fleet, standout->trait));
	write_side(json, "with", &standout->with);
	write_side(json, "without", &standout->without);
	json_end_object(json);
}

void spread_write_json(const struct profile *profile, const struct finding *finding,
		       struct json *json)
{
	const struct fleet *fleet = profile->shares.fleet;
	const struct spread *spread = finding_spread(profile, finding);
	json_string(json, "name", spread->name);
	json_begin_array(json, "hosts");
	VECTOR_FOR_EACH(host, &spread->hosts)
		json_string(json, NULL, trait_value(fleet, host->owner));
	json_end_array(json);
	json_begin_array(json, "shares");
	VECTOR_FOR_EACH(host, &spread->hosts) {
		json_begin_object(json, NULL);
		json_string(json, "host", trait_value(fleet, host->owner));
		json_unsigned(json, "recordings", host->recordings);
		json_unsigned(json, "bytes", host->bytes);
		json_unsigned(json, "blocks", host->blocks);
		json_double(json, "bytes_per_second", host->rate > 0 ? host->rate : NAN);
		json_end_object(json);
	}
	json_end_array(json);
	json_begin_array(json, "stands_out");
	VECTOR_FOR_EACH(standout, &spread->standouts)
		write_standout(fleet, standout, json);
	json_end_array(json);
}

static void write_recording(const struct fleet *fleet, const struct contribution *part,
			    struct json *json)
{
	const struct member *member = &fleet->members.items[part->member];
	json_begin_object(json, NULL);
	json_string(json, "host", trait_value(fleet, member->traits.items[0]));
	json_begin_object(json, "labels");
	for (size_t index = 1; index < member->traits.count; index++)
		json_string(json, trait_key(fleet, member->traits.items[index]),
			    trait_value(fleet, member->traits.items[index]));
	json_end_object(json);
	json_begin_array(json, "files");
	VECTOR_FOR_EACH(path, &member->recording->paths)
		json_string(json, NULL, *path);
	json_end_array(json);
	json_unsigned(json, "from_ns", member->from);
	json_unsigned(json, "to_ns", member->to);
	json_bool(json, "complete", member->is_whole);
	json_unsigned(json, "lost", part->lost);
	json_unsigned(json, "total", part->value);
	json_unsigned(json, "count", part->count);
	json_end_object(json);
}

void fleet_write_json(const struct profile *profile, struct json *json)
{
	json_unsigned(json, "unreadable", profile->shares.fleet->unreadable);
	json_begin_array(json, "recordings");
	VECTOR_FOR_EACH(part, &profile->shares.recordings)
		write_recording(profile->shares.fleet, part, json);
	json_end_array(json);
}
