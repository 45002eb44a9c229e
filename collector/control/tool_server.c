#include "collector/control/tool_server.h"

#include <fcntl.h>

#include "collector/control/caller.h"
#include "collector/sandboxes/enforce.h"
#include "collector/sandboxes/enrolment.h"
#include "collector/tools/verdict.h"
#include "common/base/file.h"
#include "common/linux/host.h"

#define REPORTERS_MAX 512
#define REPORTERS_PER_SANDBOX 32
#define ACCEPTS_PER_TURN 16
#define READ_SIZE (64 << 10)
#define CLASSIFICATIONS_MAX 8
#define FAILURE_QUIET (60 * NS_PER_SEC) /* between a sandbox's gaps about the classifier */
#define ACCEPT_PAUSE (100 * NS_PER_MS) /* after descriptors have run out */
/* A sandbox may send 200 reports or 2 MB a second, after a burst of five times that. */
#define REPORT_COST (5 * NS_PER_MS)
#define BYTE_COST 500
#define BURST (5 * NS_PER_SEC)

enum stage {
	STAGE_RECEIVING,
	STAGE_QUEUED, /* until its sandbox may report again */
	STAGE_READING, /* on the thread, which owns in, verdict.claim and err meanwhile */
	STAGE_CLASSIFYING,
	STAGE_DECIDING, /* also while it is held */
};

struct reporter {
	struct tool_server *server;
	int fd;
	struct caller caller;
	enum stage stage;
	bool ended; /* it has had its reply, or has gone */
	struct buf in;
	struct job job;
	bool wants_question;
	int result; /* of the reading */
	struct error err;
	struct classification *classification;
	struct tool_verdict verdict;
};

static struct sandboxes *sandboxes_of(const struct reporter *reporter)
{
	return reporter->server->intake->sandboxes;
}

static void reporter_end(struct reporter *reporter)
{
	if (!reporter->ended)
		loop_forget(sandboxes_of(reporter)->loop, reporter->fd);
	reporter->ended = true;
}

static void classification_end(struct reporter *reporter)
{
	if (!reporter->classification)
		return;
	classification_free(MOVE(reporter->classification));
	reporter->server->classifications--;
}

static void reporter_free(struct reporter *reporter)
{
	reporter_end(reporter);
	classification_end(reporter);
	table_remove(&reporter->server->reporters, KEY(reporter->fd));
	close(reporter->fd);
	close_auto(&reporter->caller.pidfd);
	buf_free(&reporter->in);
	claim_free(&reporter->verdict.claim);
	buf_free(&reporter->verdict.text);
	free(reporter);
}

/* A reply is a few lines at most, so the socket takes it at once. json is an open object. */
static void reply_send(int fd, struct buf *json)
{
	json_close(json);
	buf_add_char(json, '\n');
	send(fd, json->data, json->len, MSG_NOSIGNAL | MSG_DONTWAIT);
}

static void reporter_fail(struct reporter *reporter, const char *error)
{
	AUTO(buf_free) struct buf json = { 0 };

	json_open(&json, NULL);
	json_str(&json, "error", error);
	reply_send(reporter->fd, &json);
	reporter_end(reporter);
}

static void reporter_ready(void *context, uint32_t events)
{
	struct reporter *reporter = context;
	size_t searched;
	ssize_t got;

	if (reporter->stage != STAGE_RECEIVING) {
		if (events & (EPOLLHUP | EPOLLERR))
			reporter_end(reporter);
		return;
	}
	searched = reporter->in.len;
	/* Not recvmsg(): a descriptor that came with the report could make us wait as we close it.
	 */
	got = recv(reporter->fd, buf_reserve(&reporter->in, READ_SIZE), READ_SIZE, 0);
	if (got < 0 && (errno == EAGAIN || errno == EINTR))
		return;
	buf_truncate(&reporter->in, searched + MAX(got, 0));
	if (reporter->in.len > TOOL_REPORT_MAX) {
		reporter_fail(reporter, "the report is larger than 1 MiB");
	} else if (got <= 0) {
		reporter_end(reporter);
	} else if (memchr(reporter->in.data + searched, '\n', got)) {
		reporter->stage = STAGE_QUEUED;
		loop_watch(sandboxes_of(reporter)->loop, reporter->fd, 0, reporter_ready, reporter);
	}
}

