#include "collector/control/policy_orders.h"

static int serial_reply(struct operation *operation)
{
	json_int(&operation->reply, "serial", operation->sandboxes->settings->fleet.content.serial);
	return operation->job_result;
}

/* Settings change only at the end of a job of this queue, so a job's work may read them. */
static void policy_store(void *context)
{
	struct operation *operation = context;
	const struct sandboxes *all = operation->sandboxes;

	if (all->settings->fleet.text.len)
		operation->job_result = fleet_policy_store(
			all->options->state, all->settings->fleet.text.data, &operation->err);
}

/* It is stored only once it is in force, so that the next collector never finds one that fails. */
static void reload_done(void *context, int result, const struct error *err)
{
	struct operation *operation = context;
	AUTO(free) char *reason = NULL;

	if (!result) {
		operation_continue(operation, operation->scope->changes, NULL, policy_store,
				   serial_reply);
		return;
	}
	operation->err = *err;
	reason = xprintf("a policy from the hub was refused: %s", err->text);
	if (result != -ECANCELED)
		recorder_gap(operation->sandboxes->recorder, NULL, reason);
	operation_settle(operation, result);
}

static void labels_pin(void *context)
{
	struct operation *operation = context;

	operation->job_result = fleet_labels_pin(operation->sandboxes->options->state,
						 operation->message.info.labels, &operation->err);
}

static int policy_offer(struct operation *operation)
{
	if (operation->job_result)
		return operation->job_result;
	/* The link asks again after a policy came into force but could not be stored. */
	if (!operation->message.policy)
		return operation_continue(operation, operation->scope->changes, NULL, policy_store,
					  serial_reply);
	reload_request(operation->scope->reloader, "hub", operation->message.policy, reload_done,
		       operation);
	return OPERATION_WAITS;
}

int order_policy(struct operation *operation)
{
	if (operation->message.info.labels.len > SANDBOX_LABELS_MAX)
		return error_set(&operation->err, -EINVAL,
				 "too many labels: the limit is %d bytes in all",
				 SANDBOX_LABELS_MAX);
	return operation_continue(operation, operation->scope->changes, NULL, labels_pin,
				  policy_offer);
}
