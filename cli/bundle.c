/* cgwarden bundle: one sandbox's evidence in one signed file. */
#include <inttypes.h>

#include "cli/input.h"
#include "cli/print.h"
#include "common/base/json.h"
#include "common/base/text.h"
#include "common/record/sandbox_name.h"
#include "journal/bundle.h"
#include "rules/engine/engine.h"

static int count_sandboxes(const char *folder, struct census *census, struct error *err)
{
	AUTO(segments_free) struct segments segments = { 0 };
	struct progress progress = { 0 };
	int code = folder_list(folder, &segments, err);

	if (!code && !segments.count)
		return error_set(err, -ENOENT, "there is no journal in %s; check --state", folder);
	for (size_t i = 0; !code && i < segments.count; i++) {
		progress_show(&progress, "searching", (int)(1000 * i / segments.count));
		code = census_add(census, folder, segments.numbers[i], err);
	}
	progress_clear(&progress);
	return code;
}

/* A name may have been used again: it means the newest. */
static const struct sandbox_extent *find_sandbox(const struct census *census, const char *wanted)
{
	const struct sandbox_extent *found = table_get(&census->sandboxes, STR_KEY(wanted));
	size_t count = 0;

	if (found)
		return found;
	TABLE_EACH(entry, &census->sandboxes) {
		const struct sandbox_extent *sandbox = entry->value;

		if (streq(sandbox->name, wanted) ||
		    container_short_id_fits(sandbox->container, wanted)) {
			found = sandbox;
			count++;
		}
	}
	if (count > 1)
		log_line("%zu sandboxes were named %s; taking the newest, %s", count, wanted,
			 found->id);
	return found;
}

static int load_key(const struct cli *cli, struct signing_key *key, struct error *err)
{
	AUTO(free) char *own = xprintf("%s/" PRIVATE_KEY_FILE, cli->state);
	const char *given = cli_value(cli, "key");
	int code = signing_key_load(given ? given : own, key, err);

	if (given || (code != -ENOENT && code != -EACCES))
		return code;
	return error_set(
		err, code,
		"cannot sign the bundle without %s (%s); give a private key of your own with --key, or --unsigned",
		own, strerror(-code));
}

static void print_result(struct printer *printer, const char *path,
			 const struct bundle_order *order, const struct bundle_result *result)
{
	AUTO(buf_free) struct buf size = { 0 };
	char key[FINGERPRINT_SIZE] = "";
	struct buf *out = &printer->out;

	if (order->key)
		key_fingerprint(order->key->public, key);
	if (!printer->format) {
		size_format(&size, result->bytes);
		printer_line(printer, COLOUR_NONE,
			     "%s: %" PRId64 " records of sandbox %s, %s, %s%s", path,
			     result->records, order->sandbox->id, size.data,
			     order->key ? "signed with key " : "not signed", key);
		return;
	}
	json_open(out, NULL);
	json_str(out, "file", path);
	json_open(out, "sandbox");
	json_str(out, "id", order->sandbox->id);
	json_str(out, "name", order->sandbox->name);
	json_close(out);
	json_int(out, "records", result->records);
	json_int(out, "bytes", result->bytes);
	json_bool(out, "signed", order->key);
	json_str(out, "key", order->key ? key : NULL);
	json_int(out, "source_faults", result->faults);
	json_close(out);
	printer_end_line(printer);
}

static int write_bundle(const struct cli *cli, const struct bundle_order *order)
{
	const char *path = cli_value(cli, "output");
	bool to_stdout = streq(path, "-") || streq(path, "/dev/stdout");
	struct bundle_result result;
	struct printer printer;
	struct error err;

	if (to_stdout && isatty(STDOUT_FILENO))
		return cli_usage(cli, "a bundle is not text; give -o a file, or redirect it");
	if (bundle_write(order, to_stdout ? "/dev/stdout" : path, &result, &err))
		return cli_fail(&err);
	printer_init(&printer, cli);
	if (!to_stdout)
		print_result(&printer, path, order, &result);
	if (printer_finish(&printer))
		return EXIT_FAILURE;
	if (result.faults)
		log_line("the journal does not verify, and the bundle says so: %s",
			 result.first_fault.text);
	return result.faults ? EXIT_FAILURE : EXIT_SUCCESS;
}

static int bundle_run(const struct cli *cli)
{
	AUTO(census_free) struct census census = { 0 };
	AUTO(free) char *folder = folder_find(cli->state);
	struct bundle_order order = { .folder = folder, .reduce = engine_reduce };
	struct signing_key key = { 0 };
	struct error err;

	if (!cli_value(cli, "output"))
		return cli_usage(cli, "say where to write the bundle: -o FILE");
	if (cli_flag(cli, "unsigned") && cli_value(cli, "key"))
		return cli_usage(cli, "--unsigned cannot go with --key; leave one of them out");
	if (count_sandboxes(folder, &census, &err))
		return cli_fail(&err);
	order.sandbox = find_sandbox(&census, cli->args[0]);
	if (!order.sandbox) {
		log_line(
			"the journal has no sandbox \"%s\"; cgwarden events --kind sandbox lists them",
			cli->args[0]);
		return EXIT_FAILURE;
	}
	order.key = cli_flag(cli, "unsigned") ? NULL : &key;

	int status =
		order.key && load_key(cli, &key, &err) ? cli_fail(&err) : write_bundle(cli, &order);

	signing_key_free(&key);
	return status;
}

COMMAND(bundle) = {
	.name = "bundle",
	.group = GROUP_RECORD,
	.operands = "SANDBOX",
	.min_args = 1,
	.max_args = 1,
	.summary = "put one sandbox's evidence in one signed file",
	.description =
		"The file has the sandbox's records and the rules that were in force, and nothing of other sandboxes. events, replay, verify and report open it on any machine.",
	.example = "cgwarden bundle fix-42 -o fix-42.cgb",
	.options =
		(const struct command_option[]){
			{ "output", "FILE", "where to write it; - is standard output", 'o' },
			{ "key", "FILE",
			  "sign with this Ed25519 private key (PEM), not the journal's", 0 },
			{ "unsigned", NULL, "do not sign it; verify will fail it for that", 0 },
			OPTION_JSON,
			{ 0 },
		},
	.run = bundle_run,
};
