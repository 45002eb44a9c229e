#include "journal/census.h"

static struct sandbox_extent *census_meet(struct census *census,
					  const struct sandbox_summary *sandbox)
{
	struct sandbox_extent *extent = arena_alloc(&census->arena, sizeof(*extent));

	extent->id = arena_strdup(&census->arena, sandbox->id);
	extent->name = arena_strdup(&census->arena, sandbox->name);
	extent->container = arena_strdup(&census->arena, sandbox->container);
	table_put(&census->sandboxes, STR_KEY(sandbox->id), extent);
	return extent;
}

static void census_visit(void *context, int64_t segment, struct summary *summary)
{
	struct census *census = context;
	struct sandbox_summary sandbox;

	if (!census->tally.records)
		census->first_seq = summary->first_seq;
	census->last_seq = summary->last_seq;
	tally_add(&census->tally, &summary->tally);
	while (summary_next_sandbox(summary, &sandbox)) {
		if (!sandbox.id)
			continue;
		struct sandbox_extent *extent = table_get(&census->sandboxes, STR_KEY(sandbox.id));

		if (!extent) {
			extent = census_meet(census, &sandbox);
			extent->first_segment = segment;
			extent->first_seq = summary->first_seq;
		}
		extent->last_segment = segment;
		extent->last_seq = summary->last_seq;
		tally_add(&extent->tally, &sandbox.tally);
	}
}

int census_add(struct census *census, const char *folder, int64_t segment, struct error *err)
{
	int code = segment_summaries(folder, segment, census_visit, census);

	/* Retention may have been quicker. */
	if (!code || code == -ENOENT)
		return 0;

	AUTO(free) char *path = segment_path(folder, segment);

	return error_reading(err, code, path);
}

void census_free(struct census *census)
{
	table_free(&census->sandboxes, NULL);
	arena_free(&census->arena);
}
