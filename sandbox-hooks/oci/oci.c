#include "sandbox-hooks/oci/oci.h"

#include <sys/un.h>

#include "common/protocol/control.h"
#include "sandbox-hooks/keeper/filter.h"
#include "sandbox-hooks/oci/container.h"
#include "sandbox-hooks/oci/oci_filter.h"

char *oci_own_path(void)
{
	/* A launcher names itself there, since this program may not run without it. */
	const char *launcher = getenv("CGWARDEN");

	return realpath(launcher && *launcher == '/' ? launcher : "/proc/self/exe", NULL);
}

/* Asks the collector about the container, and to enrol it if pid is not 0. */
static int collector_ask(const char *state, const struct container_source *container, int64_t pid,
			 cJSON **reply, struct error *err)
{
	AUTO(free) char *listener = xprintf("%s/" CONTROL_SOCKET, state);
	const cJSON *filter = json_get(json_get(container->config, "linux"), "seccomp");
	struct message message = { .type = MESSAGE_CONTAINER, .pid = pid };
	AUTO(arena_free) struct arena arena = { 0 };
	int ret = container_describe(&arena, container, &message, err);

	if (ret)
		return ret;
	message.seccomp = oci_filter_classes(filter, listener);
	return control_tell(state, &message, reply, err);
}

int oci_enrol(const char *state, const struct buf *container_state, struct error *err)
{
	AUTO(cJSON_Delete) cJSON *given = NULL, *config = NULL, *reply = NULL;
	int ret = json_parse(buf_str(container_state), container_state->len, &given, NULL);
	struct container_source container = { .id = json_get_str(given, "id"),
					      .bundle = json_get_str(given, "bundle"),
					      .annotated = given };
	AUTO(free)
	char *path = xprintf("%s/config.json", container.bundle ? container.bundle : ".");
	int64_t pid = json_get_int(given, "pid", 0);

	if (ret || !container.id || pid <= 0)
		return error_set(
			err, -EINVAL,
			"standard input is not a container's state, with id and pid: run this as a createRuntime hook");
	if (container_is_pause(given))
		return 0;
	/* A runtime can be given its configuration under another name; we then know of no filter.
	 */
	ret = oci_document_read(path, &config, err);
	if (ret && ret != -ENOENT)
		return ret;
	container.config = config;
	ret = collector_ask(state, &container, pid, &reply, err);
	if (!ret && !json_get(reply, "sandbox") &&
	    streq(json_get_str(json_get(given, "annotations"), OCI_WATCH_ANNOTATION), "true"))
		log_line(
			"container %s is not watched: no entry under \"sandboxes\" in the configuration matches it",
			container.id);
	return ret;
}

/* The next number in a JSON text that is known to be valid. */
static const char *number_next(const char *text)
{
	while (*text && !strchr("-0123456789", *text)) {
		if (*text++ != '"')
			continue;
		while (*text != '"')
			text += *text == '\\' ? 2 : 1;
		text++;
	}
	return text;
}

/* Limits and masks use all 64 bits, which a double would round: each number keeps its digits. */
static void numbers_keep(cJSON *value, const char **text)
{
	for (; value; value = value->next) {
		size_t len;

		numbers_keep(value->child, text);
		if (!cJSON_IsNumber(value))
			continue;
		*text = number_next(*text);
		len = strspn(*text, "+-.0123456789Ee");
		value->type = cJSON_Raw;
		value->valuestring = xstrndup(*text, len);
		*text += len;
	}
}

/* The member of that name, made if it is absent or null. */
static cJSON *member_ensure(cJSON *object, const char *key, int type)
{
	cJSON *member = cJSON_GetObjectItemCaseSensitive(object, key);

	if (member && member->type == type)
		return member;
	cJSON_DeleteItemFromObjectCaseSensitive(object, key);
	return type == cJSON_Array ? cJSON_AddArrayToObject(object, key) :
				     cJSON_AddObjectToObject(object, key);
}

static bool hooks_have_ours(const cJSON *hooks)
{
	const cJSON *stage, *hook;

	cJSON_ArrayForEach(stage, hooks)
		cJSON_ArrayForEach(hook, stage)
			if (streq(cJSON_GetStringValue(
					  cJSON_GetArrayItem(json_get(hook, "args"), 1)),
				  "oci-hook"))
				return true;
	return false;
}

static int hook_add(cJSON *config, const char *state, struct error *err)
{
	const char *args[] = { "cgwarden", "oci-hook", "--state", state };
	cJSON *hooks = member_ensure(config, "hooks", cJSON_Object), *hook;
	AUTO(free) char *self = oci_own_path();

	if (hooks_have_ours(hooks))
		return 0;
	if (!self)
		return error_set(err, -errno, "cannot find this program: %s; is /proc mounted?",
				 strerror(errno));
	hook = cJSON_CreateObject();
	cJSON_AddStringToObject(hook, "path", self);
	cJSON_AddItemToObject(hook, "args", cJSON_CreateStringArray(args, ARRAY_SIZE(args)));
	cJSON_AddItemToArray(member_ensure(hooks, "createRuntime", cJSON_Array), hook);
	return 0;
}

static int gate_add(cJSON *config, const char *state, unsigned int classes, struct error *err)
{
	AUTO(free) char *listener = xprintf("%s/" CONTROL_SOCKET, state);
	cJSON *linux_section = member_ensure(config, "linux", cJSON_Object);

	if (strlen(listener) >= sizeof(((struct sockaddr_un *)NULL)->sun_path))
		return error_set(
			err, -ENAMETOOLONG,
			"%s is too long for a runtime to connect to: use a shorter state folder",
			listener);
	oci_filter_add(member_ensure(linux_section, "seccomp", cJSON_Object), classes, listener);
	return 0;
}

static int config_amend(cJSON *config, const char *state, const char *bundle, struct error *err)
{
	cJSON *annotations = member_ensure(config, "annotations", cJSON_Object);
	const struct container_source container = { NULL, bundle, config, config };
	AUTO(cJSON_Delete) cJSON *reply = NULL;
	unsigned int classes;
	int ret;

	if (container_is_pause(config))
		return 0;
	/* Choosing this runtime is the request to be watched, as Docker passes no annotations. */
	if (!json_get(annotations, OCI_WATCH_ANNOTATION))
		cJSON_AddStringToObject(annotations, OCI_WATCH_ANNOTATION, "true");
	ret = collector_ask(state, &container, 0, &reply, err);
	if (!ret)
		ret = hook_add(config, state, err);
	classes = classes_from_json(json_get(reply, "seccomp"));
	return ret || !classes ? ret : gate_add(config, state, classes, err);
}

int oci_prepare(const char *state, const char *bundle, const struct buf *config, struct buf *out,
		struct error *err)
{
	AUTO(cJSON_Delete) cJSON *document = NULL;
	const char *digits = buf_str(config);
	AUTO(free) char *text = NULL;
	int ret = json_parse(digits, config->len, &document, err);

	if (ret)
		return error_prefix(err, ret, "the container's config.json");
	if (!json_get_str(document, "ociVersion"))
		return error_set(
			err, -EINVAL,
			"standard input has no ociVersion: give a container's config.json");
	numbers_keep(document, &digits);
	ret = config_amend(document, state, bundle, err);
	if (ret)
		return ret;
	text = cJSON_PrintUnformatted(document);
	buf_printf(out, "%s\n", text);
	return 0;
}
