#include "hub/link/link.h"

#include <fcntl.h>
#include <limits.h>

#include "common/base/file.h"
#include "common/base/text.h"
#include "common/linux/ip.h"
#include "dashboards/console/server.h"
#include "exporters/settings.h"
#include "hub/link/calls.h"
#include "hub/link/reports.h"

#define KEY_FILE KEYS_FOLDER "/hub.key"
#define EXAMPLE_URL "https://hub.example.com"
#define HOST_NAME_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789.-_"
#define SELECTION "[findings, {kinds: [sandbox, approval, gap, config]}, {where: [op=seal]}]"
#define TIMEOUT (40 * NS_PER_SEC) /* the hub holds a poll for 25 s */
#define DRAIN_MAX (20 * NS_PER_SEC) /* the collector waits for the service for 30 s */
#define DRAIN_CHECK (10 * NS_PER_MS)

static const struct sink_type hub_type = { .name = "a host's link" };

static bool is_loopback(const char *host)
{
	uint8_t ip[IP_BYTES];

	if (streq(host, "localhost") || streq(host, "[::1]"))
		return true;
	return ip_parse(host, ip) == 4 && ip[IP_BYTES - 4] == 127;
}

static int url_parse(struct hub_link *link, const struct config *config, struct error *err)
{
	static const char *const schemes[] = { "https", "http", NULL };
	struct endpoint *endpoint = &link->model.endpoint;
	const struct yaml *url = yaml_get(config->hub, "url");

	if (!url)
		return yaml_error(config->hub, err, "hub: give its address, as in url: \"%s\"",
				  EXAMPLE_URL);
	if (endpoint_configure(endpoint, &link->reports, config, config->hub, schemes, EXAMPLE_URL,
			       err))
		return -EINVAL;
	if (streq(endpoint->scheme, "http") && !is_loopback(endpoint->host))
		return yaml_error(url, err, "hub: http is only for loopback; use https");
	endpoint->url = endpoint_url(endpoint, "");
	return 0;
}

static int name_parse(struct hub_link *link, const struct yaml *section, struct error *err)
{
	const struct yaml *node = yaml_get(section, "name");
	char own[HOST_NAME_MAX + 1] = "";
	const char *name = own;

	gethostname(own, HOST_NAME_MAX);
	if (yaml_str(node, &name, err))
		return -EINVAL;
	if (!*name || strlen(name) > HOST_NAME_MAX || name[strspn(name, HOST_NAME_CHARACTERS)])
		return yaml_error(
			node ? node : section, err,
			"hub: the host's name is \"%s\"; give a \"name\" of 1 to %d letters, digits, dots, dashes and underscores",
			name, HOST_NAME_MAX);
	link->name = arena_strdup(&link->reports.arena, name);
	return 0;
}

/* A host that has its key may have enrolled, after which its invitation may be deleted. */
static int invite_read(struct hub_link *link, const struct config *config, struct error *err)
{
	AUTO(free) char *key = xprintf("%s/" KEY_FILE, link->state);
	int ret = setting_secret(&link->reports.arena, config, config->hub, "invite", &link->invite,
				 err);
	const char *copy;

	/* The service starts again when such a file changes, and so takes a new invitation. */
	if (!ret)
		ret = setting_file(&link->reports.arena, config,
				   yaml_get(config->hub, "invite_file"), &copy, err);
	if (access(key, F_OK) == 0)
		return 0;
	if (!ret && !link->invite)
		return yaml_error(
			config->hub, err,
			"hub: a host enrols with an \"invite_file\", from \"cgwarden-hub invite\"");
	return ret;
}

int hub_link_new(const char *state, const struct config *config, struct hub_link **out,
		 struct error *err)
{
	static const char *const keys[] = {
		"url",	   "name",	"invite_file", "invite_env", "policy_key_file",
		"ca_file", "cert_file", "key_file",    NULL
	};
	AUTO(hub_link_free) struct hub_link *link = xalloc(sizeof(*link));

	link->state = xstrdup(state);
	link->reports = (struct sink){ .type = &hub_type,
				       .name = "hub",
				       .batch_records = REPORT_RECORDS_MAX,
				       .batch_bytes = REPORT_RECORD_BYTES,
				       .max_record_size = REPORT_RECORD_BYTES,
				       .timeout = TIMEOUT };
	link->calls.timeout = TIMEOUT;
	link->model.key = &link->key;
	pthread_mutex_init(&link->lock, NULL);
	if (yaml_check_keys(config->hub, keys, err) || url_parse(link, config, err) ||
	    name_parse(link, config->hub, err) || invite_read(link, config, err) ||
	    format_find("native", &link->reports.format, err) ||
	    sink_selection_parse_text("hub", SELECTION, &link->reports.selection, err))
		return -EINVAL;
	*out = MOVE(link);
	return 0;
}

int hub_link_load_key(struct hub_link *link, struct error *err)
{
	AUTO(free) char *path = xprintf("%s/" KEY_FILE, link->state);
	int ret = signing_key_load(path, &link->key, err);

	return ret == -ENOENT ? signing_key_create(path, &link->key, err) : ret;
}

int hub_link_start(struct hub_link *link, checkpoint_reducer *reduce, struct error *err)
{
	AUTO(free) char *folder = xprintf("%s/" LINK_FOLDER, link->state);

	dir_make(folder, 0700);
	link->reduce = reduce;
	link->console = console_open(&(struct console_options){ .state = link->state });
	link->has_reporter = !thread_start(&link->reporter, reports_run, link);
	link->has_poller = !thread_start(&link->poller, calls_run, link);
	if (!link->has_reporter || !link->has_poller)
		return error_set(err, -EAGAIN, "hub: cannot start a thread");
	return 0;
}

void hub_link_drain(struct hub_link *link, int64_t patience_ns)
{
	int64_t started = clock_monotonic_ns(), progressed = started;
	long accepted = link->accepted;

	link->draining = true;
	link->calls.stopping = true;
	while (!link->drained && sink_sleep(&link->reports, DRAIN_CHECK)) {
		int64_t now = clock_monotonic_ns();

		if (accepted != link->accepted)
			progressed = now;
		accepted = link->accepted;
		if (now - progressed > patience_ns || now - started > DRAIN_MAX)
			break;
	}
	if (!link->drained)
		log_line("hub: it may lack the last records; the next collector sends them");
}

void hub_link_free(struct hub_link *link)
{
	if (!link)
		return;
	link->calls.stopping = link->reports.stopping = true;
	if (link->console)
		link->console->stopping = true;
	if (link->has_reporter)
		pthread_join(link->reporter, NULL);
	if (link->has_poller)
		pthread_join(link->poller, NULL);
	if (link->console)
		console_stop(link->console);
	signing_key_free(&link->key);
	sink_selection_free(&link->reports.selection);
	arena_free(&link->reports.arena);
	buf_free(&link->labels);
	pthread_mutex_destroy(&link->lock);
	free(link->state);
	free(link);
}

bool hub_link_status(const char *state, struct buf *text)
{
	AUTO(free) char *path = xprintf("%s/" LINK_STATUS_FILE, state);

	if (file_read(AT_FDCWD, path, sizeof(struct error), text))
		buf_add_str(text, "not reached yet");
	return skip_prefix(buf_str(text), LINK_STATUS_GOOD);
}
