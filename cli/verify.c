/* cgwarden verify: whether a journal or a bundle is whole, and the first place where it is not. */
#include <fcntl.h>
#include <inttypes.h>

#include "cli/input.h"
#include "cli/print.h"
#include "common/base/file.h"
#include "common/base/json.h"
#include "common/base/text.h"
#include "common/base/utf16.h"
#include "exporters/audit/with_journal.h"
#include "exporters/audit/with_seals.h"
#include "journal/folder.h"
#include "journal/verify.h"

#define NOTES_SHOWN 20
#define SEALS_MAX_BYTES (1 << 30)

struct session {
	struct printer printer;
	struct progress progress;
	struct buf keys, seals; /* end to end */
	struct buf faults, remarks; /* JSON arrays, without their brackets */
	size_t notes;
	bool has_journal; /* without one, only the copy that --records names is checked */
	struct verify_result journal;
	struct audit copy;
};

static void session_free_auto(struct session *session)
{
	buf_free(&session->keys);
	buf_free(&session->seals);
	buf_free(&session->faults);
	buf_free(&session->remarks);
}

static int load_keys(const struct cli *cli, struct buf *keys, struct error *err)
{
	AUTO(buf_free) struct buf paths = { 0 };
	uint8_t key[PUBLIC_KEY_SIZE];

	cli_values(cli, "key", &paths);
	STRLIST_EACH(path, strlist_of(&paths)) {
		int code = public_key_load(path, key, err);

		if (code)
			return code;
		buf_add(keys, key, sizeof(key));
	}
	return 0;
}

static int load_seals_from(const char *path, struct buf *seals, struct error *err)
{
	AUTO(buf_free) struct buf text = { 0 };
	size_t before = seals->len;
	struct seal seal;
	int code =
		file_read(AT_FDCWD, streq(path, "-") ? "/dev/stdin" : path, SEALS_MAX_BYTES, &text);

	if (code == -EFBIG)
		return error_set(err, code, "%s: over 1 GiB; export only the records with op=seal",
				 path);
	if (code)
		return error_reading(err, code, path);
	if (utf16_decode(path, &text, err))
		return -EINVAL;

	struct cursor in = cursor_over(text.data, text.len);

	/* A sandbox's arguments reach the same sink, so what only looks like a seal is no error. */
	while ((code = seal_find(&in, &seal)) != -ENOENT)
		if (!code)
			buf_add(seals, &seal, sizeof(seal));
	if (seals->len == before)
		return error_set(err, -EINVAL,
				 "%s has no whole \"" SEAL_TEXT_PREFIX
				 "\" seal; export the heartbeat records with op=seal",
				 path);
	return 0;
}

static int load_seals(const struct cli *cli, struct buf *seals, struct error *err)
{
	AUTO(buf_free) struct buf paths = { 0 };

	cli_values(cli, "seals", &paths);
	STRLIST_EACH(path, strlist_of(&paths)) {
		int code = load_seals_from(path, seals, err);

		if (code)
			return code;
	}
	return 0;
}

static void on_note(void *context, const struct verify_note *note)
{
	struct session *session = context;
	struct buf *list = note->fault ? &session->faults : &session->remarks;

	if (++session->notes > NOTES_SHOWN)
		return;
	progress_clear(&session->progress);
	if (!session->printer.format) {
		printer_line(&session->printer, note->fault ? COLOUR_RED : COLOUR_YELLOW, "%s: %s",
			     note->fault ? "fault" : "note", note->text);
		return;
	}
	json_open(list, NULL);
	json_str(list, "file", note->file);
	if (note->offset >= 0)
		json_int(list, "offset", note->offset);
	json_int(list, "after_seq", note->after_seq);
	json_str(list, "id", note->id);
	json_str(list, "text", note->text);
	json_close(list);
}

static void on_progress(void *context, int permille)
{
	progress_show(&((struct session *)context)->progress, "verifying", permille);
}

static void add_list(struct buf *out, const char *key, const struct buf *items)
{
	json_open_array(out, key);
	buf_add_str(out, buf_str(items));
	json_close_array(out);
}

static int64_t fault_count(const struct session *session)
{
	return session->journal.faults + session->copy.result.faults;
}

