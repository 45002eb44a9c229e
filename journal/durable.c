#include "journal/durable.h"

#include <fcntl.h>
#include <sys/eventfd.h>

#include "common/base/file.h"
#include "common/base/lock.h"
#include "journal/folder.h"

struct syncer {
	pthread_mutex_t lock;
	pthread_cond_t wake;
	pthread_t thread;
	bool started, stopping, working;
	const char *folder;
	struct head *head;
	struct sync_job waiting; /* owns its fd; -1 if there is none */
	int done_fd, failure;
	int64_t seq;
};

static void head_text(struct head *head, struct buf *text)
{
	seal_sign(&head->seal, head->key);
	seal_to_text(text, &head->seal);
	buf_add_char(text, '\n');
}

/* In place and within one sector: it needs no room on a full disk, and no crash can tear it. */
static int head_write(struct head *head)
{
	AUTO(buf_free) struct buf text = { 0 };

	head_text(head, &text);
	return pwrite(head->fd, text.data, text.len, 0) < 0 ? -errno : 0;
}

int head_open(struct head *head, const char *folder, const struct signing_key *key,
	      const struct seal *seal, bool create, struct error *err)
{
	AUTO(free) char *path = xprintf("%s/" HEAD_FILE, folder);
	AUTO(buf_free) struct buf text = { 0 };
	int code = 0;

	LOCK(&head->lock);
	head->key = key;
	if (seal)
		head->seal = *seal;
	close_auto(&head->fd);
	head->fd = -1;
	if (create) {
		head_text(head, &text);
		code = file_replace(path, text.data, text.len, 0640);
	}
	if (!code) {
		head->fd = open(path, O_WRONLY | O_CLOEXEC);
		code = head->fd < 0 ? -errno : 0;
	}
	return code ? error_set(err, code, "cannot write %s: %s", path, strerror(-code)) : 0;
}

int head_advance(struct head *head, const struct seal *seal)
{
	int code = 0;

	pthread_mutex_lock(&head->lock);
	if (seal->segment > head->seal.segment ||
	    (seal->segment && seal->segment == head->seal.segment && seal->seq > head->seal.seq)) {
		int64_t oldest = head->seal.oldest;

		head->seal = *seal;
		head->seal.oldest = oldest;
		code = head_write(head);
	}
	pthread_mutex_unlock(&head->lock);
	return code;
}

int head_retire(struct head *head, int64_t oldest)
{
	pthread_mutex_lock(&head->lock);
	head->seal.oldest = MAX(head->seal.oldest, oldest);
	int code = head_write(head);

	pthread_mutex_unlock(&head->lock);
	return !code && fdatasync(head->fd) ? -errno : code;
}

int64_t head_oldest(struct head *head)
{
	pthread_mutex_lock(&head->lock);
	int64_t oldest = head->seal.oldest;

	pthread_mutex_unlock(&head->lock);
	return oldest;
}

int syncer_new(const char *folder, struct head *head, struct syncer **out, struct error *err)
{
	int fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);

	if (fd < 0)
		return error_set(err, -errno, "cannot make an eventfd: %s", strerror(errno));
	*out = xalloc(sizeof(**out));
	**out = (struct syncer){
		.lock = PTHREAD_MUTEX_INITIALIZER,
		.wake = PTHREAD_COND_INITIALIZER,
		.folder = folder,
		.head = head,
		.waiting.fd = -1,
		.done_fd = fd,
	};
	return 0;
}

void syncer_free(struct syncer *syncer)
{
	pthread_mutex_lock(&syncer->lock);
	syncer->stopping = true;
	pthread_cond_signal(&syncer->wake);
	pthread_mutex_unlock(&syncer->lock);
	if (syncer->started)
		pthread_join(syncer->thread, NULL);
	close_auto(&syncer->waiting.fd);
	close(syncer->done_fd);
	free(syncer);
}

int syncer_run(struct syncer *syncer, const struct sync_job *job)
{
	int code = job->fd >= 0 && fdatasync(job->fd) ? -errno : 0;

	if (!code && job->new_name)
		code = folder_sync(syncer->folder);
	if (code)
		return code;
	/* A head that stays behind is still true. */
	head_advance(syncer->head, &job->seal);
	pthread_mutex_lock(&syncer->lock);
	syncer->seq = MAX(syncer->seq, job->seq);
	pthread_mutex_unlock(&syncer->lock);
	return 0;
}

static void syncer_report(struct syncer *syncer, int code)
{
	pthread_mutex_lock(&syncer->lock);
	syncer->failure = code ? code : syncer->failure;
	syncer->working = false;
	pthread_mutex_unlock(&syncer->lock);
	eventfd_write(syncer->done_fd, 1);
}

static bool syncer_take(struct syncer *syncer, struct sync_job *job)
{
	pthread_mutex_lock(&syncer->lock);
	while (syncer->waiting.fd < 0 && !syncer->stopping)
		pthread_cond_wait(&syncer->wake, &syncer->lock);
	*job = syncer->waiting;
	syncer->working = job->fd >= 0;
	syncer->waiting = (struct sync_job){ .fd = -1 };
	pthread_mutex_unlock(&syncer->lock);
	return job->fd >= 0;
}

static void *syncer_main(void *context)
{
	struct sync_job job;

	while (syncer_take(context, &job)) {
		syncer_report(context, syncer_run(context, &job));
		close(job.fd);
	}
	return NULL;
}

void syncer_start(struct syncer *syncer, const struct sync_job *job)
{
	if (!syncer->started)
		syncer->started = thread_start(&syncer->thread, syncer_main, syncer) == 0;

	int fd = syncer->started ? fcntl(job->fd, F_DUPFD_CLOEXEC, 0) : -1;

	/* Out of threads or descriptors: slow is better than never. */
	if (fd < 0) {
		syncer_report(syncer, syncer_run(syncer, job));
		return;
	}
	pthread_mutex_lock(&syncer->lock);
	bool new_name = job->new_name || syncer->waiting.new_name;

	close_auto(&syncer->waiting.fd);
	syncer->waiting = *job;
	syncer->waiting.fd = fd;
	syncer->waiting.new_name = new_name;
	pthread_cond_signal(&syncer->wake);
	pthread_mutex_unlock(&syncer->lock);
}

bool syncer_is_idle(struct syncer *syncer)
{
	LOCK(&syncer->lock);
	return !syncer->working && syncer->waiting.fd < 0 && !syncer->failure;
}

int syncer_fd(const struct syncer *syncer)
{
	return syncer->done_fd;
}

int syncer_result(struct syncer *syncer, int64_t *seq)
{
	eventfd_t count;

	eventfd_read(syncer->done_fd, &count);
	pthread_mutex_lock(&syncer->lock);
	int code = syncer->failure;

	syncer->failure = 0;
	if (!code)
		*seq = syncer->seq;
	pthread_mutex_unlock(&syncer->lock);
	return code;
}