/* Whether the sandbox may have one more connection. One that has yet to report may go for it. */
static bool room_make(struct tool_server *server, const char *sandbox_id)
{
	struct reporter *own_silent = NULL, *any_silent = NULL;
	size_t own = 0;

	TABLE_EACH(entry, &server->reporters) {
		struct reporter *other = entry->value;
		bool is_own = streq(other->caller.inside, sandbox_id);

		own += is_own;
		if (other->stage != STAGE_RECEIVING)
			continue;
		any_silent = any_silent ?: other;
		if (is_own && !own_silent)
			own_silent = other;
	}
	if (own < REPORTERS_PER_SANDBOX && server->reporters.count < REPORTERS_MAX)
		return fd_room(DESCRIPTORS_SPARE);
	if (own >= REPORTERS_PER_SANDBOX)
		any_silent = own_silent;
	if (any_silent)
		reporter_free(any_silent);
	return any_silent;
}

static void connections_accept(void *context, UNUSED uint32_t events)
{
	struct tool_server *server = context;
	struct loop *loop = server->intake->sandboxes->loop;

	for (int i = 0; i < ACCEPTS_PER_TURN; i++) {
		AUTO(close) int fd = accept4(server->fd, NULL, NULL, SOCK_CLOEXEC | SOCK_NONBLOCK);
		AUTO(buf_free) struct buf json = { 0 };
		struct reporter *reporter;
		struct caller caller;

		/* The socket would stay readable, so it rests for a moment. */
		if (fd < 0 && (errno == EMFILE || errno == ENFILE)) {
			loop_forget(loop, server->fd);
			server->listen_at = clock_monotonic_ns() + ACCEPT_PAUSE;
		}
		if (fd < 0)
			return;
		caller_identify(&caller, fd, server->intake, 0);
		if (!*caller.inside) {
			json_open(&json, NULL);
			json_bool(&json, "outside", true);
			reply_send(fd, &json);
		}
		if (!*caller.inside || !room_make(server, caller.inside)) {
			close_auto(&caller.pidfd);
			continue;
		}
		reporter = xalloc(sizeof(*reporter));
		*reporter = (struct reporter){ .server = server,
					       .fd = MOVE_FD(fd),
					       .caller = caller,
					       .verdict.reporter = caller.ids.pid };
		table_put(&server->reporters, KEY(reporter->fd), reporter);
		loop_watch(loop, reporter->fd, EPOLLIN, reporter_ready, reporter);
	}
}

static void report_read(void *context)
{
	struct reporter *reporter = context;
	struct claim *claim = &reporter->verdict.claim;

	reporter->result =
		claim_read(claim, reporter->in.data, reporter->in.len, reporter->server->redactor,
			   reporter->wants_question, &reporter->err);
	if (!reporter->result && claim->op != OP_RESULT)
		claim_find_ancestors(claim, reporter->caller.ids.pid);
	buf_free(&reporter->in);
}

static void report_was_read(void *context)
{
	struct reporter *reporter = context;

	reporter->stage = reporter->verdict.claim.question ? STAGE_CLASSIFYING : STAGE_DECIDING;
	if (reporter->result)
		reporter_fail(reporter, reporter->err.text);
}

static void reading_start(struct reporter *reporter, struct sandbox *sandbox, int64_t now,
			  int64_t *next)
{
	int64_t *paid_until = &sandbox_tools(sandbox)->reports_paid_until;

	if (*paid_until - BURST > now) {
		*next = MIN(*next, *paid_until - BURST);
		return;
	}
	*paid_until = MAX(*paid_until, now) + REPORT_COST + (int64_t)reporter->in.len * BYTE_COST;
	reporter->stage = STAGE_READING;
	reporter->wants_question = classifier_is_on(&sandbox->all->settings->classifier);
	reporter->job =
		(struct job){ .work = report_read, .done = report_was_read, .context = reporter };
	jobs_add(&reporter->server->readings, &reporter->job);
}

/* A classifier can only add marks, so the report goes on without it. The record says so. */
static void classifier_failure_say(struct sandbox *sandbox, struct error *err, int64_t now)
{
	int64_t *said = &sandbox_tools(sandbox)->classifier_failure_said;

	if (*said && now - *said < FAILURE_QUIET)
		return;
	*said = now;
	error_prefix(err, 0, "tool calls go on without the classifier's marks");
	recorder_gap(sandbox->all->recorder, sandbox->info, err->text);
}

static void classification_advance(struct reporter *reporter, struct sandbox *sandbox, int64_t now,
				   int64_t *next)
{
	const struct classifier *classifier = &sandbox->all->settings->classifier;
	struct tool_server *server = reporter->server;
	struct claim *claim = &reporter->verdict.claim;
	AUTO(buf_free) struct buf marks = { 0 };
	int ret = 0;

	/* A reload may have turned it off since the report was read. */
	if (!reporter->classification && classifier_is_on(classifier)) {
		if (server->classifications >= CLASSIFICATIONS_MAX)
			return;
		ret = classification_start(classifier, sandbox->all->loop, claim->question,
					   &reporter->classification, &reporter->err);
		server->classifications += !ret;
	}
	if (reporter->classification) {
		ret = classification_poll(reporter->classification, now, next, &marks,
					  &reporter->err);
		if (ret == -EAGAIN)
			return;
	}
	if (ret)
		classifier_failure_say(sandbox, &reporter->err, now);
	STRLIST_EACH(mark, strlist_of(&marks))
		claim_add_mark(claim, mark);
	classification_end(reporter);
	reporter->stage = STAGE_DECIDING;
}

