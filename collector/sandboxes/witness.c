#include "collector/sandboxes/witness.h"

#include <linux/limits.h>
#include <stdio.h>
#include <sys/xattr.h>

#include "collector/sandboxes/gate_choice.h"
#include "common/protocol/tool_report.h"

void witness_init(struct sandboxes *all)
{
	AUTO(free) char *real = realpath(all->options->state, NULL);
	const char *state = real ? real : all->options->state;

	snprintf(all->witness_name, sizeof(all->witness_name), "trusted.cgwarden.%016llx",
		 (unsigned long long)hash_bytes(STR_KEY(state), 0));
}

int witness_read(const struct sandboxes *all, int cgroup_fd, struct arena *arena,
		 struct event *witness)
{
	AUTO(free) char *value = xalloc(XATTR_SIZE_MAX);
	ssize_t len = fgetxattr(cgroup_fd, all->witness_name, value, XATTR_SIZE_MAX);
	struct cursor in = cursor_over(value, MAX(len, 0));
	struct event read;

	if (len < 0 || event_unpack(arena, &in, &read) || !read.sandbox || !read.sandbox->id)
		return -ENODATA;
	*witness = *event_copy(arena, &read);
	return 0;
}

void witness_write(struct sandbox *sandbox, int64_t seq)
{
	const struct sandboxes *all = sandbox->all;
	struct start_detail start = { sandbox->origin, sandbox->cgroup_id, sandbox->owner,
				      sandbox->filtered };
	AUTO(buf_free) struct buf detail = { 0 }, value = { 0 };
	struct event witness = {
		.kind = KIND_SANDBOX,
		.op = OP_START,
		.seq = seq,
		.sandbox = sandbox->info,
		.state = sandbox->state,
		.enforced = sandbox->traits.enforcing ? FLAG_UNSET : FLAG_FALSE,
		.by = all->options->transient ? TENDED_BY_RUN : TENDED_BY_DAEMON,
		.reason = all->settings->config->path,
	};

	sandbox->witnessed_seq = seq;
	if (sandbox->cgroup_fd < 0)
		return;
	/* Beside it, and for the sandbox to read: where its harness can report. */
	if (all->tool_socket)
		fsetxattr(sandbox->cgroup_fd, HOOK_SOCKET_ATTRIBUTE, STR_KEY(all->tool_socket), 0);
	start_detail_write(&detail, &start, 0);
	witness.detail = detail.data;
	event_pack(&value, &witness);
	/* ENOENT and ENODEV mean that the cgroup has just been removed. */
	if (fsetxattr(sandbox->cgroup_fd, all->witness_name, value.data, value.len, 0) &&
	    errno != ENOENT && errno != ENODEV)
		log_line(
			"cannot leave the state of %s on its cgroup, so only the journal has it: %s",
			sandbox->info->name, strerror(errno));
}

void witness_require_last(struct sandbox *sandbox)
{
	sandbox->needed_seq = sandbox->all->recorder->seq;
}

void witness_update(struct sandbox *sandbox)
{
	/*
	 * A record that a crash loses before its flush is made again from the ring, so it must not
	 * be missed. A suspension or a kill cannot be made again, and has to outlast even a full
	 * disk.
	 */
	bool at_once = sandbox->state == STATE_SUSPENDED || sandbox->state == STATE_KILLED;

	if (sandbox->needed_seq != sandbox->witnessed_seq &&
	    (at_once || sandbox->needed_seq <= sandbox->all->recorder->flushed))
		witness_write(sandbox, sandbox->needed_seq);
}

static char *frozen_name(const struct sandbox *sandbox)
{
	return xprintf("%s.frozen", sandbox->all->witness_name);
}

void witness_remove(const struct sandbox *sandbox)
{
	fremovexattr(sandbox->cgroup_fd, sandbox->all->witness_name);
	fremovexattr(sandbox->cgroup_fd, HOOK_SOCKET_ATTRIBUTE);
}

void witness_set_frozen(const struct sandbox *sandbox, bool by_us)
{
	AUTO(free) char *name = frozen_name(sandbox);

	if (by_us)
		fsetxattr(sandbox->cgroup_fd, name, "1", 1, 0);
	else
		fremovexattr(sandbox->cgroup_fd, name);
}

bool witness_says_frozen(const struct sandbox *sandbox)
{
	AUTO(free) char *name = frozen_name(sandbox);

	return fgetxattr(sandbox->cgroup_fd, name, NULL, 0) > 0;
}
