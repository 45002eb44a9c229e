/* The tracer's life: a fresh start or a takeover, pinning, and the end. */
#include <signal.h>
#include <sys/mman.h>
#include <sys/random.h>
#include <time.h>

#include "collector/tracer/state.h"
#include "common/linux/cgroup.h"

#define SLOTS_BYTES (SLOTS_MAX * sizeof(struct slot))
#define LEASES_BYTES (SLOTS_MAX * sizeof(struct lease))
#define ROOT_CGROUP_ID 1
#define SETTLE_NS (5 * NS_PER_MS) /* far longer than a program runs */

_Static_assert(TRACER_MAX_SANDBOXES == SLOTS_MAX && TRACER_MAX_PATTERNS == PATTERNS_MAX, "limits");

static void *map_memory(int fd, size_t len)
{
	void *memory = mmap(NULL, len, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);

	return memory == MAP_FAILED ? NULL : memory;
}

/* libbpf renames a map that it takes over after the one that it finds. */
static bool map_is(const struct bpf_map *map, const char *name)
{
	return streq(pins_map_name(bpf_map__name(map)), pins_map_name(name));
}

static int map_fd(const struct tracer *tracer, const char *name)
{
	struct bpf_map *map;

	bpf_object__for_each_map(map, tracer->object)
		if (map_is(map, name))
			return bpf_map__fd(map);
	return -ENOENT;
}

static int takeover_read_slots(struct tracer *tracer)
{
	AUTO(close) int fd = pins_get_map(&tracer->pins, "slots");
	struct slot *slots = fd < 0 ? NULL : map_memory(fd, SLOTS_BYTES);

	if (!slots)
		return fd < 0 ? fd : -ENOMEM;
	for (size_t i = 0; i < SLOTS_MAX; i++)
		tracer->lsm_in_use |= slots[i].cgroup_id && slots[i].gates.any_lsm;
	munmap(slots, SLOTS_BYTES);
	return 0;
}

/* Finds out whether there are pins to take over. Those may be all that holds a sandbox. */
static int takeover_begin(struct tracer *tracer, struct error *err)
{
	struct pins *pins = &tracer->pins;
	AUTO(close) int fd = pins->dir ? pins_get_map(pins, "shared_state") : -ENOENT;

	/* That map is pinned last and removed first, so without it the folder holds no sandbox. */
	if (fd == -ENOENT) {
		pins_remove(pins);
		pins->generation = tracer->settings.generation = 1;
		return pins_check_lasting(pins, err);
	}
	struct shared_state *shared = fd < 0 ? NULL : map_memory(fd, sizeof(*shared));
	int code = fd < 0 ? fd : -ENOMEM;

	if (shared) {
		code = shared->layout == LAYOUT ? takeover_read_slots(tracer) : -EPROTO;
		if (!code)
			pins->generation = tracer->settings.generation = ++shared->newest;
		munmap(shared, sizeof(*shared));
	}
	if (code == -EPROTO)
		return error_set(
			err, code,
			"%s was left by a later release, and may hold live sandboxes: start that release, or end them and remove that folder",
			pins->dir);
	if (code)
		return error_set(err, code, "cannot take over the maps in %s: %s", pins->dir,
				 strerror(-code));
	tracer->taking_over = true;
	return 0;
}

static int shared_state_init(struct shared_state *shared)
{
	__u64 random[4];

	if (getrandom(random, sizeof(random), 0) != sizeof(random))
		return -errno;
	*shared = (struct shared_state){
		.layout = LAYOUT,
		.generation = 1,
		.settled = 1,
		.newest = 1,
		.ring_id = random[0] >> 12 | 1, /* exact as a JSON number */
		.secret = { random[1], random[2] | 1, random[3] | 1 },
	};
	return 0;
}

