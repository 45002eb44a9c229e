#include "collector/tracer/lsm.h"

#include <bpf/bpf.h>
#include <fcntl.h>
#include <sys/mman.h>

#include "common/base/file.h"
#include "common/linux/shebang.h"

#define ACTIVE_LSMS "/sys/kernel/security/lsm"

_Static_assert(sizeof(struct filter) == sizeof(struct path_filter) &&
		       offsetof(struct filter, symbol) == offsetof(struct path_filter, symbol) &&
		       offsetof(struct filter, pass) == offsetof(struct path_filter, pass) &&
		       offsetof(struct filter, next) == offsetof(struct path_filter, next),
	       "the kernel's filter");
_Static_assert((int)ASK_WRITE == FILE_WRITE && (int)ASK_PLAIN_CHANGE == FILE_PLAIN_CHANGE &&
		       (int)ASK_SPECIAL_CHANGE == FILE_SPECIAL_CHANGE &&
		       (int)ASK_RENAME == FILE_RENAME && (int)ASK_DELETE == FILE_DELETE,
	       "the kernel's operations");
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

static void filter_unmap(struct lsm_filters *filters, uint32_t number)
{
	if (filters->mapped[number])
		munmap(MOVE(filters->mapped[number]), sizeof(struct path_filter));
}

/* Returns the lowest free number, so that new filters replace unused ones and free their memory. */
static uint32_t filter_number_unused(const struct lsm_filters *filters)
{
	AUTO(free) struct pattern *pattern = xalloc(sizeof(*pattern));
	bool used[FILTERS_MAX] = { 0 };

	for (uint32_t i = 0; i < PATTERNS_MAX; i++)
		if (bpf_map_lookup_elem(filters->patterns_fd, &i, pattern) == 0)
			used[pattern->gates.filter % FILTERS_MAX] = true;
	for (size_t i = 0; i < SLOTS_MAX; i++)
		used[filters->slots[i].gates.filter % FILTERS_MAX] = true;
	for (uint32_t number = 1; number < FILTERS_MAX; number++)
		if (!used[number])
			return number;
	return 0;
}

static int filter_upload(struct lsm_filters *filters, uint32_t number,
			 const struct path_filter *filter)
{
	LIBBPF_OPTS(bpf_map_create_opts, options, .map_flags = BPF_F_MMAPABLE);
	AUTO(close)
	int fd = bpf_map_create(BPF_MAP_TYPE_ARRAY, "lsm_filter", sizeof(uint32_t), sizeof(*filter),
				1, &options);

	if (fd < 0)
		return fd;
	void *memory = mmap(NULL, sizeof(*filter), PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);

	if (memory == MAP_FAILED)
		return -errno;
	filter_unmap(filters, number);
	filters->mapped[number] = memcpy(memory, filter, sizeof(*filter));

	int code = bpf_map_update_elem(filters->map_fd, &number, &fd, BPF_ANY);

	if (code)
		filter_unmap(filters, number);
	return code;
}

uint16_t lsm_filters_add(struct lsm_filters *filters, const struct path_filter *filter)
{
	if (!filter)
		return 0;
	for (uint16_t number = 1; number < FILTERS_MAX; number++)
		if (filters->mapped[number] &&
		    memcmp(filters->mapped[number], filter, sizeof(*filter)) == 0)
			return number;

	uint32_t number = filter_number_unused(filters);
	int code = number ? filter_upload(filters, number, filter) : -ENOSPC;

	if (code && !filters->said_full)
		log_line(
			"cannot give the kernel another path filter (%s; it takes %d different ones): sandboxes without one ask about every file operation, which is slow",
			strerror(-code), FILTERS_MAX - 1);
	filters->said_full = code;
	return code ? 0 : number;
}

void lsm_filters_free(struct lsm_filters *filters)
{
	for (uint32_t number = 0; number < FILTERS_MAX; number++)
		filter_unmap(filters, number);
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
