#include "sandbox-hooks/oci/engines.h"

#include <fcntl.h>

#include "common/base/file.h"
#include "common/base/text.h"
#include "sandbox-hooks/oci/document.h"
#include "sandbox-hooks/oci/oci.h"

#define DOCKER_SETTINGS "/etc/docker/daemon.json"
#define CONTAINERD_SETTINGS "/etc/containerd/config.toml"
#define POD_ANNOTATIONS "pod_annotations = [\"cgwarden.io/*\"]"

static bool is_installed(const char *program)
{
	static const char *const folders[] = { "/usr/bin", "/usr/sbin", "/usr/local/bin" };

	for (size_t i = 0; i < ARRAY_SIZE(folders); i++) {
		AUTO(free) char *path = xprintf("%s/%s", folders[i], program);

		if (!access(path, X_OK))
			return true;
	}
	return false;
}

static bool docker_check(const char *self, struct error *detail)
{
	AUTO(cJSON_Delete) cJSON *settings = NULL;
	int ret = oci_document_read(DOCKER_SETTINGS, &settings, detail);
	const cJSON *runtime;

	if (ret && ret != -ENOENT)
		return false;
	cJSON_ArrayForEach(runtime, json_get(settings, "runtimes")) {
		const char *path = json_get_str(runtime, "path");

		if (!path || !runtime->string || !skip_prefix(path_basename(path), "cgwarden-"))
			continue;
		if (*path == '/' && access(path, X_OK)) {
			error_set(detail, 0,
				  DOCKER_SETTINGS " names %s, which is not there: write %s-runc",
				  path, self);
			return false;
		}
		error_set(detail, 0, "docker run --runtime %s", runtime->string);
		return true;
	}
	error_set(detail, 0,
		  "add \"runtimes\": {\"cgwarden\": {\"path\": \"%s-runc\"}} to " DOCKER_SETTINGS
		  ", and reload Docker",
		  self);
	return false;
}

/* Podman needs no set-up, because it takes a runtime by its path. */
static bool podman_check(const char *self, struct error *detail)
{
	AUTO(free) char *wrapper = xprintf("%s-%s", self, is_installed("crun") ? "crun" : "runc");

	if (access(wrapper, X_OK)) {
		error_set(detail, 0, "%s is not there: run \"make install\"", wrapper);
		return false;
	}
	error_set(detail, 0, "podman --runtime %s run", wrapper);
	return true;
}

/* Its settings are TOML, and may import other files, so this only looks for the two lines. */
static bool containerd_check(const char *self, struct error *detail)
{
	AUTO(buf_free) struct buf settings = { 0 };

	file_read(AT_FDCWD, CONTAINERD_SETTINGS, OCI_DOCUMENT_MAX, &settings);
	if (!strstr(buf_str(&settings), "cgwarden-runc")) {
		error_set(detail, 0,
			  "add to " CONTAINERD_SETTINGS ", under its table of runtimes: cgwarden = "
			  "{runtime_type = \"io.containerd.runc.v2\", " POD_ANNOTATIONS
			  ", options = {BinaryName = \"%s-runc\"}}, with SystemdCgroup as for runc",
			  self);
		return false;
	}
	if (!strstr(settings.data, "cgwarden.io/")) {
		error_set(detail, 0,
			  "pods cannot choose a profile: add " POD_ANNOTATIONS
			  " to the cgwarden runtime in " CONTAINERD_SETTINGS);
		return false;
	}
	error_set(detail, 0, "a pod opts in with runtimeClassName");
	return true;
}

int engines_check(engine_verdict *verdict, void *context)
{
	static const struct {
		const char *name, *program;
		bool (*check)(const char *self, struct error *detail);
	} engines[] = { { "docker", "dockerd", docker_check },
			{ "podman", "podman", podman_check },
			{ "kubernetes", "kubelet", containerd_check } };
	AUTO(free) char *self = oci_own_path();
	int count = 0;

	for (size_t i = 0; self && i < ARRAY_SIZE(engines); i++) {
		struct error detail;
		bool ready;

		if (!is_installed(engines[i].program))
			continue;
		ready = engines[i].check(self, &detail);
		verdict(context, engines[i].name, ready, detail.text);
		count++;
	}
	return count;
}