static int maps_open(struct tracer *tracer)
{
	struct bpf_map_info leases = { 0 };
	__u32 info_len = sizeof(leases);

	tracer->maps.programs = map_fd(tracer, "own_programs");
	tracer->maps.enrolled = map_fd(tracer, "enrolled");
	tracer->maps.members = map_fd(tracer, "members");
	tracer->maps.patterns = map_fd(tracer, "patterns");
	tracer->maps.threads = map_fd(tracer, "threads");
	tracer->maps.calls = map_fd(tracer, "calls");
	tracer->maps.connections = map_fd(tracer, "connections");
	tracer->maps.releases = map_fd(tracer, "releases");
	tracer->maps.socket_counts = map_fd(tracer, "socket_counts");
	tracer->maps.admissions = map_fd(tracer, "admissions");
	tracer->shared = map_memory(map_fd(tracer, "shared_state"), sizeof(struct shared_state));
	tracer->slots = map_memory(map_fd(tracer, "slots"), SLOTS_BYTES);
	tracer->leases = map_memory(map_fd(tracer, "own_leases"), LEASES_BYTES);
	if (!tracer->shared || !tracer->slots || !tracer->leases ||
	    bpf_obj_get_info_by_fd(map_fd(tracer, "own_leases"), &leases, &info_len))
		return -ENOMEM;
	tracer->lease_map_id = leases.id;
	tracer->namer.linked_fd = map_fd(tracer, "own_linked");
	tracer->namer.secret = tracer->shared->secret;
	tracer->filters.map_fd = map_fd(tracer, "own_filters");

	int code = ring_open(&tracer->ring, map_fd(tracer, "ring"), tracer->settings.ring_size,
			     map_fd(tracer, "wakeups"));

	if (code || !tracer->taking_over)
		return code ? code : shared_state_init(tracer->shared);
	tracer->shared->lost_any = tracer->shared->unreported_any = true;
	return 0;
}

static uint64_t top_cgroup(void)
{
	AUTO(close) int fd = cgroup_open("/");
	uint64_t id = fd < 0 ? ROOT_CGROUP_ID : cgroup_id(fd);

	return id == ROOT_CGROUP_ID ? 0 : id;
}

int tracer_open(const struct tracer_options *options, struct tracer **out, struct error *err)
{
	AUTO(tracer_close) struct tracer *tracer = xalloc(sizeof(*tracer));
	int code;

	tracer->source.redactor = tracer->namer.redactor = options->redactor;
	tracer->settings.top_cgroup = top_cgroup();
	pins_init(&tracer->pins, options->state);
	code = takeover_begin(tracer, err);
	if (!code)
		code = programs_load(tracer, options, err);
	if (code)
		return code;
	code = maps_open(tracer);
	if (code)
		return error_set(err, code, "cannot map the kernel's ring: %s", strerror(-code));
	code = enrolments_inherit(tracer, err);
	if (!code)
		code = programs_attach(tracer, err);
	if (code)
		return code;
	*out = MOVE(tracer);
	return 0;
}

static int added_maps_pin(struct tracer *tracer, struct error *err)
{
	struct bpf_map *map;

	bpf_object__for_each_map(map, tracer->object) {
		const char *name = bpf_map__name(map);
		int code = pins_map_is_required(name) ?
				   0 :
				   pins_put_map(&tracer->pins, name, bpf_map__fd(map));

		if (code && code != -EEXIST)
			return error_set(err, code, "cannot pin the map %s in %s: %s", name,
					 tracer->pins.dir, strerror(-code));
	}
	return 0;
}

int tracer_start(struct tracer *tracer, struct error *err)
{
	if (!tracer->taking_over)
		return 0;
	/* The old cgroup programs are about to go, also from cgroups that nobody has claimed. */
	int code = enrolments_inherit(tracer, err);

	if (!code)
		code = attachments_cover_all(tracer, err);
	if (!code)
		code = added_maps_pin(tracer, err);
	if (code)
		return code;
	__atomic_store_n(&tracer->shared->generation, tracer->settings.generation,
			 __ATOMIC_SEQ_CST);
	nanosleep(&(struct timespec){ .tv_nsec = SETTLE_NS }, NULL);
	__atomic_store_n(&tracer->shared->settled, tracer->settings.generation, __ATOMIC_SEQ_CST);
	pins_remove_old_links(&tracer->pins);
	tracer->taking_over = false;
	threads_resume_stopped(tracer);
	tracer_update_pins(tracer);
	return 0;
}

static void attachment_each_link(struct tracer *tracer, struct attachment *attachment,
				 void (*visit)(const struct pins *, struct pinned_link *))
{
	for (size_t i = 0; attachment && i < attachment->link_count; i++)
		visit(&tracer->pins, &attachment->links[i]);
}

/* Pinning starts and ends only while no sandbox is enrolled, so none has attachments of its own. */
static void links_each(struct tracer *tracer,
		       void (*visit)(const struct pins *, struct pinned_link *))
{
	for (size_t i = 0; i < tracer->link_count; i++)
		visit(&tracer->pins, &tracer->links[i]);
	for (size_t i = 0; i < tracer->pattern_count; i++)
		attachment_each_link(tracer, tracer->patterns[i].attachment, visit);
}

static int pin_maps(struct tracer *tracer)
{
	struct bpf_map *map;
	int code = pins_create(&tracer->pins);

	bpf_object__for_each_map(map, tracer->object)
		if (!code && map_is_shared(map) && !map_is(map, "shared_state"))
			code = pins_put_map(&tracer->pins, bpf_map__name(map), bpf_map__fd(map));
	return code ? code :
		      pins_put_map(&tracer->pins, "shared_state", map_fd(tracer, "shared_state"));
}

