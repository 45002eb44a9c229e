#include "collector/tracer/lsm.h"

#include <bpf/bpf.h>
#include <fcntl.h>

#include "common/base/file.h"
#include "common/linux/shebang.h"

#define ACTIVE_LSMS "/sys/kernel/security/lsm"

_Static_assert(SCRIPT_HEAD == SHEBANG_HEAD && SCRIPTS_MAX > SHEBANG_DEPTH, "the kernel's scripts");

static const struct {
	const char *name, *prefix;
	enum bpf_prog_type type;
	enum bpf_attach_type attach;
} modes[] = {
	[LSM_BPF] = { "bpf_lsm", "lsm_", BPF_PROG_TYPE_LSM, BPF_LSM_MAC },
	[LSM_FMOD_RET] = { "fmod_ret", "ret_", BPF_PROG_TYPE_TRACING, BPF_MODIFY_RETURN },
};

/* An LSM program loads and attaches on an inactive BPF LSM too, and then never runs. */
static bool bpf_lsm_is_active(void)
{
	AUTO(buf_free) struct buf list = { 0 };

	buf_add_char(&list, ',');
	if (file_read(AT_FDCWD, ACTIVE_LSMS, 4096, &list) < 0)
		return false;
	buf_add_char(&list, ',');
	return strstr(list.data, ",bpf,");
}

/* This loads an invalid program: a kernel that forbids the type says EPERM before it looks further.
 */
static bool mode_is_forbidden(enum lsm_mode mode)
{
	static const struct bpf_insn nothing[] = {
		{ .code = BPF_ALU64 | BPF_MOV },
		{ .code = BPF_JMP | BPF_EXIT },
	};
	LIBBPF_OPTS(bpf_prog_load_opts, options, .expected_attach_type = modes[mode].attach);
	AUTO(close)
	int fd = bpf_prog_load(modes[mode].type, NULL, "GPL", nothing, ARRAY_SIZE(nothing),
			       &options);

	return fd == -EPERM;
}

enum lsm_mode lsm_mode_to_try(void)
{
	if (bpf_lsm_is_active() && !mode_is_forbidden(LSM_BPF))
		return LSM_BPF;
	return mode_is_forbidden(LSM_FMOD_RET) ? LSM_NONE : LSM_FMOD_RET;
}

const char *lsm_mode_name(enum lsm_mode mode)
{
	return modes[mode].name;
}

void lsm_select(struct bpf_object *object, enum lsm_mode mode, bool has_file_truncate)
{
	struct bpf_program *program;

	bpf_object__for_each_program(program, object)
		for (enum lsm_mode its = LSM_BPF; its < ARRAY_SIZE(modes); its++) {
			const char *hook =
				skip_prefix(bpf_program__name(program), modes[its].prefix);
			bool exists = has_file_truncate || !streq(hook, "file_truncate");

			if (hook)
				bpf_program__set_autoload(program, its == mode && exists);
		}
}

int lsm_check_attach(struct bpf_object *object, enum lsm_mode mode)
{
	AUTO(free) char *name = xprintf("%spath_chmod", modes[mode].prefix);
	int program = bpf_program__fd(bpf_object__find_program_by_name(object, name));
	AUTO(close) int link = bpf_raw_tracepoint_open(NULL, program);

	return MIN(link, 0);
}

bool lsm_exec_argv(struct buf *argv, const char *named, const char *interpreter, const char *heads,
		   size_t head_count)
{
	struct shebang steps[SCRIPTS_MAX], guess = { 0 };
	size_t count = 0;

	/* The kernel gives a program that has no arguments an empty first one. */
	if (!argv->len || argv->data[argv->len - 1])
		buf_add_char(argv, '\0');
	if (!interpreter)
		return true;
	for (; count < MIN(head_count, SCRIPTS_MAX); count++) {
		if (!shebang_parse(heads + count * SCRIPT_HEAD, SCRIPT_HEAD, &steps[count]))
			break;
		shebang_rewrite_argv(&steps[count], named, argv);
		named = steps[count].interpreter;
	}
	if (count && count == head_count && streq(named, interpreter))
		return true;
	memcpy(guess.interpreter, interpreter, MIN(strlen(interpreter), SHEBANG_HEAD - 1));
	shebang_rewrite_argv(&guess, named, argv);
	return false;
}
