/* Loading the embedded object, in the best variant that this kernel takes. */
#include <fcntl.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/sysinfo.h>

#include "collector/tracer/kernel_needs.h"
#include "collector/tracer/state.h"
#include "common/base/file.h"

#define CALL_PROGRAM "on_sys_exit"
#define REST_AFTER (5 * NS_PER_SEC)
#define DESCRIPTORS_FOR_PROBES 8
#define OBJECT_NAME "bpf/cgwarden.bpf.o"
#define BTF_MAX (256 << 20)
#define HOST_PID_NAMESPACE 0xeffffffcU
#define RING_DEFAULT (8 << 20)
#define FEW_CPUS 2 /* they fill a ring so slowly that half the default will do */
#define RING_MIN (512 << 10)
#define RING_MAX (1 << 30)

/* libbpf's warnings are many lines, of which the first names what failed. */
static char first_warning[256];

PRINTF(2, 0) static int libbpf_said(enum libbpf_print_level level, const char *fmt, va_list args)
{
	if (level == LIBBPF_DEBUG)
		return 0;
	if (getenv("CGWARDEN_BPF_LOG"))
		return vfprintf(stderr, fmt, args);
	if (level == LIBBPF_WARN && !first_warning[0]) {
		vsnprintf(first_warning, sizeof(first_warning), fmt, args);
		first_warning[strcspn(first_warning, "\n")] = '\0';
	}
	return 0;
}

/* Such an error says nothing about what the kernel supports, so it must not choose a variant. */
static bool is_shortage(int code)
{
	return code == -EMFILE || code == -ENFILE || code == -ENOMEM;
}

/* The names only say what is worth a try: a load that fails costs more than this search. */
int kernel_features_read(struct kernel_features *features, struct error *err)
{
	static const uint8_t magic[] = { 0x9f, 0xeb };
	AUTO(buf_free) struct buf btf = { 0 };
	int code = file_read(AT_FDCWD, BTF_PATH, BTF_MAX, &btf);

	if (is_shortage(code))
		return error_set(err, code, "cannot read " BTF_PATH ": %s; raise that limit",
				 strerror(-code));
	if (code || btf.len < sizeof(magic) || memcmp(btf.data, magic, sizeof(magic)) != 0)
		return error_set(err, -ENOENT,
				 "this kernel has no BTF in " BTF_PATH
				 ": use one built with CONFIG_DEBUG_INFO_BTF=y, and mount /sys");
	*features = (struct kernel_features){
		.direct_reads = btf_names(&btf, "bpf_rdonly_cast"),
		.task_work = btf_names(&btf, "bpf_task_work_schedule_signal"),
		.io_uring = btf_names(&btf, "btf_trace_io_uring_complete"),
		.file_truncate = btf_names(&btf, "security_file_truncate"),
	};
	return 0;
}

bool program_is_for_cgroups(const struct bpf_program *program)
{
	return skip_prefix(bpf_program__section_name(program), "cgroup");
}

bool map_is_shared(const struct bpf_map *map)
{
	return !bpf_map__is_internal(map) && !skip_prefix(bpf_map__name(map), "own_");
}

