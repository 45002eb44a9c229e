#include <stdio.h>

#include "cli/command.h"
#include "sandbox-hooks/oci/oci.h"

static int input_read(struct buf *input, struct error *err)
{
	size_t got;

	while ((got = fread(buf_reserve(input, BUFSIZ), 1, BUFSIZ, stdin))) {
		buf_truncate(input, input->len + got);
		if (input->len > OCI_DOCUMENT_MAX)
			return error_set(err, -EFBIG, "standard input is larger than %d MiB",
					 OCI_DOCUMENT_MAX >> 20);
	}
	return 0;
}

static int oci_hook_run(const struct cli *cli)
{
	AUTO(buf_free) struct buf input = { 0 }, output = { 0 };
	struct error err;
	int ret;

	if (isatty(STDIN_FILENO))
		return cli_usage(cli, "oci-hook reads JSON that a container runtime gives it");
	ret = input_read(&input, &err);
	if (!ret && cli_flag(cli, "prepare"))
		ret = oci_prepare(cli->state, cli_value(cli, "bundle"), &input, &output, &err);
	else if (!ret)
		ret = oci_enrol(cli->state, &input, &err);
	if (ret)
		return cli_fail(&err);
	fputs(buf_str(&output), stdout);
	return EXIT_SUCCESS;
}

static const struct command_option oci_hook_options[] = {
	{ "prepare", NULL, "read a config.json, and print it with this hook and the seccomp gate",
	  0 },
	{ "bundle", "DIR", "with --prepare: the folder that the config.json is from", 0 },
	{ 0 },
};

COMMAND(oci_hook) = {
	.name = "oci-hook",
	.group = GROUP_HOST,
	.summary = "enrol a container, as a hook of its OCI runtime",
	.description =
		"Reads the container's state on standard input, as a createRuntime hook. The "
		"container is enrolled if an entry under \"sandboxes\" in the configuration "
		"matches it. If no collector runs, the hook fails and the container does not start.",
	.example = "cgwarden oci-hook --prepare < config.json > config.new",
	.options = oci_hook_options,
	.run = oci_hook_run,
};
