#include "collector/jobs.h"

#include <sys/eventfd.h>

/* The two descriptors hand the first job back and forth, which is all the locking that it needs. */
static void *thread_main(void *context)
{
	struct jobs *jobs = context;
	eventfd_t count;

	while (eventfd_read(jobs->start_fd, &count) == 0 && jobs->running) {
		if (jobs->first->work)
			jobs->first->work(jobs->first->context);
		eventfd_write(jobs->done_fd, 1);
	}
	return NULL;
}

static void first_finish(struct jobs *jobs)
{
	struct job *job = jobs->first;

	jobs->first = job->next;
	jobs->running = false;
	if (job->done)
		job->done(job->context);
}

static void work_await(void *context, UNUSED uint32_t events)
{
	struct jobs *jobs = context;
	eventfd_t count;

	TEMP_FAILURE_RETRY(eventfd_read(jobs->done_fd, &count));
	first_finish(jobs);
}

int jobs_init(struct jobs *jobs, struct loop *loop)
{
	int ret;

	*jobs = (struct jobs){ .start_fd = eventfd(0, EFD_CLOEXEC),
			       .done_fd = eventfd(0, EFD_CLOEXEC) };
	ret = jobs->start_fd < 0 || jobs->done_fd < 0 ? -errno : 0;
	if (!ret)
		ret = thread_start(&jobs->thread, thread_main, jobs);
	jobs->has_thread = !ret;
	if (!ret)
		loop_watch(loop, jobs->done_fd, EPOLLIN, work_await, jobs);
	return ret;
}

void jobs_add(struct jobs *jobs, struct job *job)
{
	job->next = NULL;
	if (jobs->first)
		jobs->last->next = job;
	else
		jobs->first = job;
	jobs->last = job;
}

void jobs_poll(struct jobs *jobs)
{
	if (jobs->running || !jobs->first)
		return;
	if (jobs->first->begin)
		jobs->first->begin(jobs->first->context);
	jobs->running = true;
	eventfd_write(jobs->start_fd, 1);
}

void jobs_free(struct jobs *jobs)
{
	if (!jobs->has_thread)
		return;
	while (jobs->first) {
		jobs->first->abandoned = true;
		if (jobs->running)
			work_await(jobs, 0);
		else
			first_finish(jobs);
	}
	eventfd_write(jobs->start_fd, 1);
	pthread_join(jobs->thread, NULL);
	close(jobs->start_fd);
	close(jobs->done_fd);
	jobs->has_thread = false;
}
