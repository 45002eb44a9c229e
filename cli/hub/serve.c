#include <signal.h>
#include <stdio.h>
#include <sys/signalfd.h>

#include "cli/hub/database.h"
#include "hub/server/hub.h"
#include "hub/server/settings.h"

static int serve_run(const struct cli *cli)
{
	struct hub_options options = { .config = cli_value(cli, "config"),
				       .listen = cli_value(cli, "listen") };
	AUTO(hub_free) struct hub *hub = NULL;
	AUTO(close) int stop_fd = -1;
	struct error err;
	sigset_t stop;

	if (database_url(cli, &options.database, &err))
		return cli_usage(cli, "%s", err.text);
	signal(SIGPIPE, SIG_IGN);
	/* Before any thread starts, since each inherits the mask. */
	sigemptyset(&stop);
	sigaddset(&stop, SIGINT);
	sigaddset(&stop, SIGTERM);
	sigprocmask(SIG_BLOCK, &stop, NULL);
	stop_fd = signalfd(-1, &stop, SFD_CLOEXEC);
	if (stop_fd < 0) {
		error_set(&err, 0, "cannot wait for signals: %s", strerror(errno));
		return cli_fail(&err);
	}
	if (hub_start(&options, &hub, &err))
		return cli_fail(&err);
	puts(hub_url(hub));
	fflush(stdout);
	hub_run(hub, stop_fd);
	return 0;
}

COMMAND(serve) = {
	.name = "serve",
	.group = GROUP_HOST,
	.summary = "serve the console, its API and the hosts",
	.description =
		"It brings the database's schema up to date, and prints its address. It keeps "
		"nothing\noutside the database, so several can serve behind one address.",
	.example = "cgwarden-hub serve --listen 127.0.0.1:7467",
	.options =
		(const struct command_option[]){
			{ "listen", "ADDRESS:PORT", "where to listen (default: 127.0.0.1:7467)" },
			{ "config", "FILE",
			  "the configuration (default: " HUB_CONFIG_PATH ", if it exists)" },
			{ 0 },
		},
	.run = serve_run,
};
