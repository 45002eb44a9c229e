#include "collector/tools/classifier.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/mman.h>
#include <sys/syscall.h>

#include "common/base/file.h"
#include "common/base/json.h"
#include "common/base/table.h"
#include "common/base/text.h"
#include "sandbox-hooks/spawn.h"

#define TIMEOUT_DEFAULT (2 * NS_PER_SEC)
#define TIMEOUT_MAX (60 * NS_PER_SEC)
#define ANSWER_MAX (64 << 10)
#define MARKS_MAX 8
#define MARK_MAX 64 /* bytes */
#define MARK_BYTES "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789._-"

struct classification {
	struct loop *loop;
	pid_t pid;
	int pidfd, output;
	int64_t deadline;
	struct buf answer;
};

int classifier_parse(struct config *config, struct classifier *out, struct error *err)
{
	static const char *const keys[] = { "command", "url", "timeout", NULL };
	const struct yaml *section = config->classifier;
	struct classifier classifier = { .timeout = TIMEOUT_DEFAULT };
	AUTO(buf_free) struct buf command = { 0 };

	if (yaml_check_keys(section, keys, err) ||
	    yaml_strings(yaml_get(section, "command"), &command, err) ||
	    yaml_str(yaml_get(section, "url"), &classifier.url, err) ||
	    yaml_duration(yaml_get(section, "timeout"), &classifier.timeout, err))
		return -EINVAL;
	if (section && !classifier.url == !command.len)
		return yaml_error(section, err, "classifier: give either \"command\" or \"url\"");
	if (classifier.url && !skip_prefix(classifier.url, "http://") &&
	    !skip_prefix(classifier.url, "https://"))
		return yaml_error(section, err, "classifier: the url must be http:// or https://");
	if (command.len && *command.data == '/' && access(command.data, X_OK))
		return yaml_error(section, err, "cannot run the classifier \"%s\": %s%s",
				  command.data, strerror(errno),
				  strchr(command.data, ' ') ? "; write it as [program, argument]" :
							      "");
	if (classifier.timeout <= 0 || classifier.timeout > TIMEOUT_MAX)
		return yaml_error(section, err, "classifier: the timeout must be from 1ms to 1m");
	classifier.command = strlist_copy(&config->arena, strlist_of(&command));
	*out = classifier;
	return 0;
}

static pid_t child_start(const struct classifier *classifier, int input, int output)
{
	AUTO(arena_free) struct arena arena = { 0 };
	struct spawn spawn = { .input = input, .output = output, .keeps_errors = true };
	const char **argv = arena_alloc(&arena, (classifier->command.len + 3) * sizeof(*argv));
	const char *environment[2] = { 0 };
	size_t count = 0;

	STRLIST_EACH(argument, classifier->command)
		argv[count++] = argument;
	spawn.path = argv[0];
	spawn.argv = argv;
	if (classifier->url) {
		/* The URL may hold a secret, and anybody can read a command line. */
		environment[0] =
			arena_printf(&arena, CLASSIFIER_URL_VARIABLE "=%s", classifier->url);
		spawn.env = environment;
		spawn.path = "/proc/self/exe";
		argv[0] = "cgwarden";
		argv[1] = "classify";
	}
	return spawn_child(&spawn);
}

int classification_start(const struct classifier *classifier, struct loop *loop,
			 const char *question, struct classification **out, struct error *err)
{
	/* A file in memory, since a pipe would make us wait for a child that does not read. */
	AUTO(close) int input = memfd_create("question", MFD_CLOEXEC);
	int ends[2];
	pid_t pid;

	if (input < 0 || fd_write_all(input, STR_KEY(question)) || lseek(input, 0, SEEK_SET) ||
	    pipe2(ends, O_CLOEXEC))
		return error_set(err, -EIO, "it cannot be started: %s", strerror(errno));
	pid = child_start(classifier, input, ends[1]);
	close(ends[1]);
	if (pid < 0) {
		close(ends[0]);
		return error_set(err, pid, "it cannot be started: %s", strerror(-pid));
	}
	fcntl(ends[0], F_SETFL, O_NONBLOCK);
	loop_watch(loop, ends[0], EPOLLIN, NULL, NULL);
	*out = xalloc(sizeof(**out));
	**out = (struct classification){ loop, pid, (int)syscall(SYS_pidfd_open, pid, 0), ends[0],
					 clock_monotonic_ns() + classifier->timeout };
	return 0;
}

static int answer_read(const struct buf *answer, struct buf *out, struct error *err)
{
	AUTO(cJSON_Delete) cJSON *object = NULL;
	AUTO(buf_free) struct buf list = { 0 };
	const cJSON *marks, *mark;

	if (!answer->len)
		return error_set(err, -EPROTO,
				 "it gave no answer; the collector's log may say why");
	json_parse(answer->data, answer->len, &object, NULL);
	marks = json_get(object, "marks");
	if (!cJSON_IsArray(marks) || cJSON_GetArraySize(marks) > MARKS_MAX)
		return error_set(err, -EPROTO,
				 "its answer is not {\"marks\": [...]} with at most %d marks",
				 MARKS_MAX);
	cJSON_ArrayForEach(mark, marks) {
		const char *text = cJSON_GetStringValue(mark);

		if (!text || !*text || strlen(text) > MARK_MAX || text[strspn(text, MARK_BYTES)])
			return error_set(
				err, -EPROTO,
				"a mark must be a word of at most %d letters, digits, \".\", \"_\" and \"-\"",
				MARK_MAX);
		strlist_add(&list, text);
	}
	buf_add(out, list.data, list.len);
	return 0;
}

int classification_poll(struct classification *classification, int64_t now, int64_t *next,
			struct buf *marks, struct error *err)
{
	struct buf *answer = &classification->answer;
	char piece[4096];
	ssize_t got;

	while ((got = read(classification->output, piece, sizeof(piece))) > 0) {
		buf_add(answer, piece, got);
		if (answer->len > ANSWER_MAX)
			return error_set(err, -EPROTO, "its answer is longer than %d KiB",
					 ANSWER_MAX >> 10);
	}
	if (!got)
		return answer_read(answer, marks, err);
	if (now >= classification->deadline)
		return error_set(err, -ETIMEDOUT, "it did not answer within its timeout");
	*next = MIN(*next, classification->deadline);
	return -EAGAIN;
}

void classification_free(struct classification *classification)
{
	struct pollfd ended = { .fd = classification->pidfd, .events = POLLIN };

	/* It leads a session of its own. While it has not ended, that number is nobody else's. */
	if (classification->pidfd >= 0 && poll(&ended, 1, 0) == 0)
		kill(-classification->pid, SIGKILL);
	loop_forget(classification->loop, classification->output);
	close(classification->output);
	close_auto(&classification->pidfd);
	buf_free(&classification->answer);
	free(classification);
}
