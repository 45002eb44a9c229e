/* Records as the kernel programs write them, through the decoder. */
#include <stdio.h>

#include "collector/tracer/record.h"
#include "common/linux/host.h"
#include "tests/unit/unit.h"

/* Above any real pid, so that /proc knows none of them. */
#define FIRST 5000000
#define PUT_TEXT(tag, flags, text) put(tag, flags, text, sizeof(text))

static struct {
	struct process_source source;
	struct table processes;
	struct hosts hosts;
	struct decoder decoder;
	struct traced traced;
	struct {
		struct record head;
		char bytes[PARTS_BYTES];
	} record;
} world;

static const struct event *const event = &world.traced.event;

static void begin(enum record_type type, uint32_t pid, uint64_t start)
{
	world.record.head = (struct record){
		.type = type, .size = sizeof(struct record), .pid = pid, .tid = pid, .start = start
	};
}

static void put_argv(const void *data, size_t len)
{
	memcpy((char *)&world.record + world.record.head.size, data, len);
	world.record.head.size += len;
}

static void put(enum part_tag tag, uint8_t flags, const void *data, size_t len)
{
	put_argv(&(struct part){ tag, flags, len }, sizeof(struct part));
	put_argv(data, len);
	world.record.head.parts += sizeof(struct part) + len;
}

static bool decode_bytes(const void *data, size_t len)
{
	struct sandbox_tables tables = { .source = &world.source,
					 .processes = &world.processes,
					 .hosts = &world.hosts };
	struct parsed parsed;

	return record_parse(data, len, &parsed) &&
	       record_decode(&world.decoder, &tables, &parsed, &world.traced);
}

static bool decode(void)
{
	return decode_bytes(&world.record, world.record.head.size);
}

static void exec_begin(uint32_t pid, uint64_t start, const char *exe)
{
	begin(RECORD_EXEC, pid, start);
	put(PART_EXE, 0, exe, strlen(exe) + 1);
	put(PART_PATH, PART_GIVEN, exe, strlen(exe) + 1);
	PUT_TEXT(PART_CWD, 0, "/work");
}

static void exec(uint32_t pid, uint64_t start, const char *exe)
{
	exec_begin(pid, start, exe);
	put_argv("x", 2);
	ck_assert(decode());
}

static void fork_from(uint32_t pid, uint64_t start, struct task_id child)
{
	begin(RECORD_FORK, pid, start);
	put(PART_TASK, 0, &child, sizeof(child));
	ck_assert(!decode());
}

static void world_free(void)
{
	table_free(&world.processes, proc_free);
	hosts_free(&world.hosts);
	decoder_free(&world.decoder);
	process_source_free(&world.source);
	memset(&world, 0, sizeof(world));
}

START_TEST(test_paths)
{
	static const struct {
		const char *given, *base, *path;
		uint8_t flags, base_flags;
	} rows[] = {
		{ "/a/b", NULL, "/a/b", 0, 0 },
		{ "../c//./d", "/a/b", "/a/c/d", PART_GIVEN, 0 },
		{ "/../x/", NULL, "/x", PART_GIVEN, 0 },
		{ "bad-descriptor", NULL, "bad-descriptor", PART_GIVEN, 0 },
		{ "/tmp/end", NULL, ".../tmp/end", PART_CUT, 0 },
		{ "x", "/tmp/end", ".../tmp/end/x", PART_GIVEN, PART_CUT },
	};

	for (size_t i = 0; i < ARRAY_SIZE(rows); i++) {
		begin(RECORD_OPEN, FIRST, 1);
		put(PART_PATH, rows[i].flags, rows[i].given, strlen(rows[i].given) + 1);
		if (rows[i].base)
			put(PART_PATH_BASE, rows[i].base_flags, rows[i].base,
			    strlen(rows[i].base) + 1);
		ck_assert(decode());
		ck_assert_str_eq(event->file.path, rows[i].path);
		ck_assert_int_eq(event->file.resolved == FLAG_FALSE, rows[i].flags == PART_GIVEN);
		ck_assert_int_eq(strlist_has(event->truncated, "file.path"),
				 rows[i].path[0] == '.');
	}
	world_free();
}
END_TEST

START_TEST(test_a_reused_pid_is_another_process)
{
	exec(FIRST, 1, "/bin/parent");
	fork_from(FIRST, 1, (struct task_id){ .pid = FIRST + 1, .start = 2 });
	/* Its exit was lost. */
	exec(FIRST, 9, "/bin/impostor");
	ck_assert_str_eq(event->process->id, "5000000-9");

	exec(FIRST + 1, 2, "/bin/child");
	ck_assert_str_eq(event->process->parent.id, "5000000-1");
	ck_assert_str_eq(event->process->parent.exe, "/bin/parent");
	ck_assert_str_eq(event->process->ancestors.data, "/bin/parent");
	ck_assert_uint_eq(world.processes.count, 2);
	world_free();
}
END_TEST

