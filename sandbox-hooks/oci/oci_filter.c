#include "sandbox-hooks/oci/oci_filter.h"

#include "sandbox-hooks/keeper/filter.h"
#include "sandbox-hooks/keeper/syscalls.h"

#define NOTIFY "SCMP_ACT_NOTIFY"
#define ALLOW "SCMP_ACT_ALLOW"
#define READS (1U << CLASS_READ)
#define SIGNALS (1U << CLASS_SIGNAL)
#define SIGNAL_BITS 0x7f
#define COMMAND_BITS 0xffff

/* What the rules say about one call; "some" rules look at its arguments. */
struct treatment {
	bool allows, allows_some, notifies, notifies_some, refuses, refuses_some;
	bool allowed_by_default;
};

static bool action_allows(const char *action)
{
	return streq(action, ALLOW) || streq(action, "SCMP_ACT_LOG");
}

static cJSON *rule_name(const cJSON *rule, const char *name)
{
	cJSON *item;

	cJSON_ArrayForEach(item, json_get(rule, "names"))
		if (streq(cJSON_GetStringValue(item), name))
			break;
	return item;
}

static struct treatment treatment_of(const cJSON *section, const char *name)
{
	struct treatment found = { .allowed_by_default =
					   action_allows(json_get_str(section, "defaultAction")) };
	const cJSON *rule;

	cJSON_ArrayForEach(rule, json_get(section, "syscalls")) {
		const char *action = json_get_str(rule, "action");
		bool some = cJSON_GetArraySize(json_get(rule, "args")) > 0;

		if (!rule_name(rule, name))
			continue;
		if (action_allows(action))
			*(some ? &found.allows_some : &found.allows) = true;
		else if (streq(action, NOTIFY))
			*(some ? &found.notifies_some : &found.notifies) = true;
		else
			*(some ? &found.refuses_some : &found.refuses) = true;
	}
	return found;
}

/* Those of the row's classes in which the call can take effect unasked. */
static unsigned int row_open_classes(const cJSON *section, const struct syscall_row *row)
{
	struct treatment now = treatment_of(section, row->name);

	if (!now.allows && (now.notifies || now.refuses))
		return 0;
	if (!now.allows && !now.allows_some && !now.allowed_by_default)
		return 0;
	if (row->classes == SIGNALS && now.notifies_some && !now.allows)
		return 0;
	return row->type == CALL_OPEN && now.notifies_some && !now.allows ? READS : row->classes;
}

static cJSON *rule_add(cJSON *rules, const char *name, const char *action)
{
	cJSON *rule = cJSON_CreateObject();

	cJSON_AddItemToObject(rule, "names", cJSON_CreateStringArray(&name, 1));
	cJSON_AddStringToObject(rule, "action", action);
	cJSON_AddItemToArray(rules, rule);
	return rule;
}

static void rule_add_masked(cJSON *rules, const char *name, const char *action, uint8_t argument,
			    unsigned int mask, unsigned int value)
{
	cJSON *test = cJSON_CreateObject();

	cJSON_AddNumberToObject(test, "index", argument - 1);
	cJSON_AddNumberToObject(test, "value", mask);
	cJSON_AddNumberToObject(test, "valueTwo", value);
	cJSON_AddStringToObject(test, "op", "SCMP_CMP_MASKED_EQ");
	cJSON_AddItemToArray(cJSON_AddArrayToObject(rule_add(rules, name, action), "args"), test);
}

/* Divides a call's uses by whether some bits of an argument have a value. */
struct split {
	uint8_t argument;
	unsigned int mask, value;
	bool notifies; /* if they have; otherwise, if they have not */
};

/* A rule cannot say "differs under a mask", so that side takes one rule for each bit. */
static void rules_add_split(cJSON *rules, const char *name, struct split split,
			    bool allowed_by_default)
{
	bool needs_equal = split.notifies || !allowed_by_default;
	bool needs_others = !split.notifies || !allowed_by_default;

	for (unsigned int bit = 1; needs_others && bit <= split.mask; bit <<= 1)
		if (bit & split.mask)
			rule_add_masked(rules, name, split.notifies ? ALLOW : NOTIFY,
					split.argument, bit, ~split.value & bit);
	if (needs_equal)
		rule_add_masked(rules, name, split.notifies ? NOTIFY : ALLOW, split.argument,
				split.mask, split.value);
}

