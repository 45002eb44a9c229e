#include <pwd.h>
#include <signal.h>
#include <stdio.h>
#include <sys/stat.h>

#include "cli/command.h"
#include "cli/service.h"
#include "cli/token.h"
#include "common/base/json.h"
#include "common/base/text.h"
#include "dashboards/console/console.h"
#include "exporters/export.h"
#include "exporters/import.h"

#define LINK_LIFETIME_NS (NS_PER_SEC * 12 * 3600)

static const char *invoking_user(void)
{
	const char *sudo = getuid() == 0 ? getenv("SUDO_USER") : NULL;
	const struct passwd *user = getpwuid(getuid());

	return sudo && *sudo ? sudo : user ? user->pw_name : "console";
}

/* The token rides in the fragment, which a browser sends to no server. */
static void print_link(const struct cli *cli, const char *url, const char *secret)
{
	AUTO(free) char *link = xprintf("%s/#token=%s", url, secret);
	AUTO(buf_free) struct buf json = { 0 };

	json_open(&json, NULL);
	json_str(&json, "url", link);
	json_str(&json, "token", secret);
	json_close(&json);
	puts(cli_flag(cli, "json") ? json.data : link);
	fflush(stdout);
}

/* Root needs none of its capabilities to read a folder of its own, or one that it will make. */
static int give_up_privilege(const char *path, struct error *err)
{
	struct stat status;

	if (!stat(path, &status) && (status.st_uid != geteuid() || access(path, R_OK)))
		return 0;
	return capabilities_drop(err);
}

/*
 * A state folder comes with the first collector, and any folder may get its journal later. Anything
 * else that does not open is a mistake.
 */
static int check_source(const char *path, bool is_state, struct error *err)
{
	AUTO(reader_close) struct reader *reader = NULL;
	int code = records_open(path, NULL, &reader, err);

	if (code == -ENOENT && (is_state || !access(path, R_OK))) {
		log_line("%s holds no journal yet; the console waits for a collector", path);
		return 0;
	}
	return code;
}

static int serve(const struct cli *cli, const char *path, const struct token *token,
		 const char *secret)
{
	AUTO(config_free) struct config *config = NULL;
	AUTO(console_stop) struct console *console = NULL;
	struct console_options options = { .state = path,
					   .sink_status = exporters_status,
					   .standalone = token,
					   .listen = cli_value(cli, "listen") };
	struct error err;
	sigset_t ending;
	int signal_number;

	sigemptyset(&ending);
	sigaddset(&ending, SIGINT);
	sigaddset(&ending, SIGTERM);
	sigprocmask(SIG_BLOCK, &ending, NULL);
	signal(SIGPIPE, SIG_IGN);
	if (cli_config(cli, &config, &err) || give_up_privilege(path, &err) ||
	    check_source(path, !cli->arg_count, &err))
		return cli_fail(&err);
	options.config = config;
	if (console_start(&options, &console, &err))
		return cli_fail(&err);
	print_link(cli, console_url(console), secret);
	if (isatty(STDOUT_FILENO))
		log_line("serving %s; Ctrl-C ends this, and the link with it", path);
	sigwait(&ending, &signal_number);
	return 0;
}

static int console_run(const struct cli *cli)
{
	const char *path = cli->arg_count ? cli->args[0] : cli->state;
	AUTO(buf_free) struct buf url = { 0 };
	bool served = !cli_value(cli, "listen") && console_find(path, &url);
	char secret[TOKEN_SECRET_SIZE];
	struct token token;
	struct error err;

	if (streq(path, "-"))
		return cli_usage(cli, "the console reads its records many times: give it a file");
	if (token_refuse_sandbox(path, &err) ||
	    token_mint(invoking_user(), ROLE_OPERATOR, served ? LINK_LIFETIME_NS : DURATION_NEVER,
		       &token, secret, &err))
		return cli_fail(&err);
	if (!served)
		return serve(cli, path, &token, secret);
	token.link = true;
	if (tokens_add(path, &token, &err))
		return cli_fail(&err);
	print_link(cli, url.data, secret);
	return 0;
}

COMMAND(console) = {
	.name = "console",
	.group = GROUP_APPROVALS,
	.operands = "[FILE]",
	.max_args = 1,
	.summary = "print a link that signs in to the web console",
	.description =
		"If the collector serves the console, the link is good for 12 hours. Otherwise "
		"this command serves it until it is stopped: live while a collector runs on "
		"the state folder, and read-only for a copied journal or a bundle.",
	.example = "sudo cgwarden console\ncgwarden console --state ./copied-state",
	.options =
		(const struct command_option[]){
			{ .name = "listen",
			  .value = "ADDRESS:PORT",
			  .help = "serve it here (port 0: any)" },
			OPTION_JSON,
			{ 0 },
		},
	.run = console_run,
};
