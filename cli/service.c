/*
 * The service starts as root, reads its configuration and secrets, forks the file broker
 * (common/protocol/broker.h), and becomes a user of its own before it touches the network.
 */
#include "cli/service.h"

#include <fcntl.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include "cli/command.h"
#include "common/protocol/broker.h"
#include "dashboards/console/console.h"
#include "exporters/export.h"
#include "hub/link/link.h"
#include "rules/engine/engine.h"

#define DRAIN_PATIENCE (2 * NS_PER_SEC)
#define HUB_PATIENCE (5 * NS_PER_SEC) /* it may have to enrol first, far away */
#define CONSOLE_RETRY_S 5

struct service_process {
	const char *state; /* as it was given, and as the broker knows it */
	struct service_user user;
	bool changes_user;
	pid_t broker;
	sigset_t signals;
};

int service_check(const char *state, const struct config *config, struct error *err)
{
	AUTO(exporters_free) struct exporters *exporters = NULL;
	AUTO(hub_link_free) struct hub_link *link = NULL;
	int ret = exporters_new(state, config, &exporters, err);

	if (!ret && config->hub)
		ret = hub_link_new(state, config, &link, err);
	return ret || !config->console ? ret : console_check(config, err);
}

static int broker_drop_capabilities(void)
{
	struct error err;

	return capabilities_drop(&err) ? cli_fail(&err) : 0;
}

/* Root may have added a cursor with "cgwarden export", or restored a part of the journal. */
static void broker_repeat(void *context)
{
	const struct service_process *service = context;

	if (service->changes_user)
		service_user_share(&service->user, service->state, NULL);
}

/* Shares the state folder with the service's user, if this process will be able to become it. */
static int user_prepare(struct service_process *service, struct error *err)
{
	AUTO(free) char *description = NULL;
	int ret;

	service->changes_user = service_user_in_reach(getpid());
	if (!service->changes_user) {
		log_line(
			"the exporters and the console stay root, without capabilities: "
			"to give them a user of their own the collector needs CAP_SETUID and CAP_SETGID");
		return 0;
	}
	ret = service_user_find(&service->user, err);
	if (!ret)
		ret = service_user_join_group(&service->user, err);
	if (ret)
		return ret;
	description = service_user_describe(&service->user);
	if (!service->user.named)
		log_line("%s", description);
	/* On a full disk the cursors' folder cannot be made, and the sinks must run all the same.
	 */
	if (service_user_share(&service->user, service->state, err))
		log_line("%s", err->text);
	return 0;
}

/*
 * The name under which the service's user can reach the state folder. A folder above it may be
 * closed to that user, as a home folder is; the name then goes through a descriptor that stays
 * open.
 */
static char *state_name_for_user(const struct service_process *service)
{
	AUTO(free) char *above = realpath(service->state, NULL);
	bool open_to_all = streq(above, service->state);
	struct stat status;

	for (char *slash; open_to_all && (slash = strrchr(above, '/')) != above;) {
		*slash = '\0';
		open_to_all = !stat(above, &status) && status.st_mode & S_IXOTH;
	}
	if (open_to_all || !service->changes_user)
		return xstrdup(service->state);
	return xprintf("/proc/self/fd/%d", open(service->state, O_PATH | O_DIRECTORY | O_CLOEXEC));
}

/*
 * Waits for a reason to end, or for the timeout if there is one, which gives 0. SIGTERM asks to
 * drain the journal first, SIGHUP for a quick end and a new start, and SIGCHLD means that the
 * broker has failed.
 */
static int ending_await(const struct service_process *service, const struct timespec *timeout)
{
	for (;;) {
		int status, number = sigtimedwait(&service->signals, NULL, timeout);

		if (number < 0 && errno == EAGAIN)
			return 0;
		if (number == SIGTERM || number == SIGHUP)
			return number;
		/* Other children are librdkafka's, which waits for them itself. */
		if (waitpid(service->broker, &status, WNOHANG) > 0)
			return status ? SIGCHLD : SIGHUP;
	}
}