static void decision_try(struct reporter *reporter)
{
	const struct buf *text = &reporter->verdict.text;
	AUTO(buf_free) struct buf json = { 0 };
	struct sandbox *sandbox;
	enum verdict verdict;

	/* Everything that happened before the report is scored before it, which may stop the
	 * sandbox.
	 */
	intake_drain(reporter->server->intake);
	sandbox = sandbox_by_id(sandboxes_of(reporter), reporter->caller.inside);
	if (!sandbox || !pidfd_is_alive(reporter->caller.pidfd)) {
		reporter_end(reporter);
		return;
	}
	if (sandbox_is_stopped(sandbox))
		return;
	verdict = tool_verdict_reach(&reporter->verdict, sandbox);
	if (verdict == VERDICT_HOLD)
		return;
	json_open(&json, NULL);
	json_bool(&json, "refused", verdict == VERDICT_DENY);
	json_bool(&json, "enforcing", sandbox->traits.enforcing);
	json_str(&json, "text", text->len ? text->data : NULL);
	reply_send(reporter->fd, &json);
	reporter_end(reporter);
}

static void reporter_advance(struct reporter *reporter, int64_t now, int64_t *next)
{
	struct sandbox *sandbox = sandbox_by_id(sandboxes_of(reporter), reporter->caller.inside);

	if (!sandbox) {
		reporter_end(reporter);
		return;
	}
	if (reporter->stage == STAGE_QUEUED)
		reading_start(reporter, sandbox, now, next);
	if (reporter->stage == STAGE_CLASSIFYING)
		classification_advance(reporter, sandbox, now, next);
	if (reporter->stage == STAGE_DECIDING && !sandbox_is_stopped(sandbox))
		decision_try(reporter);
}

int64_t tool_server_poll(struct tool_server *server, int64_t now)
{
	size_t classifications = server->classifications;
	int64_t next = INT64_MAX;

	if (server->listen_at && now >= server->listen_at) {
		server->listen_at = 0;
		loop_watch(server->intake->sandboxes->loop, server->fd, EPOLLIN, connections_accept,
			   server);
	}
	TABLE_EACH(entry, &server->reporters) {
		struct reporter *reporter = entry->value;

		if (!reporter->ended)
			reporter_advance(reporter, now, &next);
		if (reporter->ended && reporter->stage != STAGE_READING)
			reporter_free(reporter);
	}
	jobs_poll(&server->readings);
	/* An older report may have been waiting for the place that has come free. */
	if (server->classifications < classifications)
		return now;
	if (server->listen_at)
		next = MIN(next, server->listen_at);
	return next == INT64_MAX ? 0 : next;
}

int tool_server_open(struct tool_server *server, struct error *err)
{
	struct sandboxes *all = server->intake->sandboxes;
	const char *state = all->options->state;
	AUTO(free) char *real_state = realpath(state, NULL);
	AUTO(free) char *folder = xprintf("%s/" TOOL_FOLDER, state);
	int ret = redactor_new(all->settings->config->redact, &server->redactor, err);

	if (ret)
		return ret;
	ret = jobs_init(&server->readings, all->loop);
	if (!ret)
		ret = dir_make(folder, 0755);
	if (!ret)
		ret = socket_listen_at(state, TOOL_SOCKET);
	if (ret < 0)
		return error_set(err, ret, "cannot listen on %s/" TOOL_SOCKET ": %s", state,
				 strerror(-ret));
	server->fd = ret;
	fcntl(server->fd, F_SETFL, O_NONBLOCK);
	server->listen_at = clock_monotonic_ns();
	host_own_program(); /* before an upgrade can replace the file */
	all->tool_socket = server->path = xprintf("%s/" TOOL_SOCKET, real_state ?: state);
	return 0;
}

void tool_server_close(struct tool_server *server, bool remove_socket)
{
	jobs_free(&server->readings);
	TABLE_EACH(entry, &server->reporters)
		reporter_free(entry->value);
	table_free(&server->reporters, NULL);
	redactor_free(server->redactor);
	if (server->fd <= 0)
		return;
	if (remove_socket)
		unlink(server->path);
	loop_forget(server->intake->sandboxes->loop, server->fd);
	close(server->fd);
	server->intake->sandboxes->tool_socket = NULL;
	free(server->path);
}