int object_open(struct settings *settings, struct bpf_object **out, struct error *err)
{
	LIBBPF_OPTS(bpf_object_open_opts, options, .object_name = "cgwarden");
	const struct embedded *file = embedded_find(OBJECT_NAME);
	int cpus = libbpf_num_possible_cpus();
	struct stat namespace;

	libbpf_set_print(libbpf_said);
	first_warning[0] = '\0';
	if (cpus < 0 || stat("/proc/self/ns/pid", &namespace) < 0)
		return error_set(err, -ENOENT, "cannot read /proc and /sys: mount them");
	struct bpf_object *object =
		file ? bpf_object__open_mem(file->data, file->len, &options) : NULL;

	if (!object)
		return error_set(err, -ENOEXEC,
				 "this binary's BPF programs are damaged: rebuild it");
	settings->cpus = cpus;
	settings->pid_namespace = namespace.st_ino == HOST_PID_NAMESPACE ? 0 : namespace.st_ino;
	bpf_map__set_max_entries(bpf_object__find_map_by_name(object, "own_scratch"),
				 cpus * SCRATCH_PER_CPU + SCRATCH_SPARE + SCRATCH_FOR_ASKS);
	bpf_map__set_max_entries(bpf_object__find_map_by_name(object, "ring"), settings->ring_size);
	/* An empty table takes 16 bytes for each possible entry, which a small host can spare
	 * least. */
	if (get_nprocs() <= FEW_CPUS) {
		bpf_map__set_max_entries(bpf_object__find_map_by_name(object, "connections"),
					 CONNECTIONS_MAX / 2);
		bpf_map__set_max_entries(bpf_object__find_map_by_name(object, "releases"),
					 CONNECTIONS_MAX / 2);
	}

	/* It never sleeps, but only a program that may is allowed to ask for task work. */
	if (settings->task_work)
		bpf_program__set_flags(bpf_object__find_program_by_name(object, "on_sys_exit"),
				       BPF_F_SLEEPABLE);
	bpf_program__set_autoload(bpf_object__find_program_by_name(object, "on_uring"),
				  settings->io_uring);
	lsm_select(object, LSM_NONE, false);
	*out = object;
	return 0;
}

static int refusal_explain(int code, struct error *err)
{
	AUTO(buf_free) struct buf btf = { 0 }, missing = { 0 };

	if (!file_read(AT_FDCWD, BTF_PATH, BTF_MAX, &btf))
		kernel_lacks(&btf, &missing);
	if (missing.len)
		return error_set(err, code,
				 "this kernel lacks %s; docs/platforms.md lists what is needed",
				 missing.data);
	return error_set(
		err, code,
		"the kernel refused the BPF programs (%s): Linux 6.1 or later is needed; CGWARDEN_BPF_LOG=1 shows more",
		first_warning[0] ? first_warning : strerror(-code));
}

static size_t descriptors_needed(const struct bpf_object *object)
{
	size_t count = DESCRIPTORS_FOR_PROBES;
	struct bpf_program *program;
	struct bpf_map *map;

	bpf_object__for_each_map(map, object)
		count++;
	bpf_object__for_each_program(program, object)
		count += bpf_program__autoload(program);
	return count;
}

int object_load(struct bpf_object *object, const struct settings *settings, struct error *err)
{
	int code =
		bpf_map__set_initial_value(bpf_object__find_map_by_name(object, ".rodata.settings"),
					   settings, sizeof(*settings));

	/* Short of descriptors, libbpf takes the kernel to lack features, and fails in odd ways. */
	if (!code)
		code = fd_room(descriptors_needed(object)) ? bpf_object__load(object) : -EMFILE;
	if (code == -EPERM)
		return error_set(
			err, code,
			"the kernel does not let this process load BPF programs: run it as root (sudo), on the host or in a privileged container");
	if (is_shortage(code))
		return error_set(err, code, "cannot load the BPF programs: %s; raise that limit",
				 strerror(-code));
	return code ? refusal_explain(code, err) : 0;
}

static int maps_reuse(struct tracer *tracer, struct error *err)
{
	struct bpf_map *map;

	bpf_object__for_each_map(map, tracer->object) {
		if (!map_is_shared(map))
			continue;
		AUTO(close) int fd = pins_get_map(&tracer->pins, bpf_map__name(map));

		/* A map that the last release did not have starts empty, and is pinned later. */
		if (fd == -ENOENT && !pins_map_is_required(bpf_map__name(map)))
			continue;
		int code = fd < 0 ? fd : bpf_map__reuse_fd(map, fd);

		if (code)
			return error_set(err, code, "cannot take over the map %s in %s: %s",
					 bpf_map__name(map), tracer->pins.dir, strerror(-code));
	}
	return 0;
}

static int variant_load(struct tracer *tracer, struct kernel_features features, struct error *err)
{
	int code;

	bpf_object__close(MOVE(tracer->object));
	tracer->settings.direct_reads = features.direct_reads;
	tracer->settings.task_work = features.task_work;
	tracer->settings.io_uring = features.io_uring;
	code = object_open(&tracer->settings, &tracer->object, err);
	if (!code && tracer->taking_over)
		code = maps_reuse(tracer, err);
	if (code)
		return code;
	tracer->settings.ring_size =
		bpf_map__max_entries(bpf_object__find_map_by_name(tracer->object, "ring"));
	lsm_select(tracer->object, tracer->lsm, features.file_truncate);
	return object_load(tracer->object, &tracer->settings, err);
}