START_TEST(test_a_chain_of_forks_keeps_one_process_and_the_nearest_ancestors)
{
	exec(FIRST, 1, "/bin/sh");
	for (uint32_t pid = FIRST; pid < FIRST + 1000; pid++) {
		fork_from(pid, 1, (struct task_id){ .pid = pid + 1, .start = 1 });
		begin(RECORD_EXIT, pid, 1);
		world.record.head.value = 3 << 8;
		ck_assert(decode());
		ck_assert_int_eq(event->process->exit_code.value, 3);
	}
	ck_assert_uint_eq(strlist_count(event->process->ancestors), ANCESTORS_MAX);
	ck_assert_uint_eq(world.processes.count, 1);
	world_free();
}
END_TEST

static uint64_t stamp_at_an_open(uint32_t uid)
{
	begin(RECORD_OPEN, FIRST, 1);
	world.record.head.uid = uid;
	PUT_TEXT(PART_PATH, 0, "/file");
	ck_assert(decode());
	return event->process->stamp;
}

START_TEST(test_the_stamp_changes_with_the_process_and_only_then)
{
	exec(FIRST, 1, "/bin/sh");

	uint64_t first = stamp_at_an_open(0);

	ck_assert_uint_eq(stamp_at_an_open(0), first);
	begin(RECORD_STATE, FIRST, 1);
	PUT_TEXT(PART_CWD, 0, "/elsewhere");
	ck_assert(!decode());

	uint64_t moved = stamp_at_an_open(0);

	ck_assert_uint_ne(moved, first);
	ck_assert_str_eq(event->process->cwd, "/elsewhere");
	ck_assert_uint_ne(stamp_at_an_open(1234), moved);
	world_free();
}
END_TEST

START_TEST(test_a_cut_argv_ends_in_a_nul_and_stays_flagged)
{
	exec_begin(FIRST, 1, "/bin/sh");
	world.record.head.flags = RECORD_ARGV_CUT;
	put_argv("sh\0unen", 7);
	ck_assert(decode());
	ck_assert_uint_eq(event->process->argv.len, 8);
	ck_assert_mem_eq(event->process->argv.data, "sh\0unen", 8);
	stamp_at_an_open(0);
	ck_assert(strlist_has(event->truncated, "process.argv"));
	world_free();
}
END_TEST

START_TEST(test_only_an_exec_that_ran_is_restored)
{
	struct process process = { .id = "5000000-1", .exe = "/bin/sh", .cwd = "/work" };
	struct event journalled = { .kind = KIND_EXEC, .result = "ok", .process = &process };

	proc_restore(&world.processes, &journalled);
	process.exe = "/bin/refused";
	journalled = (struct event){
		.kind = KIND_EXEC, .gate = GATE_SECCOMP, .action = ACTION_DENY, .process = &process
	};
	proc_restore(&world.processes, &journalled);
	stamp_at_an_open(0);
	ck_assert_str_eq(event->process->exe, "/bin/sh");

	journalled = (struct event){ .kind = KIND_EXIT, .process = &process };
	proc_restore(&world.processes, &journalled);
	ck_assert_uint_eq(world.processes.count, 0);
	world_free();
}
END_TEST

/* The sanitizers judge the reads; some must decode and some must be refused. */
START_TEST(test_damaged_records_are_refused_or_harmless)
{
	uint64_t seed = 7;
	int events = 0, rounds = 20000;

	for (int round = 0; round < rounds; round++) {
		exec_begin(FIRST + unit_random(&seed, 4), 1, "/bin/sh");
		world.record.head.type = unit_random(&seed, RECORD_TYPES);
		put(PART_TASK, 0, &(struct task_id){ .pid = FIRST + 1 }, sizeof(struct task_id));
		put_argv("sh\0-c", 6);

		size_t len = world.record.head.size - unit_random(&seed, 40) / 39;
		AUTO(free) uint8_t *copy = xalloc(len);

		memcpy(copy, &world.record, len);
		copy[unit_random(&seed, len)] = unit_random(&seed, 256);
		events += decode_bytes(copy, len);
	}
	ck_assert(events > rounds / 10 && events < rounds);
	world_free();
}
END_TEST

START_TEST(test_user_names_follow_the_file)
{
	char path[] = "/tmp/cgwarden-passwd-XXXXXX";
	AUTO(close) int fd = mkstemp(path);

	dprintf(fd, "#old:x:7:7::/:/bin/sh\r\nroot:x:0:0::/:/bin/sh\r\n\ntoor:x:0:0::/:\n+\n");
	ck_assert_str_eq(host_user(path, 0), "root");
	ck_assert_ptr_null(host_user(path, 7));
	dprintf(fd, "late:x:7:7::/:/bin/sh");
	ck_assert_str_eq(host_user(path, 7), "late");
	unlink(path);
}
END_TEST

UNIT_SUITE(tracer, test_paths, test_a_reused_pid_is_another_process,
	   test_a_chain_of_forks_keeps_one_process_and_the_nearest_ancestors,
	   test_the_stamp_changes_with_the_process_and_only_then,
	   test_a_cut_argv_ends_in_a_nul_and_stays_flagged, test_only_an_exec_that_ran_is_restored,
	   test_damaged_records_are_refused_or_harmless, test_user_names_follow_the_file);
