#include "rules/tuning/pattern.h"

#include "common/base/text.h"
#include "tests/unit/unit.h"

static const char *derived(struct arena *arena, struct file_history *history, struct table *paths)
{
	AUTO(buf_free) struct buf patterns = { 0 };
	AUTO(buf_free) struct buf text = { 0 };

	patterns_derive(history, paths, true, &patterns);
	strlist_join(&text, strlist_of(&patterns), ' ');
	file_history_free(history);
	table_free(paths, NULL);
	return arena_strdup(arena, buf_str(&text));
}

/* The pattern for one path, of which the part up to gone was deleted afterwards. */
static const char *pattern_of(struct arena *arena, const char *path, const char *gone)
{
	struct file_history history = { 0 };
	struct table paths = { 0 };

	file_history_note_home(&history, "/tmp/job-4711/work");
	file_history_note_found(&history, "/srv/2026/input");
	strlist_add(&history.commands, "cp x /data/run-123/x");
	table_put(&history.agents, STR_KEY("robot"), &history);
	file_history_note_write(&history, path);
	if (gone)
		file_history_note_gone(&history, gone[0] ? gone : path, false);
	table_put(&paths, STR_KEY(path), &paths);
	return derived(arena, &history, &paths);
}

START_TEST(made_up_names_become_wildcards_and_others_stay)
{
	static const char *const cases[][3] = {
		{ "/tmp/job-4711/work/output.txt", NULL, "/tmp/job-4711/work/output.txt" },
		{ "/srv/2026/README.md", NULL, "/srv/2026/README.md" },
		{ "/data/run-123/template.html", NULL, "/data/run-123/template.html" },
		{ "/w/MainActivity.class", NULL, "/w/MainActivity.class" },
		{ "/w/python3.11/part2.o", NULL, "/w/python3.11/part2.o" },
		{ "/w/scratch.txt", "", "/w/scratch.txt" },
		{ "/w/.git/config.lock", "", "/w/.git/config.lock" },
		{ "/tmp/ccAbC1x3.s", "", "/tmp/cc??????.s" },
		{ "/tmp/tmp.Zx81kQpLm0", NULL, "/tmp/tmp.??????????" },
		{ "/tmp/tmpab_cdefg/out", NULL, "/tmp/tmp???????\?/out" },
		{ "/tmp/pip-build-abcdefgh/a/b", "/tmp/pip-build-abcdefgh",
		  "/tmp/pip-build-???????\?/**" },
		{ "/w/node_modules/a/b", "/w/node_modules", "/w/node_modules/**" },
		{ "/w/sedkqpzxw", "", "/w/sed??????" },
		{ "/w/out.31337", NULL, "/w/out.*" },
		{ "/w/log-2026-12-25T10.txt", NULL, "/w/log-*-*-*T*.txt" },
		{ "/w/0c5d7b1e-52f6-4d0b-abcd-3f1d2b8e6c44.json", NULL, "/w/*-*-*-*-*.json" },
		{ "/w/objects/3f/9a6c0e1b2d", NULL, "/w/objects/?\?/??????????" },
		{ "/tmp/31337", "", "/tmp/?????" },
		{ "/w/output31337", "", "/w/output*" },
		{ "/w/#", NULL, "/w/#*" },
		{ "/w/#1234567", "", "/w/#*" },
		{ "/w/a.js.tmp.812.9f3c", "", "/w/a.js.tmp.*" },
		{ "/w/snapshot-bash-1766742000123-kqzabe.sh", NULL, "/w/snapshot-bash-*" },
		{ "/w/ses_4a7Bc9XyZ1ffeKq2Lm8Np.json", NULL, "/w/ses_*" },
		{ "/h/.robot/sessions/a", NULL, "/h/.robot/**" },
		{ "/h/.local/robot/a", NULL, "/h/.local/robot/**" },
		{ "/tmp/robot-ab-cwd", "", "/tmp/robot*" },
		{ "/w/src/robot/a.c", NULL, "/w/src/robot/a.c" },
		{ "/proc/12/task/13/comm", NULL, "/proc/*/task/*/comm" },
		{ "/w/a*b\n\xff\xc3\xa9", NULL, "/w/a?b??\xc3\xa9" },
	};
	AUTO(arena_free) struct arena arena = { 0 };

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++)
		ck_assert_str_eq(pattern_of(&arena, cases[i][0], cases[i][1]), cases[i][2]);
}
END_TEST

static const char *name_make(struct arena *arena, const char *shape, const char *alphabet,
			     uint64_t *seed)
{
	char *name = arena_strdup(arena, shape);

	for (char *at = name; (at = strchr(at, '#'));)
		*at = alphabet[unit_random(seed, strlen(alphabet))];
	return name;
}

START_TEST(a_temporary_name_matches_its_next_form)
{
	static const char libc[] = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789";
	static const char python[] = "abcdefghijklmnopqrstuvwxyz0123456789_";
	static const char *const shapes[][2] = {
		{ "/tmp/cc######.o", libc },
		{ "/tmp/cc######.cdtor.c", libc },
		{ "/tmp/tmp.##########", libc },
		{ "/w/sed######", libc },
		{ "/w/objects/tmp_obj_######", libc },
		{ "/w/.git/t######", libc },
		{ "/w/st######", libc },
		{ "/w/.file.txt.######", libc },
		{ "/tmp/sh-thd.######", libc },
		{ "/tmp/########", python },
		{ "/w/tmp########.json", python },
		{ "/tmp/pip-unpack-########", python },
		{ "/tmp/tmp########cacert.pem", python },
		{ "/w/x.pyc.###############", "0123456789" },
	};
	AUTO(arena_free) struct arena arena = { 0 };
	uint64_t seed = 3;

	for (size_t i = 0; i < ARRAY_SIZE(shapes); i++) {
		int misses = 0;

		for (int round = 0; round < 1000; round++) {
			const char *seen = name_make(&arena, shapes[i][0], shapes[i][1], &seed);

			misses += !glob_match_path(
				pattern_of(&arena, seen, ""),
				name_make(&arena, shapes[i][0], shapes[i][1], &seed));
		}
		ck_assert_msg(misses <= 10, "%s: %d of 1000 missed", shapes[i][0], misses);
	}
}
END_TEST

START_TEST(a_crowded_folder_is_taken_whole_but_never_the_workspace)
{
	AUTO(arena_free) struct arena arena = { 0 };
	struct file_history history = { 0 };
	struct table paths = { 0 };
	const char *text;

	file_history_note_home(&history, "/srv/jobs/work");
	for (int i = 0; i < 80; i++) {
		const char *path =
			arena_printf(&arena, "/srv/jobs/work/%sf%d", i % 2 ? "build/obj/" : "", i);

		table_put(&paths, STR_KEY(path), &paths);
	}
	text = derived(&arena, &history, &paths);
	ck_assert_contains(text,
			   "/srv/jobs/work/build/obj/** /srv/jobs/work/f0 /srv/jobs/work/f10 ");
}
END_TEST

UNIT_SUITE(pattern, made_up_names_become_wildcards_and_others_stay,
	   a_temporary_name_matches_its_next_form,
	   a_crowded_folder_is_taken_whole_but_never_the_workspace);