static int variants_load(struct tracer *tracer, struct kernel_features features, struct error *err)
{
	for (;;) {
		int code = variant_load(tracer, features, err);

		if (!code || is_shortage(code))
			return code;
		if (features.task_work)
			features.task_work = false;
		else if (features.direct_reads)
			features.direct_reads = false;
		else if (features.io_uring)
			features.io_uring = false;
		else
			return code;
	}
}

static size_t ring_size_for(size_t wanted)
{
	size_t size = RING_MIN;

	if (!wanted)
		wanted = get_nprocs() <= FEW_CPUS ? RING_DEFAULT / 2 : RING_DEFAULT;
	while (size < wanted && size < RING_MAX)
		size *= 2;
	return size;
}

int programs_load(struct tracer *tracer, const struct tracer_options *options, struct error *err)
{
	struct kernel_features features = { 0 };
	int code = kernel_features_read(&features, err);

	if (code)
		return code;
	tracer->settings.ring_size = ring_size_for(options->ring_size);
	tracer->lsm = options->no_lsm && !tracer->lsm_in_use ? LSM_NONE : lsm_mode_to_try();
	if (tracer->lsm) {
		code = variants_load(tracer, features, err);
		if (!code && (code = lsm_check_attach(tracer->object, tracer->lsm)))
			error_set(err, code, "cannot attach the lsm gate: %s", strerror(-code));
		if (!code || is_shortage(code) || tracer->lsm_in_use)
			return code;
		log_line("going on without the lsm gate: %s", err->text);
	} else if (tracer->lsm_in_use) {
		return error_set(
			err, -EPERM,
			"live sandboxes rely on the lsm gate, which this process may not load");
	}
	tracer->lsm = LSM_NONE;
	return variants_load(tracer, features, err);
}

static int program_attach(struct tracer *tracer, struct bpf_program *program,
			  struct pinned_link *link, struct error *err)
{
	int fd = link < tracer->links + LINKS_MAX ?
			 bpf_raw_tracepoint_open(NULL, bpf_program__fd(program)) :
			 -E2BIG;

	if (fd < 0)
		return error_set(err, fd, "cannot attach to %s: %s; run \"cgwarden doctor\"",
				 bpf_program__section_name(program), strerror(-fd));
	*link = link_new(&tracer->pins, fd);
	return 0;
}

int programs_attach(struct tracer *tracer, struct error *err)
{
	struct bpf_program *program;

	bpf_object__for_each_program(program, tracer->object) {
		if (!bpf_program__autoload(program) || program_is_for_cgroups(program))
			continue;
		struct pinned_link *link = &tracer->links[tracer->link_count];
		int code = program_attach(tracer, program, link, err);

		if (code)
			return code;
		tracer->link_count++;
		if (streq(bpf_program__name(program), CALL_PROGRAM))
			tracer->call_link = link;
	}
	tracer->needed_at = clock_monotonic_ns();
	return 0;
}

int call_program_wake(struct tracer *tracer, struct error *err)
{
	int code = 0;

	if (tracer->resting)
		code = program_attach(
			tracer, bpf_object__find_program_by_name(tracer->object, CALL_PROGRAM),
			tracer->call_link, err);
	tracer->resting = code;
	tracer->needed_at = clock_monotonic_ns();
	return code;
}

void call_program_tend(struct tracer *tracer)
{
	if (tracer->enrolments.count || tracer->pattern_count || tracer->pins.dir)
		tracer->needed_at = clock_monotonic_ns();
	/* The wait lets a call end that was restarting when its sandbox was forgotten. */
	if (tracer->resting || clock_monotonic_ns() - tracer->needed_at < REST_AFTER)
		return;
	close(MOVE_FD(tracer->call_link->fd));
	tracer->resting = true;
}
