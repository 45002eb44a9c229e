#include "cli/input.h"

#include <inttypes.h>
#include <stdio.h>
#include <sys/stat.h>

#include "exporters/import.h"

#define PROGRESS_DELAY NS_PER_SEC
#define PROGRESS_INTERVAL (200 * NS_PER_MS)
#define ITEMS_PER_LOOK 4096
#define FAULTS_SHOWN 20

void progress_show(struct progress *progress, const char *doing, int permille)
{
	int64_t now = clock_monotonic_ns();

	if (!progress->next)
		progress->next = isatty(STDERR_FILENO) ? now + PROGRESS_DELAY : INT64_MAX;
	if (now < progress->next || permille < 0)
		return;
	progress->next = now + PROGRESS_INTERVAL;
	progress->drawn = true;
	fprintf(stderr, "\r%s: %d%%\033[K\r", doing, permille / 10);
}

void progress_clear(struct progress *progress)
{
	if (progress->drawn)
		fputs("\033[K", stderr);
	progress->drawn = false;
}

const char *input_path(const struct cli *cli)
{
	return cli->arg_count ? cli->args[0] : cli->state;
}

bool input_is_stream(const char *path)
{
	struct stat status;

	return streq(path, "-") ||
	       (!stat(path, &status) && !S_ISREG(status.st_mode) && !S_ISDIR(status.st_mode));
}

int input_open(struct input *input, const char *path, const struct reader_query *query)
{
	struct error err;

	*input = (struct input){ .quiet = isatty(STDOUT_FILENO) };
	return records_open(path, query, &input->reader, &err) ? cli_fail(&err) : EXIT_SUCCESS;
}

static void input_note_missed(struct input *input)
{
	int64_t missed = reader_missed(input->reader) - input->missed;

	input->missed += missed;
	if (missed && !input->faults)
		log_line("retention removed %" PRId64 " records before they were read", missed);
}

int input_next(struct input *input, struct event **event)
{
	struct error err;

	for (;;) {
		int item = reader_next(input->reader, event, &err);

		if (!input->quiet && ++input->items % ITEMS_PER_LOOK == 0)
			progress_show(&input->progress, "reading", reader_progress(input->reader));
		if (item != READER_EVENT && item != READER_CHECKPOINT)
			progress_clear(&input->progress);
		if (item >= 0 && item != READER_DAMAGE) {
			input_note_missed(input);
			return item;
		}
		if (++input->faults <= FAULTS_SHOWN || item < 0)
			log_line("%s", err.text);
		if (item < 0)
			return item;
	}
}

int input_close(struct input *input)
{
	progress_clear(&input->progress);
	reader_close(MOVE(input->reader));
	if (input->faults > FAULTS_SHOWN)
		log_line("%" PRIu64 " places in all could not be read", input->faults);
	return input->faults ? EXIT_FAILURE : EXIT_SUCCESS;
}