int tracer_update_pins(struct tracer *tracer)
{
	struct pins *pins = &tracer->pins;
	bool wanted = tracer->enrolments.count || tracer->taking_over;

	if (!wanted && pins->dir) {
		links_each(tracer, link_unpin);
		pins_remove(pins);
	}
	if (!wanted || pins->dir)
		return 0;
	int code = pin_maps(tracer);

	if (code)
		pins_remove(pins);
	else
		links_each(tracer, link_pin);
	return code;
}

void tracer_close(struct tracer *tracer)
{
	if (!tracer)
		return;
	/* Until tracer_start() the old programs are in charge, and stay so. */
	if (tracer->taking_over)
		pins_remove_own_links(&tracer->pins);
	for (size_t i = 0; i < tracer->link_count; i++)
		close_auto(&tracer->links[i].fd);
	for (size_t i = 0; i < tracer->pattern_count; i++) {
		attachment_free(tracer->patterns[i].attachment);
		free(tracer->patterns[i].glob);
	}
	table_free(&tracer->enrolments, enrolment_free);
	enrolments_free_forgotten(tracer);
	decoder_free(&tracer->decoder);
	namer_free(&tracer->namer);
	process_source_free(&tracer->source);
	filters_free(&tracer->filters);
	ring_close(&tracer->ring);
	if (tracer->shared)
		munmap(tracer->shared, sizeof(struct shared_state));
	if (tracer->slots)
		munmap(tracer->slots, SLOTS_BYTES);
	if (tracer->leases)
		munmap(tracer->leases, LEASES_BYTES);
	bpf_object__close(tracer->object);
	pins_free(&tracer->pins);
	free(tracer);
}

const char *tracer_lsm(const struct tracer *tracer)
{
	return lsm_mode_name(tracer->lsm);
}

/* Returns whether it must wait: the ring may still hold records of a process that is gone. */
static bool process_sweep(struct tracer *tracer, struct enrolment *enrolment, struct proc *proc)
{
	if (!proc->gone_at && !(proc->pid & PID_FOREIGN) && kill((pid_t)proc->pid, 0) < 0 &&
	    errno == ESRCH)
		proc->gone_at = tracer_produced(tracer) + 1;
	if (!proc->gone_at || tracer_consumed(tracer) + 1 < proc->gone_at)
		return proc->gone_at;
	member_remove(tracer, enrolment, proc);
	proc_free(table_remove(&enrolment->processes, KEY(proc->pid)));
	return false;
}

/* A process outlives its exit here if that record was lost, or came before we learnt of it. */
static void processes_sweep(struct tracer *tracer)
{
	bool stale = __atomic_exchange_n(&tracer->shared->stale_any, false, __ATOMIC_SEQ_CST);

	if (!stale && !tracer->sweep_due)
		return;
	tracer->sweep_due = false;
	TABLE_EACH(sandbox, &tracer->enrolments) {
		struct enrolment *enrolment = sandbox->value;

		TABLE_EACH(entry, &enrolment->processes)
			tracer->sweep_due |= process_sweep(tracer, enrolment, entry->value);
	}
}

/* A kernel that can preempt a tracepoint's program does not run it again on that CPU meanwhile. */
static uint64_t runs_skipped(const struct tracer *tracer)
{
	struct bpf_program *program;
	uint64_t total = 0;

	bpf_object__for_each_program(program, tracer->object) {
		struct bpf_prog_info info = { 0 };
		__u32 len = sizeof(info);

		if (bpf_program__autoload(program) && !program_is_for_cgroups(program) &&
		    bpf_obj_get_info_by_fd(bpf_program__fd(program), &info, &len) == 0)
			total += info.recursion_misses;
	}
	return total;
}

struct tracer_misses tracer_misses(struct tracer *tracer)
{
	uint64_t before = tracer->runs_skipped;

	tracer->runs_skipped = runs_skipped(tracer);
	return (struct tracer_misses){
		.runs = tracer->runs_skipped - MIN(before, tracer->runs_skipped),
		.cgroups = __atomic_exchange_n(&tracer->shared->unenrolled, 0, __ATOMIC_SEQ_CST),
	};
}

void tracer_tick(struct tracer *tracer)
{
	threads_resume_stopped(tracer);
	processes_sweep(tracer);
	attachments_refresh(tracer, NULL);
	enrolments_free_forgotten(tracer);
	call_program_tend(tracer);
}
