#include "collector/service.h"

#include <signal.h>
#include <sys/wait.h>

#include "sandbox-hooks/spawn.h"

#define RETRY (500 * NS_PER_MS)
#define RETRY_SLOW (5 * NS_PER_SEC) /* after one that failed by itself */
#define PATIENCE_MS 30000

bool service_has_work(const struct config *config)
{
	return config->console || config->hub || (config->exporters && config->exporters->count);
}

int64_t service_poll(struct service *service, const struct config *config, int64_t now)
{
	const char *argv[] = { "cgwarden", "service",	 "--state", service->state,
			       "--config", config->path, NULL };
	sigset_t endings;
	pid_t pid;

	if (service->pid || !service_has_work(config))
		return 0;
	if (now < service->due)
		return service->due;
	service->due = now + RETRY_SLOW;
	/* A short-lived collector may ask it to end before it has been loaded. It must still drain.
	 */
	sigemptyset(&endings);
	sigaddset(&endings, SIGTERM);
	sigaddset(&endings, SIGHUP);
	pid = spawn_child(
		&(struct spawn){ .path = "/proc/self/exe", .argv = argv, .blocked = &endings });
	if (pid < 0) {
		log_line("cannot start the service: %s", strerror(-pid));
		return service->due;
	}
	service->pid = pid;
	return 0;
}

void service_restart(struct service *service)
{
	if (service->pid)
		kill(service->pid, SIGHUP);
	service->due = 0;
}

void service_reaped(struct service *service, int status)
{
	service->pid = 0;
	service->due = 0;
	if (!status)
		return;
	log_line("the process of the exporters and the console ended; starting it again");
	service->due = clock_monotonic_ns() + (WIFEXITED(status) ? RETRY_SLOW : RETRY);
}

void service_stop(struct service *service)
{
	if (!service->pid)
		return;
	kill(service->pid, SIGTERM);
	if (!child_await(service->pid, PATIENCE_MS)) {
		kill(service->pid, SIGKILL);
		waitpid(service->pid, NULL, 0);
	}
}
