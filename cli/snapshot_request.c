#include "cli/snapshot_request.h"

#include <inttypes.h>
#include <signal.h>
#include <stdio.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "common/base/text.h"
#include "common/record/workspace.h"
#include "snapshots/job.h"

#define PROGRESS_DELAY (500 * NS_PER_MS)

struct reception {
	struct snapshot_answer *answer;
	int64_t progress_from;
	bool progress_drawn;
};

static void paths_gather(const struct cli *cli, struct buf *paths)
{
	for (int i = 1; i < cli->arg_count; i++) {
		AUTO(buf_free) struct buf path = { 0 };
		const char *given = cli->args[i];

		/* Any other is relative to the workspace, as diff prints it. */
		if (path_is_under(given, ".") || path_is_under(given, ".."))
			path_absolute(&path, given);
		strlist_add(paths, path.len ? path.data : given);
	}
}

static void item_receive(void *context, const cJSON *item)
{
	struct reception *reception = context;
	AUTO(buf_free) struct buf text = { 0 };
	const char *doing = json_get_str(item, "progress");

	if (!doing) {
		json_value(&text, NULL, item);
		strlist_add(&reception->answer->items, text.data);
	} else if (clock_monotonic_ns() >= reception->progress_from) {
		size_format(&text, json_get_int(item, "bytes", 0));
		fprintf(stderr, "\r%s: %" PRId64 " files, %s\033[K\r", doing,
			json_get_int(item, "files", 0), text.data);
		reception->progress_drawn = true;
	}
}

/* The job runs in a child, as under the collector, and its answer is read in the same way. */
static int work_alone(const struct cli *cli, const struct message *message,
		      struct reception *reception, struct error *err)
{
	AUTO(config_free) struct config *config = NULL;
	struct snapshot_job job;
	int ends[2], ret;
	pid_t pid;

	if (snapshot_job_from_message(message, &job, err) || cli_config(cli, &config, err) ||
	    snapshot_settings_parse(config, &job.settings, err))
		return -EINVAL;
	if (access(cli->state, F_OK))
		return error_set(err, -errno, "cannot open the state folder %s: %s", cli->state,
				 strerror(errno));
	if (!job.by)
		job.by = "root";
	if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends))
		return error_set(err, -errno, "cannot make a socket: %s", strerror(errno));
	fflush(stdout);
	pid = fork();
	if (!pid) {
		/* Ctrl-C must not leave a workspace half restored, and its sandbox frozen. */
		if (job.action == SNAPSHOT_UNDO)
			setsid();
		close(ends[0]);
		job_run(cli->state, &job, ends[1], -1);
		_exit(EXIT_SUCCESS);
	}
	close(ends[1]);
	ret = snapshot_read_answer(ends[0], NULL, item_receive, reception,
				   &reception->answer->result, err);
	if (pid > 0)
		waitpid(pid, NULL, 0);
	return ret;
}

int snapshot_request_send(const struct cli *cli, struct message message,
			  struct snapshot_answer *answer, struct error *err)
{
	struct reception reception = { answer, INT64_MAX, false };
	AUTO(buf_free) struct buf paths = { 0 };
	int ret;

	if (isatty(STDERR_FILENO))
		reception.progress_from = clock_monotonic_ns() + PROGRESS_DELAY;
	paths_gather(cli, &paths);
	message.paths = strlist_of(&paths);
	message.by = getenv("SUDO_USER");
	if (!message.sandbox)
		message.sandbox = cli->args[0];
	ret = snapshot_ask_while(cli->state, &message, NULL, item_receive, &reception,
				 &answer->result, err);
	if (ret == -ECONNREFUSED)
		ret = work_alone(cli, &message, &reception, err);
	if (reception.progress_drawn)
		fputs("\033[K", stderr);
	return ret;
}

void snapshot_answer_free_auto(struct snapshot_answer *answer)
{
	buf_free(&answer->items);
	cJSON_Delete(answer->result);
}

void snapshot_describe(struct buf *out, const cJSON *snapshot)
{
	const char *time = json_get_str(snapshot, "time");

	buf_printf(out, "%s (%s, %.10s %.8s UTC)", json_get_str(snapshot, "id"),
		   json_get_str(snapshot, "cause"), time, time + strlen("2026-12-26T"));
}

void snapshot_warn_incomplete(const cJSON *snapshot)
{
	fflush(stdout);
	if (json_get_str(snapshot, "reason"))
		log_line("snapshot %s is not complete: %s", json_get_str(snapshot, "id"),
			 json_get_str(snapshot, "reason"));
}

/* In a pipe it stays exact, for the patch program. A terminal gets no control characters. */
static void patch_print(const struct buf *patch)
{
	AUTO(buf_free) struct buf shown = { 0 };

	if (!isatty(STDOUT_FILENO)) {
		fputs(patch->data, stdout);
		return;
	}
	for (const char *at = patch->data; *at;) {
		size_t len = strcspn(at, "\t\n");

		text_add_visible(&shown, at, len);
		at += len;
		if (*at)
			buf_add_char(&shown, *at++);
	}
	fputs(shown.data, stdout);
}

static void change_print(const cJSON *item, const struct buf *path, const char *const words[3])
{
	static const char *const changes[] = { "added", "modified", "deleted", NULL };
	AUTO(buf_free) struct buf line = { 0 }, patch = { 0 };
	int change = word_index(json_get_str(item, "change"), changes);

	buf_printf(&line, "%-9s ", words[MAX(change, 0)]);
	text_add_visible(&line, path->data, path->len);
	if (streq(json_get_str(item, "type"), "folder"))
		buf_add_char(&line, '/');
	if (json_get_str(item, "no_patch"))
		buf_printf(&line, " (%s)", json_get_str(item, "no_patch"));
	puts(line.data);
	snapshot_get_bytes(item, "patch", &patch);
	if (patch.len)
		patch_print(&patch);
}

void snapshot_print_changes(const struct cli *cli, const struct snapshot_answer *answer,
			    const char *const words[3])
{
	int64_t in_git = json_get_int(answer->result, "git", 0);
	/* One commit changes dozens of git's files, which would bury the rest. */
	bool folds_git = !cli_flag(cli, "json") && cli->arg_count == 1;

	STRLIST_EACH(text, strlist_of(&answer->items)) {
		AUTO(cJSON_Delete) cJSON *item = cJSON_Parse(text);
		AUTO(buf_free) struct buf path = { 0 };

		snapshot_get_bytes(item, "path", &path);
		if (json_get_str(item, "error")) {
			fflush(stdout);
			log_line("cannot restore %s: %s", buf_str(&path),
				 json_get_str(item, "error"));
		} else if (cli_flag(cli, "json")) {
			puts(text);
		} else if (!folds_git || !workspace_is_git_data(buf_str(&path))) {
			change_print(item, &path, words);
		}
	}
	if (folds_git && in_git)
		printf("%-9s .git/ (%" PRId64 " of git's own files)\n", words[1], in_git);
}