static int service_serve(const struct service_process *service, const char *state,
			 const struct config *config, struct exporters *exporters,
			 struct hub_link *link)
{
	const struct console_options options = { .state = state,
						 .config = config,
						 .sink_status = exporters_status };
	AUTO(console_stop) struct console *console = NULL;
	struct error err;
	sigset_t pending;
	int ending = 0;

	if (exporters_start(exporters, &err) || (link && hub_link_start(link, engine_reduce, &err)))
		return cli_fail(&err);
	/* A port that is taken must not keep records from the sinks. */
	while (!ending && config->console && console_start(&options, &console, &err)) {
		log_line("%s; trying again in %d s", err.text, CONSOLE_RETRY_S);
		ending = ending_await(service, &(struct timespec){ .tv_sec = CONSOLE_RETRY_S });
	}
	if (!ending)
		ending = ending_await(service, NULL);
	/* A reload just before the collector stops must not cancel the last delivery. */
	if (!sigpending(&pending) && sigismember(&pending, SIGTERM))
		ending = SIGTERM;
	if (ending == SIGTERM && exporters_drain(exporters, DRAIN_PATIENCE, &err))
		log_line("%s; \"cgwarden export\" or the next collector sends the rest", err.text);
	if (ending == SIGTERM && link)
		hub_link_drain(link, HUB_PATIENCE);
	return ending == SIGCHLD ? EXIT_FAILURE : EXIT_SUCCESS;
}

static int service_run(const struct cli *cli)
{
	struct service_process service = { .state = cli->state };
	const struct broker_duties duties = { broker_drop_capabilities, broker_repeat, &service };
	const char *authorities = getenv("SSL_CERT_FILE");
	AUTO(config_free) struct config *config = NULL;
	AUTO(exporters_free) struct exporters *exporters = NULL;
	AUTO(hub_link_free) struct hub_link *link = NULL;
	AUTO(free) char *state = NULL;
	pid_t collector = getppid();
	struct error err;
	int status;

	sigemptyset(&service.signals);
	sigaddset(&service.signals, SIGTERM);
	sigaddset(&service.signals, SIGHUP);
	sigaddset(&service.signals, SIGCHLD);
	sigprocmask(SIG_BLOCK, &service.signals, NULL);
	signal(SIGPIPE, SIG_IGN);
	prctl(PR_SET_NAME, "cgwarden");

	/* As root: each part reads its secrets, and names the files that it will need later. */
	if (cli_config(cli, &config, &err) || user_prepare(&service, &err))
		return cli_fail(&err);
	state = state_name_for_user(&service);
	broker_collect();
	if (authorities)
		setenv("SSL_CERT_FILE", broker_readable(authorities), true);
	if (exporters_new(state, config, &exporters, &err))
		return cli_fail(&err);
	if (config->hub &&
	    (hub_link_new(state, config, &link, &err) || hub_link_load_key(link, &err)))
		return cli_fail(&err);
	if (config->console)
		console_permit_files(state, config);
	service.broker = broker_start(&duties, &err);
	if (service.broker < 0)
		return cli_fail(&err);

	if (service.changes_user ? service_user_become(&service.user, &err) :
				   capabilities_drop(&err))
		return cli_fail(&err);
	/* Only now, because a change of user clears this signal. */
	if (prctl(PR_SET_PDEATHSIG, SIGKILL) || getppid() != collector)
		return EXIT_FAILURE;
	status = service_serve(&service, state, config, exporters, link);
	hub_link_free(MOVE(link));
	exporters_free(MOVE(exporters));
	broker_stop();
	return status;
}

COMMAND(service) = {
	.name = "service",
	.group = GROUP_HIDDEN,
	.summary = "run the exporters, the console and the link to a hub, as the collector's child",
	.run = service_run,
};
