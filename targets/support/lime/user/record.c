// SPDX-License-Identifier: MIT
/* The capture record: what LiME is going to write, and from which machine. */
#include <err.h>
#include <inttypes.h>
#include <string.h>
#include <sys/utsname.h>

#include "capture.h"

#define LIME_HEADER_SIZE 32
#define RAM "System RAM"

void read_memory_map(struct record *record)
{
	FILE *map = fopen("/proc/iomem", "r");
	char line[256];

	if (!map)
		err(FAILED, "/proc/iomem");
	while (fgets(line, sizeof(line), map)) {
		uint64_t first, last;
		int name = 0;

		sscanf(line, "%" SCNx64 "-%" SCNx64 " : %n", &first, &last, &name);
		if (!name || strncmp(line + name, RAM, strlen(RAM)))
			continue;
		if (!last)
			errx(FAILED, "the kernel hides its memory map from this user. Run as root.");
		if (record->count == MAX_RANGES)
			errx(FAILED, "the memory map has more than %d ranges of RAM.", MAX_RANGES);

		/* LiME passes over nested RAM, and hot-plugged RAM, which has a longer name. */
		bool skipped = line[0] == ' ' || strcmp(line + name, RAM "\n");

		record->ranges[record->count++] = (struct range){ first, last + 1 - first, skipped };
		if (skipped)
			warnx("LiME leaves out the RAM at %#" PRIx64 ", so no clean verdict can follow.",
			      first);
		else
			record->bytes += LIME_HEADER_SIZE + last + 1 - first;
	}
	fclose(map);
	if (!record->bytes)
		errx(FAILED, "/proc/iomem lists no RAM that LiME would capture.");
}

static void put_text(FILE *json, const char *name, const char *text)
{
	fprintf(json, ",\n \"%s\": \"", name);
	for (const unsigned char *at = (const unsigned char *)text; *at; at++)
		fprintf(json, *at < ' ' || *at > '~' || strchr("\"\\", *at) ? "\\u%04x" : "%c", *at);
	fputc('"', json);
}

static void put_ranges(FILE *json, const char *name, const struct record *record, bool skipped)
{
	const char *comma = "";

	fprintf(json, ",\n \"%s\": [", name);
	for (const struct range *at = record->ranges; at < record->ranges + record->count; at++)
		if (at->skipped == skipped) {
			fprintf(json, "%s{\"address\": %" PRIu64 ", \"size\": %" PRIu64 "}", comma,
				at->address, at->size);
			comma = ", ";
		}
	fputc(']', json);
}

/* JSON, padded with zeros to RECORD_SIZE and aligned for direct I/O. */
const char *record_text(const struct record *record)
{
	static char text[RECORD_SIZE] __attribute__((aligned(BLOCK)));
	FILE *json = fmemopen(text, sizeof(text), "w");
	struct utsname kernel;
	char started[32];

	if (!json || uname(&kernel))
		err(FAILED, "making the record");
	strftime(started, sizeof(started), "%FT%TZ", gmtime(&record->started));
	fprintf(json, "{\"format_version\": 1");
	put_text(json, "kernel", kernel.release);
	put_text(json, "kernel_build", kernel.version);
	put_text(json, "time", started);
	put_text(json, "sha256", record->sha256);
	fprintf(json, ",\n \"size\": %" PRIu64, record->bytes);
	put_ranges(json, "ranges", record, false);
	put_ranges(json, "skipped", record, true);
	fputs("}\n", json);
	fclose(json);
	return text;
}