static void add_journal(struct session *session, const struct verify_result *result)
{
	struct buf *out = &session->printer.out;

	json_str(out, "type", result->bundle ? "bundle" : "journal");
	json_int(out, "segments", result->segments);
	json_int(out, "records", result->records);
	json_int(out, "first_seq", result->first_seq);
	json_int(out, "last_seq", result->last_seq);
	json_int(out, "seals", result->seals);
	json_int(out, "late_seals", result->late_seals);
	json_int(out, "sealed_seq", result->sealed_seq);
	if (result->seals)
		json_time(out, "sealed_time", result->sealed_time);
	json_int(out, "unsealed", result->unsealed);
	json_str(out, "key", *result->key ? result->key : NULL);
	json_bool(out, "key_given", session->keys.len);
	if (session->seals.len) {
		json_open(out, "kept_seals");
		json_int(out, "matched", result->seals_matched);
		json_int(out, "expired", result->seals_expired);
		json_int(out, "foreign", result->seals_foreign);
		json_close(out);
	}
}

static void print_json(struct session *session)
{
	const struct audit_result *copy = &session->copy.result;
	struct buf *out = &session->printer.out;

	json_open(out, NULL);
	json_bool(out, "ok", !fault_count(session));
	if (session->has_journal)
		add_journal(session, &session->journal);
	else
		json_str(out, "type", "records");
	if (session->copy.path) {
		json_open(out, "copy");
		json_int(out, "verified", copy->verified);
		json_int(out, "cut", copy->cut);
		json_int(out, "other_version", copy->other_version);
		json_int(out, "foreign", copy->foreign);
		json_int(out, "unchecked", copy->unchecked);
		json_int(out, "left_out", copy->left_out);
		json_close(out);
	}
	json_int(out, "fault_count", fault_count(session));
	add_list(out, "faults", &session->faults);
	add_list(out, "notes", &session->remarks);
	json_close(out);
	printer_end_line(&session->printer);
}

static const char *plural(int64_t count)
{
	return count == 1 ? "" : "s";
}

static void print_seals(struct session *session, const struct verify_result *result)
{
	struct printer *printer = &session->printer;
	char time[TIME_TEXT_SIZE];

	time_format(time, result->sealed_time);
	if (result->seals)
		printer_line(printer, COLOUR_NONE, "sealed up to seq %" PRId64 " at %.19sZ",
			     result->sealed_seq, time);
	if (result->unsealed)
		printer_line(printer, COLOUR_YELLOW,
			     "not yet sealed: the last %" PRId64 " record%s, up to seq %" PRId64,
			     result->unsealed, plural(result->unsealed), result->last_seq);
	if (result->late_seals)
		printer_line(printer, COLOUR_YELLOW,
			     "%" PRId64 " seal%s came only at the restart after a crash",
			     result->late_seals, plural(result->late_seals));
	if (session->seals.len)
		printer_line(printer, COLOUR_NONE,
			     "seals kept elsewhere: %" PRId64 " found here, %" PRId64
			     " for expired segments, %" PRId64 " not of this %s",
			     result->seals_matched, result->seals_expired, result->seals_foreign,
			     result->bundle ? "bundle's part of the journal" : "journal");
}

static void print_count(struct printer *printer, enum colour colour, int64_t count,
			const char *what)
{
	if (count)
		printer_line(printer, colour, "  %" PRId64 " %s", count, what);
}

static void print_copy(struct session *session)
{
	const struct audit_result *copy = &session->copy.result;
	struct printer *printer = &session->printer;
	bool ok = !fault_count(session);

	printer_line(printer, ok ? COLOUR_GREEN : COLOUR_NONE,
		     "%s%s has %" PRId64 " record%s as %s", ok ? "ok: " : "",
		     audit_name(&session->copy), copy->verified, plural(copy->verified),
		     session->has_journal ? "the journal has them" : "its seals sign them");
	print_count(printer, COLOUR_YELLOW, copy->cut, "of them cut short, and marked so");
	print_count(
		printer, COLOUR_YELLOW, copy->other_version,
		"of them from another version of cgwarden, whose derived fields were not checked");
	print_count(printer, COLOUR_YELLOW, copy->unchecked,
		    session->has_journal ? "not checked: outside what the journal or bundle holds" :
					   "not checked: no whole seal covers them");
	print_count(printer, COLOUR_YELLOW, copy->foreign,
		    "not checked: of other hosts, or made by a sink or a replay");
	print_count(printer, COLOUR_NONE, copy->left_out,
		    "more are not in the copy, as a selection or a search would leave them out");
}

