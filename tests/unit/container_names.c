#include "collector/sandboxes/container_names.h"
#include "tests/unit/unit.h"

#define ID "0123456789abcdef0123456789abcdef0123456789abcdef0123456789abcdef"
#define SHORT_ID "0123456789ab"
#define POD "12345678-1234-1234-1234-123456789abc"

START_TEST(runtimes_are_recognised)
{
	static const struct {
		const char *cgroup, *name, *runtime, *id, *pod;
	} rows[] = {
		{ "/system.slice/docker-" ID ".scope", SHORT_ID, "docker", ID, NULL },
		{ "/docker/" ID, SHORT_ID, "docker", ID, NULL },
		{ "/machine.slice/libpod-" ID ".scope/container", SHORT_ID, "podman", ID, NULL },
		{ "/kubepods.slice/kubepods-burstable.slice/kubepods-burstable-pod12345678_1234_1234_1234_123456789abc.slice/cri-containerd-" ID
		  ".scope",
		  SHORT_ID, "containerd", ID, POD },
		{ "/kubepods/besteffort/pod" POD "/crio-" ID, SHORT_ID, "cri-o", ID, POD },
		{ "/kubepods/pod" POD "/" ID, SHORT_ID, NULL, ID, POD },
		{ "/system.slice/agent.service", "agent.service", "systemd", NULL, NULL },
		{ "/libpod-conmon-" ID, "libpod-conmon-" ID, NULL, NULL, NULL },
		{ "/agents/a" ID, "a" ID, NULL, NULL, NULL },
	};

	for (size_t i = 0; i < ARRAY_SIZE(rows); i++) {
		AUTO(arena_free) struct arena arena = { 0 };
		struct sandbox_info info = { 0 };

		container_names_fill(&arena, rows[i].cgroup, &info);
		ck_assert_pstr_eq(info.name, rows[i].name);
		ck_assert_pstr_eq(info.container.runtime, rows[i].runtime);
		ck_assert_pstr_eq(info.container.id, rows[i].id);
		ck_assert_pstr_eq(info.container.pod, rows[i].pod);
	}
}
END_TEST

UNIT_SUITE(container_names, runtimes_are_recognised);
