#include "collector/sandboxes/gate_choice.h"

#include "common/base/text.h"

enum gate gates_best(enum gate configured, bool has_lsm)
{
	if (configured == GATE_CGROUP)
		return GATE_CGROUP;
	return has_lsm && configured != GATE_SECCOMP ? GATE_LSM : GATE_SECCOMP;
}

unsigned int gates_filter_wanted(enum gate best, const struct profile_traits *traits)
{
	return traits->enforcing && best == GATE_SECCOMP ? traits->gate : 0;
}

int gates_choose(enum gate best, const struct profile_traits *traits, unsigned int filtered,
		 enum gate gates[CLASS_COUNT], struct error *err)
{
	AUTO(buf_free) struct buf missing = { 0 };

	filtered &= gates_filter_wanted(best, traits);
	for (int class = 0; class < CLASS_COUNT; class ++) {
		bool wanted = traits->enforcing && traits->gate & 1U << class;

		gates[class] = GATE_NONE;
		if (traits->enforcing && best == GATE_LSM)
			gates[class] = GATE_LSM;
		else if (filtered & 1U << class)
			gates[class] = GATE_SECCOMP;
		else if (wanted && class == CLASS_CONNECT)
			gates[class] = GATE_CGROUP;
		/* A filter that an earlier release made lacks signals, and must go on working. */
		else if (wanted && !(class == CLASS_SIGNAL && filtered))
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

unsigned int gates_missing(const enum gate gates[CLASS_COUNT], const struct profile_traits *traits)
{
	return traits->enforcing ? traits->gate & gates_classes(gates, GATE_NONE) : 0;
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