static void print_text(struct session *session)
{
	const struct verify_result *result = &session->journal;
	struct printer *printer = &session->printer;
	int64_t faults = fault_count(session);

	if (faults)
		printer_line(printer, COLOUR_RED, "FAILED: %" PRId64 " fault%s%s", faults,
			     plural(faults),
			     session->notes > NOTES_SHOWN ? ", of which these are the first" : "");
	else if (result->bundle)
		printer_line(printer, COLOUR_GREEN, "ok: a bundle of %" PRId64 " record%s",
			     result->records, plural(result->records));
	else if (session->has_journal)
		printer_line(printer, COLOUR_GREEN,
			     "ok: %" PRId64 " record%s in %" PRId64 " segment%s, from seq %" PRId64
			     "%s",
			     result->records, plural(result->records), result->segments,
			     plural(result->segments), result->first_seq,
			     result->oldest_segment > 1 ? " (retention removed older ones)" : "");
	if (!faults)
		print_seals(session, result);
	if (session->copy.path)
		print_copy(session);
	if (*result->key)
		printer_line(printer, COLOUR_NONE, "key %s%s", result->key,
			     session->keys.len ?
				     "" :
				     ", as the input gives it; --key checks against your own copy");
}

/* An analyst's machine may have a journal of its own, which the key then tells from the host's. */
static bool state_has_key(const char *state, const struct buf *keys)
{
	AUTO(free) char *folder = folder_find(state);
	AUTO(free) char *path = xprintf("%s/" PUBLIC_KEY_FILE, folder);
	uint8_t key[PUBLIC_KEY_SIZE];

	return !public_key_load(path, key, NULL) && memmem(keys->data, keys->len, key, sizeof(key));
}

static int check_all(const struct cli *cli, struct session *session,
		     const struct sink_selection *selection, struct error *err)
{
	struct verify_options options = {
		.keys = (const uint8_t *)session->keys.data,
		.key_count = session->keys.len / PUBLIC_KEY_SIZE,
		.seals = (const struct seal *)session->seals.data,
		.seal_count = session->seals.len / sizeof(struct seal),
		.note = on_note,
		.progress = on_progress,
		.context = session,
	};

	if (!session->has_journal)
		return audit_with_seals(&session->copy, &session->keys, err);

	int code = journal_verify(input_path(cli), &options, &session->journal, err);

	if (code == -ENOENT && session->copy.path && !cli->arg_count)
		return error_set(
			err, code,
			"there is no journal in %s; name one, or give the host's public key with --key",
			cli->state);
	if (code || !session->copy.path)
		return code;
	return audit_with_journal(&session->copy, input_path(cli), selection, err);
}

static int verify_run(const struct cli *cli)
{
	AUTO(session_free) struct session session = { 0 };
	AUTO(sink_selection_free) struct sink_selection selection = { 0 };
	const char *records = cli_value(cli, "records"), *select = cli_value(cli, "select");
	struct error err;

	if (select && sink_selection_parse_text("--select", select, &selection, &err))
		return cli_usage(cli, "%s", err.text);
	if (records && input_is_stream(input_path(cli)))
		return cli_usage(cli, "with --records, the journal cannot come through a pipe");
	if (load_keys(cli, &session.keys, &err) || load_seals(cli, &session.seals, &err))
		return cli_fail(&err);
	session.copy = (struct audit){ .path = records, .note = on_note, .context = &session };
	session.has_journal = !records || cli->arg_count || !session.keys.len ||
			      session.seals.len || state_has_key(cli->state, &session.keys);
	if (select && !(records && session.has_journal))
		return cli_usage(cli,
				 "--select needs --records and a journal to compare them with");
	printer_init(&session.printer, cli);

	int code = check_all(cli, &session, select ? &selection : NULL, &err);

	progress_clear(&session.progress);
	if (!code)
		(session.printer.format ? print_json : print_text)(&session);

	int status = printer_finish(&session.printer);

	if (code)
		return cli_fail(&err);
	return fault_count(&session) ? EXIT_FAILURE : status;
}

COMMAND(verify) = {
	.name = "verify",
	.group = GROUP_RECORD,
	.operands = "[FILE]",
	.max_args = 1,
	.summary = "check that the record is whole",
	.description =
		"Checks the hash chain and the seals of the journal, or of FILE: a copy of a journal, one segment, or a bundle. It names each bad place, the earliest first, and says what is not yet sealed. The exit code is 1 if there is a fault.\n\n"
		"--records also compares a sink's copy with the journal, and names each record that was altered, added or removed. With --key and no journal of that key, it checks the copy against the seals in it.",
	.example = "cgwarden verify\n"
		   "cgwarden verify ./journal --key journal.pub --seals siem-export.json\n"
		   "cgwarden verify --records search-result.json",
	.options =
		(const struct command_option[]){
			{ "key", "FILE", "trust only this public key (PEM); may be repeated", 0 },
			{ "seals", "FILE",
			  "require the seals in this export from a sink, in any format", 0 },
			{ "records", "FILE", "check this export from a sink: native, ecs or ocsf",
			  0 },
			{ "select", "SELECTION",
			  "with --records: what it should hold, written as a sink's select", 0 },
			OPTION_JSON,
			{ 0 },
		},
	.run = verify_run,
};
