/* What this host supports, learnt by loading the programs without attaching them. */
#include "collector/tracer/state.h"

static void check_add(struct buf *json, const char *name, bool ok, bool required,
		      const char *detail)
{
	json_open(json, NULL);
	json_str(json, "check", name);
	json_bool(json, "ok", ok);
	json_bool(json, "required", required);
	json_str(json, "detail", detail);
	json_close(json);
}

/* Tells which half of the object the kernel refuses. */
static int half_load(struct settings settings, bool for_cgroups, struct error *err)
{
	struct bpf_object *object;
	struct bpf_program *program;
	int code = object_open(&settings, &object, err);

	if (code)
		return code;
	bpf_object__for_each_program(program, object)
		if (program_is_for_cgroups(program) != for_cgroups)
			bpf_program__set_autoload(program, false);
	code = object_load(object, &settings, err);
	bpf_object__close(object);
	return code;
}

static void checks_add_loaded(struct buf *json, const struct tracer *tracer)
{
	const char *lsm = tracer_lsm(tracer);

	check_add(
		json, "nudge", true, false,
		tracer->settings.task_work ?
			"a held call restarts through task work" :
			"a held call restarts through SIGSTOP and SIGCONT, so SIGCONT handlers run");
	check_add(
		json, "lsm", lsm, false,
		lsm ? lsm :
		      "the kernel refuses BPF LSM and fmod_ret programs: sandboxes without a seccomp listener are gated on connects only");
	check_add(
		json, "pid_namespace", !tracer->settings.pid_namespace, false,
		tracer->settings.pid_namespace ?
			"not the host's: processes outside it cannot be looked up; share the host's pid namespace" :
			"the host's");
}

static void checks_add_programs(struct buf *json)
{
	struct tracer_options options = { .ring_size = 1 };
	AUTO(free) struct tracer *tracer = xalloc(sizeof(*tracer));
	struct error err;
	bool whole = programs_load(tracer, &options, &err) == 0;
	bool ok = whole || half_load(tracer->settings, false, &err) == 0;

	check_add(json, "tracing", ok, true, ok ? "BTF tracepoints load" : err.text);
	ok = whole || half_load(tracer->settings, true, &err) == 0;
	check_add(json, "cgroup_programs", ok, true,
		  ok ? "connect, sendmsg and packet hooks load" : err.text);
	if (whole)
		checks_add_loaded(json, tracer);
	bpf_object__close(tracer->object);
}

void tracer_probe(struct buf *json)
{
	struct kernel_features features;
	struct error err;
	bool has_btf = kernel_features_read(&features, &err) == 0;

	json_open_array(json, NULL);
	check_add(json, "btf", has_btf, true, has_btf ? BTF_PATH : err.text);
	if (has_btf)
		checks_add_programs(json);
	json_close_array(json);
}
