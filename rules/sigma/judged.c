#include "rules/sigma/judged.h"

#include "common/base/sha256.h"
#include "common/base/table.h"

/* The hashes by which an entry can belong to a process or to its parent. 0 is unknown. */
struct lineage {
	judged_hash process, argv, parent, parent_argv;
};

static judged_hash hash_of(const char *name, struct strlist rest)
{
	AUTO(buf_free) struct buf text = { 0 };
	uint8_t digest[HASH_SIZE];
	judged_hash hash;

	strlist_add(&text, name ? name : "");
	buf_add(&text, rest.data, rest.len);
	sha256(text.data, text.len, digest);
	memcpy(&hash, digest, sizeof(hash));
	return hash;
}

static judged_hash id_hash(const char *id)
{
	return id ? hash_of(id, (struct strlist){ 0 }) : 0;
}

static judged_hash argv_hash(const struct process *process)
{
	return hash_of(process->exe, process->argv);
}

static struct lineage lineage_of(const struct process *process)
{
	return (struct lineage){ id_hash(process->id), argv_hash(process),
				 id_hash(process->parent.id),
				 hash_of(process->parent.exe, process->parent.argv) };
}

judged_hash judged_key(const char *rule, const char *program)
{
	return hash_of(rule, (struct strlist){ program, program ? strlen(program) + 1 : 0 });
}

static bool leads_to(const struct judged_entry *entry, const struct lineage *lineage)
{
	/* An exec that is tried again does not excuse itself. */
	if (entry->argv == lineage->argv)
		return false;
	if (entry->went_on && entry->process == lineage->process)
		return true;
	/*
	 * A subshell has another id, but the command line of its shell. Any process with a command
	 * line that a rule hit at first hand was itself judged.
	 */
	return entry->argv == lineage->parent_argv &&
	       (entry->first_hand || entry->process == lineage->parent);
}

bool judged_has(const struct judged *judged, const struct process *process, judged_hash what)
{
	struct lineage lineage = { 0 };

	for (size_t i = 0; i < judged->count; i++) {
		if (judged->entries[i].what != what)
			continue;
		if (!lineage.argv)
			lineage = lineage_of(process);
		if (leads_to(&judged->entries[i], &lineage))
			return true;
	}
	return false;
}

static void entry_add(struct judged *judged, struct judged_entry entry)
{
	for (size_t i = 0; i < judged->count; i++) {
		struct judged_entry *same = &judged->entries[i];

		if (same->process == entry.process && same->argv == entry.argv &&
		    same->what == entry.what) {
			same->first_hand |= entry.first_hand;
			return;
		}
	}
	if (!judged->entries)
		judged->entries = xalloc(JUDGED_MAX * sizeof(entry));
	if (judged->count == JUDGED_MAX)
		memmove(judged->entries, judged->entries + 1, --judged->count * sizeof(entry));
	judged->entries[judged->count++] = entry;
}

void judged_add(struct judged *judged, const struct process *process, judged_hash what,
		bool first_hand)
{
	if (process->argv.len)
		entry_add(judged, (struct judged_entry){ id_hash(process->id), argv_hash(process),
							 what, .first_hand = first_hand });
}

void judged_pass_down(struct judged *judged, const struct process *process)
{
	judged_hash inherited[JUDGED_MAX];
	size_t count = 0;

	if (!judged->count)
		return;

	struct lineage lineage = lineage_of(process);

	for (size_t i = 0; i < judged->count; i++)
		if (leads_to(&judged->entries[i], &lineage))
			inherited[count++] = judged->entries[i].what;
	for (size_t i = 0; i < count; i++)
		judged_add(judged, process, inherited[i], false);
}

void judged_follow_exec(struct judged *judged, const struct process *process)
{
	if (!judged->count)
		return;

	judged_hash id = id_hash(process->id), argv = argv_hash(process);

	for (size_t i = 0; i < judged->count; i++) {
		struct judged_entry *entry = &judged->entries[i];

		/* What was remembered with the program that this one replaces lapses. */
		if (id && entry->process == id)
			entry->went_on = entry->argv == argv;
		/* The same words in another folder may be another matter, and were judged anew. */
		if (entry->process != id && entry->argv == argv)
			entry->first_hand = false;
	}
}

static judged_hash hash_load(struct cursor *in)
{
	const void *bytes = cursor_take(in, sizeof(judged_hash));
	judged_hash hash = 0;

	if (bytes)
		memcpy(&hash, bytes, sizeof(hash));
	return hash;
}

void judged_save(const struct judged *judged, struct buf *out)
{
	buf_add_varint(out, judged->count);
	for (size_t i = 0; i < judged->count; i++) {
		const struct judged_entry *entry = &judged->entries[i];

		buf_add(out, KEY(entry->process));
		buf_add(out, KEY(entry->argv));
		buf_add(out, KEY(entry->what));
		buf_add_varint(out, entry->first_hand);
		buf_add_varint(out, entry->went_on);
	}
}

void judged_load(struct judged *judged, struct cursor *in)
{
	for (uint64_t left = cursor_varint(in); left && !in->bad; left--) {
		struct judged_entry entry;

		entry.process = hash_load(in);
		entry.argv = hash_load(in);
		entry.what = hash_load(in);
		entry.first_hand = cursor_varint(in);
		entry.went_on = cursor_varint(in);
		entry_add(judged, entry);
	}
}
