/* The collector's child that talks to the network: the exporters and the console. */
#include <linux/capability.h>
#include <linux/securebits.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

#include "cli/command.h"
#include "cli/service.h"
#include "dashboards/console/console.h"
#include "exporters/export.h"

#define DRAIN_PATIENCE (2 * NS_PER_SEC)

int service_check(const char *state, const struct config *config, struct error *err)
{
	AUTO(exporters_free) struct exporters *exporters = NULL;
	int ret = exporters_new(state, config, &exporters, err);

	return ret || !config->console ? ret : console_check(config, err);
}

int capabilities_drop(struct error *err)
{
	struct __user_cap_header_struct header = { .version = _LINUX_CAPABILITY_VERSION_3 };
	struct __user_cap_data_struct none[_LINUX_CAPABILITY_U32S_3] = { 0 };

	/* These two need CAP_SETPCAP; without it, no_new_privs alone keeps exec from giving any. */
	prctl(PR_SET_SECUREBITS, SECBIT_NOROOT | SECBIT_NOROOT_LOCKED);
	for (int capability = 0; prctl(PR_CAPBSET_DROP, capability) == 0;)
		capability++;
	if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) || syscall(SYS_capset, &header, none))
		return error_set(err, -errno, "cannot drop capabilities: %s", strerror(errno));
	return 0;
}

static int service_run(const struct cli *cli)
{
	AUTO(config_free) struct config *config = NULL;
	AUTO(exporters_free) struct exporters *exporters = NULL;
	AUTO(console_stop) struct console *console = NULL;
	struct console_options options = { .state = cli->state, .sink_status = exporters_status };
	pid_t parent = getppid();
	struct error err;
	sigset_t endings;
	int ending;

	sigemptyset(&endings);
	sigaddset(&endings, SIGTERM);
	sigaddset(&endings, SIGHUP);
	sigprocmask(SIG_BLOCK, &endings, NULL);
	signal(SIGPIPE, SIG_IGN);
	prctl(PR_SET_NAME, "cgwarden");
	if (cli_config(cli, &config, &err) || exporters_new(cli->state, config, &exporters, &err) ||
	    capabilities_drop(&err))
		return cli_fail(&err);
	if (prctl(PR_SET_PDEATHSIG, SIGKILL) || getppid() != parent)
		return EXIT_FAILURE;
	if (exporters_start(exporters, &err))
		return cli_fail(&err);
	/* A port that is taken must not keep records from the sinks. */
	options.config = config;
	while (config->console && !console && console_start(&options, &console, &err)) {
		log_line("%s; trying again in 5 s", err.text);
		if ((ending = sigtimedwait(&endings, NULL, &(struct timespec){ .tv_sec = 5 })) >
		    0) {
			raise(ending);
			break;
		}
	}
	/* SIGHUP asks for a quick end, to start again with a new configuration. */
	sigwait(&endings, &ending);
	if (ending == SIGTERM && exporters_drain(exporters, DRAIN_PATIENCE, &err))
		log_line("%s; \"cgwarden export\" or the next collector sends the rest", err.text);
	return EXIT_SUCCESS;
}

COMMAND(service) = {
	.name = "service",
	.group = GROUP_HIDDEN,
	.summary = "run the exporters and the console, as the collector's child",
	.run = service_run,
};
