#include "hub/link/bundles.h"

#include <fcntl.h>

#include "common/base/file.h"

#define BUNDLE_FILE LINK_FOLDER "/hub.bundle"
#define WANTED_MAX 10
#define BUNDLE_RETRY (10 * NS_PER_SEC)
/* More could not fit into the largest body, and would only fill the disk first. */
#define RECORDS_MAX (4 << 20)

/* -ENOENT and -EFBIG are final. After any other failure, a later try may succeed. */
static int bundle_make(const struct hub_link *link, const struct bundle_order *order,
		       struct buf *bundle, struct error *err)
{
	AUTO(free) char *path = xprintf("%s/" BUNDLE_FILE, link->state);
	struct bundle_result result;
	int ret = -EFBIG;

	if (!order->sandbox)
		return error_set(err, -ENOENT, "the journal no longer has it");
	if (order->sandbox->tally.records <= RECORDS_MAX) {
		ret = bundle_write(order, path, &result, err);
		if (ret)
			return -EIO;
		ret = file_read(AT_FDCWD, path, HUB_BODY_MAX, bundle);
		unlink(path);
	}
	if (ret == -EFBIG)
		return error_set(err, ret,
				 "it is over %d MiB; \"cgwarden bundle\" can make it here",
				 HUB_BODY_MAX >> 20);
	return ret ? error_set(err, -EIO, "cannot read %s: %s", path, strerror(-ret)) : 0;
}

static int bundles_send(struct bundle_sender *sender, struct hub_client *client, struct error *err)
{
	struct hub_link *link = sender->link;
	AUTO(free) char *folder = folder_find(link->state);
	AUTO(segments_free) struct segments segments = { 0 };
	AUTO(census_free) struct census census = { 0 };
	int ret = folder_list(folder, &segments, err);

	for (size_t i = 0; !ret && i < segments.count; i++)
		ret = census_add(&census, folder, segments.numbers[i], err);
	STRLIST_EACH(id, strlist_of(&sender->wanted)) {
		const struct bundle_order order = { folder,
						    table_get(&census.sandboxes, STR_KEY(id)),
						    &link->key, link->reduce };
		AUTO(free) char *name = xprintf("bundles/%s", id);
		AUTO(buf_free) struct buf bundle = { 0 };

		if (ret || link->reports.stopping)
			break;
		ret = bundle_make(link, &order, &bundle, err);
		if (!ret)
			ret = hub_post(client, name, &bundle, NULL, err);
		/* No later try would do better, and an empty one tells the hub to stop asking. */
		if (ret == -ENOENT || ret == -EFBIG || ret == -EMSGSIZE) {
			log_line("hub: it gets no bundle of sandbox %s: %s", id, err->text);
			buf_truncate(&bundle, 0);
			ret = hub_post(client, name, &bundle, NULL, err);
		}
		link->accepted += !ret;
	}
	return ret;
}

static void *bundles_run(void *context)
{
	struct bundle_sender *sender = context;
	struct hub_link *link = sender->link;
	struct hub_client client = hub_client_like(&link->model, &link->reports);
	struct error err;
	int ret = bundles_send(sender, &client, &err);

	hub_client_close(&client);
	if (ret && !link->reports.stopping) {
		log_line("hub: cannot send a bundle yet: %s", err.text);
		/* A drain that went on would be asked for the same bundle again and again. */
		if (link->draining)
			link->reports.stopping = true;
		sink_sleep(&link->calls, BUNDLE_RETRY);
	}
	sender->finished = true;
	link->report_wanted = true;
	return NULL;
}

void bundles_offer(struct bundle_sender *sender, const cJSON *ids)
{
	const cJSON *id;
	int room = WANTED_MAX;

	if (sender->has_thread && !sender->finished)
		return;
	bundles_await(sender);
	cJSON_ArrayForEach(id, ids) {
		const char *text = cJSON_GetStringValue(id);

		/* It becomes part of a URL. */
		if (text && *text && !text[strspn(text, "0123456789abcdef")] && room-- > 0)
			strlist_add(&sender->wanted, text);
	}
	sender->finished = false;
	sender->has_thread =
		sender->wanted.len && !thread_start(&sender->thread, bundles_run, sender);
}

void bundles_await(struct bundle_sender *sender)
{
	if (sender->has_thread)
		pthread_join(sender->thread, NULL);
	sender->has_thread = false;
	buf_free(&sender->wanted);
}
