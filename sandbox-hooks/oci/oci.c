#include "sandbox-hooks/oci/oci.h"

#include <fcntl.h>
#include <limits.h>
#include <sys/un.h>

#include "common/base/file.h"
#include "common/protocol/control.h"
#include "sandbox-hooks/keeper/filter.h"
#include "sandbox-hooks/oci/oci_filter.h"

#define LONG_ID_DIGITS 64
#define SHORT_ID_DIGITS 12

/* Where containerd, CRI-O and Podman say these things. */
static const struct {
	const char *member;
	const char *annotations[3];
} details[] = {
	{ "image",
	  { "io.kubernetes.cri.image-name", "io.kubernetes.cri-o.ImageName",
	    "org.opencontainers.image.ref.name" } },
	{ "pod", { "io.kubernetes.cri.sandbox-name", "io.kubernetes.pod.name" } },
	{ "namespace", { "io.kubernetes.cri.sandbox-namespace", "io.kubernetes.pod.namespace" } },
};

static const char *runtime_of(const cJSON *annotations)
{
	const char *manager = json_get_str(annotations, "io.container.manager");

	if (manager)
		return streq(manager, "libpod") ? "podman" : manager;
	return json_get(annotations, "io.kubernetes.cri.container-type") ? "containerd" : NULL;
}

static void container_describe(struct buf *request, const char *id, const cJSON *annotations)
{
	const char *name = json_get_str(annotations, "cgwarden.io/name");
	bool long_id = strspn(id, "0123456789abcdef") == LONG_ID_DIGITS;

	if (name)
		json_str(request, "name", name);
	else
		json_strn(request, "name", id, long_id ? SHORT_ID_DIGITS : strlen(id));
	json_open(request, "container");
	json_str(request, "id", id);
	json_str(request, "runtime", runtime_of(annotations));
	for (size_t i = 0; i < ARRAY_SIZE(details); i++) {
		const char *const *keys = details[i].annotations, *value = NULL;

		for (size_t k = 0; !value && k < ARRAY_SIZE(details[i].annotations) && keys[k]; k++)
			value = json_get_str(annotations, keys[k]);
		json_str(request, details[i].member, value);
	}
	json_close(request);
}

static void request_begin(struct buf *request, const cJSON *annotations)
{
	json_open(request, NULL);
	json_str(request, "op", "container");
	if (cJSON_IsObject(annotations))
		json_value(request, "annotations", annotations);
	else
		json_raw(request, "annotations", "{}");
}

static unsigned int bundle_classes(const char *state, const char *bundle)
{
	AUTO(free) char *path = xprintf("%s/config.json", bundle ? bundle : ".");
	AUTO(free) char *listener = xprintf("%s/" CONTROL_SOCKET, state);
	AUTO(cJSON_Delete) cJSON *config = NULL;
	AUTO(buf_free) struct buf text = { 0 };

	if (file_read(AT_FDCWD, path, OCI_DOCUMENT_MAX, &text) ||
	    json_parse(buf_str(&text), text.len, &config, NULL))
		return 0;
	return oci_filter_classes(json_get(json_get(config, "linux"), "seccomp"), listener);
}

int oci_enrol(const char *state, const struct buf *container_state, struct error *err)
{
	AUTO(cJSON_Delete) cJSON *container = NULL, *reply = NULL;
	AUTO(buf_free) struct buf request = { 0 };
	const cJSON *annotations;
	const char *id;
	int ret = json_parse(buf_str(container_state), container_state->len, &container, NULL);

	id = json_get_str(container, "id");
	if (ret || !id || json_get_int(container, "pid", 0) <= 0)
		return error_set(
			err, -EINVAL,
			"standard input is not a container's state, with id and pid: run this as a createRuntime hook");
	annotations = json_get(container, "annotations");
	request_begin(&request, annotations);
	json_int(&request, "pid", json_get_int(container, "pid", 0));
	container_describe(&request, id, annotations);
	classes_to_json(&request, "seccomp",
			bundle_classes(state, json_get_str(container, "bundle")));
	json_close(&request);
	ret = control_ask(state, request.data, &reply, err);
	if (!ret && !json_get(reply, "sandbox") &&
	    streq(json_get_str(annotations, OCI_WATCH_ANNOTATION), "true"))
		log_line(
			"container %s is not watched: no entry under \"sandboxes\" in the configuration matches it",
			id);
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
	char self[PATH_MAX];

	if (hooks_have_ours(hooks))
		return 0;
	if (!realpath("/proc/self/exe", self))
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

static int config_amend(cJSON *config, const char *state, struct error *err)
{
	cJSON *annotations = member_ensure(config, "annotations", cJSON_Object);
	AUTO(buf_free) struct buf request = { 0 };
	AUTO(cJSON_Delete) cJSON *reply = NULL;
	unsigned int classes;
	int ret;

	/* Choosing this runtime is the request to be watched; not every engine passes annotations.
	 */
	if (!json_get(annotations, OCI_WATCH_ANNOTATION))
		cJSON_AddStringToObject(annotations, OCI_WATCH_ANNOTATION, "true");
	request_begin(&request, annotations);
	json_close(&request);
	ret = control_ask(state, request.data, &reply, err);
	if (!ret)
		ret = hook_add(config, state, err);
	classes = classes_from_json(json_get(reply, "seccomp"));
	return ret || !classes ? ret : gate_add(config, state, classes, err);
}

int oci_prepare(const char *state, const struct buf *config, struct buf *out, struct error *err)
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
	ret = config_amend(document, state, err);
	if (ret)
		return ret;
	text = cJSON_PrintUnformatted(document);
	buf_printf(out, "%s\n", text);
	return 0;
}
