/* No trace that the reader accepts may upset a command. The first byte chooses which. */
#include <ftw.h>

#include "analyzer/cli/command_line.h"
#include "tests/fuzz/framing.h"
#include "tests/fuzz/fuzzer.h"

/* A trace names files, and none of those may be opened. */
#define NO_FILES " --symbols recorded"

static const char *const commands[] = {
	"info --json" NO_FILES,
	"leaks --objects" NO_FILES,
	"leaks --space slab --json --pid 1" NO_FILES,
	"leaks --space page --from 2ms --to 40ms" NO_FILES,
	"top --of temporary" NO_FILES,
	"top --of peak --space mmap --json" NO_FILES,
	"folded --of cpu" NO_FILES,
	"counters",
	"replay --stacks" NO_FILES,
	"timeline",
	"cut --redact --from 2ms",
	"cut --pid 1 --to 40ms",
	"symbolize" NO_FILES,
	"flame" NO_FILES,
	"report" NO_FILES,
	"export --format pprof" NO_FILES,
	"export --format speedscope" NO_FILES,
	"export --format perfetto" NO_FILES,
	"export --format csv" NO_FILES,
	"export --format csv --table stacks" NO_FILES,
	"memory" NO_FILES,
	"leaks --stacks --fail-on growing --command a" NO_FILES,
	"leaks" NO_FILES,
	"folded --of growing" NO_FILES,
	"holders" NO_FILES,
	"holders --json --to 40ms" NO_FILES,
	"leaks --json --objects" NO_FILES,
	"top --of lost" NO_FILES,
	"timeline --of lost",
	"memory --from 2ms" NO_FILES,
	"report --from 2ms --to 40ms" NO_FILES,
	"leaks --merge --json" NO_FILES,
	"report --merge" NO_FILES,
	"export --format parquet --table events" NO_FILES,
};

static int remove_entry(const char *path, const struct stat *status UNUSED, int kind UNUSED,
			struct FTW *place UNUSED)
{
	return remove(path);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct cursor input = cursor_over(data, size);
	const char *command = commands[cursor_byte(&input) % ARRAY_LENGTH(commands)];
	int descriptor AUTO_CLOSE = frame_trace(input);
	char folder[] = "/tmp/reel-fuzz-XXXXXX";
	bool writes_folder = strstr(command, "parquet");
	REQUIRE(!writes_folder || mkdtemp(folder));
	char line[200];
	snprintf(line, sizeof(line), "reel %s /dev/fd/%d -o %s", command, descriptor,
		 writes_folder ? folder : "/dev/null");

	char *words[20];
	int count = 0;
	for (char *rest = line; (words[count] = strsep(&rest, " "));)
		count++;
	int status = command_line_run(count, words);
	bool is_of_gate = strstr(command, "--fail-on") &&
			  (status == STATUS_OVER_LIMIT || status == STATUS_NO_ANSWER);
	REQUIRE(status == STATUS_OK || status == STATUS_BAD_INPUT || is_of_gate);
	REQUIRE(!writes_folder || nftw(folder, remove_entry, 8, FTW_DEPTH | FTW_PHYS) == 0);
	return 0;
}
