#include "collector/gate/gates.h"

#include "collector/parts.h"
#include "common/base/text.h"

static bool lsm_chosen(const struct collector *collector)
{
	return tracer_lsm(collector->tracer) &&
	       (collector->settings->gate == GATE_NONE || collector->settings->gate == GATE_LSM);
}

unsigned int gates_filter_wanted(const struct collector *collector,
				 const struct profile_traits *traits)
{
	if (!traits->enforcing || lsm_chosen(collector) || collector->settings->gate == GATE_CGROUP)
		return 0;
	return traits->gate;
}

int gates_choose(const struct collector *collector, const struct profile_traits *traits,
		 unsigned int filtered, enum gate gates[CLASS_COUNT], struct error *err)
{
	AUTO(buf_free) struct buf missing = { 0 };

	filtered &= gates_filter_wanted(collector, traits);
	for (int class = 0; class < CLASS_COUNT; class ++) {
		bool wanted = traits->enforcing && traits->gate & 1U << class;

		gates[class] = GATE_NONE;
		if (traits->enforcing && lsm_chosen(collector))
			gates[class] = GATE_LSM;
		else if (filtered & 1U << class)
			gates[class] = GATE_SECCOMP;
		else if (wanted && class == CLASS_CONNECT)
			gates[class] = GATE_CGROUP;
		else if (wanted)
			buf_printf(&missing, "%s%s", missing.len ? ", " : "", class_names[class]);
	}
	if (missing.len && traits->require_gates)
		return error_set(
			err, -EINVAL,
			"the profile has require_gates, and there is no gate for %s: start the sandbox with \"cgwarden run\" or the OCI runtime wrapper, or use a kernel with the lsm gate",
			missing.data);
	return 0;
}

unsigned int gates_classes(const enum gate gates[CLASS_COUNT], enum gate gate)
{
	unsigned int classes = 0;

	for (int class = 0; class < CLASS_COUNT; class ++)
		classes |= gates[class] == gate ? 1U << class : 0;
	return classes;
}

void gates_to_pairs(const enum gate gates[CLASS_COUNT], struct buf *pairs)
{
	for (int class = 0; class < CLASS_COUNT; class ++) {
		if (!gates[class])
			continue;
		buf_printf(pairs, "%s=", class_names[class]);
		strlist_add(pairs, gate_names[gates[class]]);
	}
}

void gates_from_pairs(struct strlist pairs, enum gate gates[CLASS_COUNT])
{
	for (int class = 0; class < CLASS_COUNT; class ++) {
		const char *name = strlist_value(pairs, class_names[class]);

		gates[class] = name ? MAX(word_index(name, gate_names), 0) : GATE_NONE;
	}
}