/* This notifies a few uses too many, which the keeper lets pass. */
static struct split signal_split(const struct syscall_row *row)
{
	const struct argument_test test = syscall_test(row);
	unsigned int shared = ~(test.values[0] ^ test.values[1]) & COMMAND_BITS;

	if (test.gates)
		return (struct split){ test.argument, shared, test.values[0] & shared, true };
	return (struct split){ test.argument, SIGNAL_BITS, test.values[0], false };
}

/* Takes the call out of the rules that allow it. With keep_tests each is copied, to notify. */
static void rules_withdraw(cJSON *rules, const char *name, bool keep_tests)
{
	for (int i = cJSON_GetArraySize(rules) - 1; i >= 0; i--) {
		cJSON *rule = cJSON_GetArrayItem(rules, i), *item = rule_name(rule, name);
		cJSON *names = cJSON_GetObjectItemCaseSensitive(rule, "names");

		if (!item || !action_allows(json_get_str(rule, "action")))
			continue;
		if (keep_tests)
			cJSON_AddItemToObject(rule_add(rules, name, NOTIFY), "args",
					      cJSON_Duplicate(json_get(rule, "args"), true));
		cJSON_Delete(cJSON_DetachItemViaPointer(names, item));
		if (!names->child)
			cJSON_DeleteItemFromArray(rules, i);
	}
}

static void row_gate(cJSON *section, cJSON *rules, const struct syscall_row *row,
		     unsigned int classes)
{
	struct treatment now = treatment_of(section, row->name);
	bool unsupported = row->type == CALL_UNSUPPORTED;
	bool whole = now.allows || now.allowed_by_default;

	/* A rule without tests would override one that refuses some arguments. */
	if (now.refuses || (whole && now.refuses_some && !unsupported))
		return;
	rules_withdraw(rules, row->name, !whole && !unsupported);
	if (unsupported)
		cJSON_AddNumberToObject(rule_add(rules, row->name, "SCMP_ACT_ERRNO"), "errnoRet",
					ENOSYS);
	else if (whole && row->type == CALL_OPEN && !(classes & READS))
		rules_add_split(rules, row->name,
				(struct split){ row->flags, OPEN_WRITE_FLAGS, 0, false },
				now.allowed_by_default);
	else if (whole && row->classes == SIGNALS)
		rules_add_split(rules, row->name, signal_split(row), now.allowed_by_default);
	else if (whole)
		rule_add(rules, row->name, NOTIFY);
}

void oci_filter_add(cJSON *section, unsigned int classes, const char *listener_path)
{
	const char *listener = json_get_str(section, "listenerPath");
	cJSON *rules = cJSON_GetObjectItemCaseSensitive(section, "syscalls");

	if (listener && *listener && !streq(listener, listener_path))
		return;
	if (!json_get(section, "defaultAction")) {
		cJSON_AddStringToObject(section, "defaultAction", ALLOW);
		cJSON_AddItemToObject(
			section, "architectures",
			cJSON_CreateStringArray(syscall_abi.oci_names, syscall_abi.oci_name_count));
	}
	cJSON_DeleteItemFromObjectCaseSensitive(section, "listenerPath");
	cJSON_AddStringToObject(section, "listenerPath", listener_path);
	if (!cJSON_IsArray(rules)) {
		cJSON_DeleteItemFromObjectCaseSensitive(section, "syscalls");
		rules = cJSON_AddArrayToObject(section, "syscalls");
	}
	for (const struct syscall_row *row = syscall_rows; row->name; row++)
		if (row_open_classes(section, row) & classes)
			row_gate(section, rules, row, classes);
}

unsigned int oci_filter_classes(const cJSON *section, const char *listener_path)
{
	unsigned int notified = 0, open = 0;

	if (!streq(json_get_str(section, "listenerPath"), listener_path))
		return 0;
	for (const struct syscall_row *row = syscall_rows; row->name; row++) {
		struct treatment now = treatment_of(section, row->name);

		if (now.notifies || now.notifies_some)
			notified |= row->classes;
		/* Use of these is traced, and a configuration written by hand may not know them. */
		if (row->type != CALL_UNSUPPORTED)
			open |= row_open_classes(section, row);
	}
	return notified & ~open;
}
