#include "rules/sigma/fields.h"

#include "common/base/json.h"
#include "common/base/text.h"
#include "common/record/command.h"

#define VIEWS_NET (BIT(VIEW_CONNECT) | BIT(VIEW_LISTEN))
#define VIEWS_PROCESS (VIEWS_ALL & ~BIT(VIEW_USAGE))
#define VIEWS_PLACED (VIEWS_FILE | BIT(VIEW_EXEC) | VIEWS_NET)

static const struct {
	enum kind kind;
	enum access access;
	const char *category;
} views[VIEW_COUNT] = {
	[VIEW_EXEC] = { KIND_EXEC, ACCESS_NONE, "process_creation" },
	[VIEW_EXIT] = { KIND_EXIT, ACCESS_NONE, "process_termination" },
	[VIEW_READ] = { KIND_OPEN, ACCESS_READ, "file_access" },
	[VIEW_WRITE] = { KIND_OPEN, ACCESS_WRITE, "file_event" },
	[VIEW_DELETE] = { KIND_DELETE, ACCESS_NONE, "file_delete" },
	[VIEW_RENAME] = { KIND_RENAME, ACCESS_NONE, "file_rename" },
	[VIEW_CHANGE] = { KIND_CHANGE, ACCESS_NONE, "file_change" },
	[VIEW_CONNECT] = { KIND_CONNECT, ACCESS_NONE, "network_connection" },
	[VIEW_LISTEN] = { KIND_LISTEN, ACCESS_NONE, "network_listen" },
	[VIEW_DNS] = { KIND_DNS, ACCESS_NONE, "dns_query" },
	[VIEW_PRIVILEGE] = { KIND_PRIVILEGE, ACCESS_NONE, "privilege_use" },
	[VIEW_USAGE] = { KIND_USAGE, ACCESS_NONE, "sandbox_usage" },
};

enum view view_of(const struct event *event)
{
	enum view view = 0;

	if (event->kind == KIND_OPEN)
		return event->file.access == ACCESS_WRITE ? VIEW_WRITE : VIEW_READ;
	while (view < VIEW_COUNT && views[view].kind != event->kind)
		view++;
	return view;
}

struct event view_event(enum view view)
{
	return (struct event){ .kind = views[view].kind, .file.access = views[view].access };
}

const char *sigma_category(const struct event *event)
{
	enum view view = view_of(event);

	return view < VIEW_COUNT ? views[view].category : NULL;
}

unsigned int category_views(const char *category, struct error *err)
{
	const char *names[VIEW_COUNT + 2] = { [VIEW_COUNT] = "file_modification" };

	for (enum view view = 0; view < VIEW_COUNT; view++)
		names[view] = views[view].category;

	int found = word_index(category, names);

	if (found < 0) {
		word_unknown(err, "category", category, names);
		return 0;
	}
	if (found == VIEW_COUNT)
		return VIEWS_MODIFY;
	return found == VIEW_READ ? VIEWS_OPEN : BIT(found);
}

static void add_span(struct slot *slot, const char *text, size_t len)
{
	if (slot->values.count < VALUES_MAX)
		slot->values.items[slot->values.count++] = (struct span){ text, len };
}

static void add_text(struct slot *slot, const char *text)
{
	if (text)
		add_span(slot, text, strlen(text));
}

static void add_buffer(struct slot *slot)
{
	add_span(slot, buf_str(&slot->text), slot->text.len);
}

static void add_bool(struct slot *slot, bool value)
{
	add_text(slot, value ? "true" : "false");
}

static void add_number(struct slot *slot, int64_t value)
{
	buf_add_int(&slot->text, value);
	add_buffer(slot);
}

static void add_programs(struct slot *slot, const char *exe, const char *invoked,
			 const char *script)
{
	add_text(slot, exe);
	if (!streq(invoked, exe))
		add_text(slot, invoked);
	add_text(slot, script);
}

static const char *first_text(struct subject *subject, enum sigma_field id)
{
	const struct values *values = subject_values(subject, (struct field_ref){ .id = id });

	return values->count ? values->items[0].text : NULL;
}

static void fill_keywords(struct subject *subject, struct slot *slot)
{
	static const enum sigma_field searched[] = {
		SF_IMAGE,     SF_COMMAND_LINE, SF_PARENT_IMAGE, SF_PARENT_COMMAND_LINE,
		SF_DIRECTORY, SF_USER,	       SF_TARGET,	SF_SOURCE,
		SF_IP,	      SF_HOST,	       SF_SOCKET,	SF_QUERY,
		SF_CALL,
	};

	for (size_t i = 0; i < ARRAY_SIZE(searched); i++) {
		const struct values *values =
			subject_values(subject, (struct field_ref){ .id = searched[i] });

		for (size_t j = 0; j < values->count; j++)
			add_span(slot, values->items[j].text, values->items[j].len);
	}
}

static void fill_kind(struct subject *subject, struct slot *slot)
{
	add_text(slot, kind_names[subject->event->kind]);
}

static void fill_time(struct subject *subject, struct slot *slot)
{
	char text[TIME_TEXT_SIZE];

	time_format(text, subject->event->time ? subject->event->time : subject->context->time);
	buf_add_str(&slot->text, text);
	add_buffer(slot);
}

static void fill_failed(struct subject *subject, struct slot *slot)
{
	const char *result = first_text(subject, SF_RESULT);

	add_bool(slot, result && !streq(result, "ok") && !streq(result, "EINPROGRESS"));
}

static void fill_risk(struct subject *subject, struct slot *slot)
{
	json_milli(&slot->text, NULL, subject->context->risk);
	add_buffer(slot);
}

static void fill_profile(struct subject *subject, struct slot *slot)
{
	if (subject->context->profile)
		add_text(slot, subject->context->profile);
	else if (subject->event->sandbox)
		add_text(slot, subject->event->sandbox->profile);
}

const char *workspace_effective(const char *workspace)
{
	return workspace && workspace[strspn(workspace, "/")] ? workspace : NULL;
}

static void fill_in_workspace(struct subject *subject, struct slot *slot)
{
	const char *workspace = workspace_effective(first_text(subject, SF_WORKSPACE));
	unsigned int view = BIT(subject->view);
	enum sigma_field place = view & VIEWS_FILE ? SF_TARGET :
				 view & VIEWS_NET  ? SF_SOCKET :
						     SF_DIRECTORY;
	const char *path = first_text(subject, place);

	add_bool(slot, workspace && path && path_is_under(path, workspace));
}

static void fill_created(struct subject *subject, struct slot *slot)
{
	add_bool(slot, subject->context->created_by_sandbox);
}

static void fill_image(struct subject *subject, struct slot *slot)
{
	const struct process *process = subject->event->process;

	add_programs(slot, process->exe, process->invoked, process->script);
}

static void fill_parent_image(struct subject *subject, struct slot *slot)
{
	const struct process *process = subject->event->process;

	add_programs(slot, process->parent.exe, process->parent.invoked, process->parent.script);
}

/* An example has only a command line, whose words then stand for argv. */
static struct command_words words_of(struct subject *subject)
{
	struct buf *argv = &subject->given_argv;
	const char *line = subject->given ? first_text(subject, SF_COMMAND_LINE) : NULL;

	if (!line)
		return command_words(subject->event->process->argv);
	if (!argv->len)
		strlist_add(argv, line);
	for (size_t i = 0; i < argv->len; i++)
		if (argv->data[i] == ' ')
			argv->data[i] = '\0';
	return command_words(strlist_of(argv));
}

static void add_name(struct slot *slot, const char *path)
{
	for (size_t i = 0; path && i < slot->values.count; i++)
		if (streq(slot->values.items[i].text, path_basename(path)))
			return;
	add_text(slot, path ? path_basename(path) : NULL);
}

/* Not process->script: "#!/usr/bin/env node" would name the script on two execs in a row. */
static void fill_program(struct subject *subject, struct slot *slot)
{
	struct command_words words = words_of(subject);

	add_name(slot, words.script ? words.script : words.module);
	add_name(slot, words.program);
	add_name(slot, subject->event->process->invoked);
	add_name(slot, first_text(subject, SF_IMAGE));
}

static void fill_program_file(struct subject *subject, struct slot *slot)
{
	const char *script = subject->event->process->script;
	const char *directory = first_text(subject, SF_DIRECTORY);

	if (!script)
		script = words_of(subject).script;
	if (!script) {
		add_text(slot, first_text(subject, SF_IMAGE));
		return;
	}
	path_join(&slot->text, directory ? directory : "/", script);
	add_buffer(slot);
}

static void fill_arguments(struct subject *subject, struct slot *slot)
{
	struct command_words words = words_of(subject);

	strlist_join(&slot->text, words.arguments, ' ');
	if (words.program)
		add_buffer(slot);
}

static void fill_shell_command(struct subject *subject, struct slot *slot)
{
	AUTO(buf_free) struct buf script = { 0 };

	strlist_join(&script, words_of(subject).shell_script, ' ');
	if (!script.len)
		return;
	shell_commands(&slot->text, script.data);
	add_buffer(slot);
}

static void fill_is_directory(struct subject *subject, struct slot *slot)
{
	add_bool(slot, subject->event->file.directory == FLAG_TRUE);
}

static void fill_fileless(struct subject *subject, struct slot *slot)
{
	const struct process *process = subject->event->process;

	add_bool(slot, process->memfd == FLAG_TRUE || process->deleted == FLAG_TRUE);
}

static void fill_access(struct subject *subject, struct slot *slot)
{
	add_text(slot, access_names[views[subject->view].access]);
}

static void fill_is_ipv6(struct subject *subject, struct slot *slot)
{
	const char *ip = first_text(subject, SF_IP);

	if (ip)
		add_bool(slot, strchr(ip, ':'));
}

static void fill_initiated(struct subject *subject, struct slot *slot)
{
	add_bool(slot, subject->event->kind == KIND_CONNECT);
}

enum owner {
	OF_EVENT,
	OF_PROCESS,
	OF_SANDBOX
};
enum shape {
	AS_TEXT,
	AS_LIST,
	AS_JOINED,
	AS_INT,
	AS_OPT
};

#define EVENT(member, as) .owner = OF_EVENT, .shape = (as), .offset = offsetof(struct event, member)
#define PROCESS(member, as) \
	.owner = OF_PROCESS, .shape = (as), .offset = offsetof(struct process, member)
#define SANDBOX(member) .owner = OF_SANDBOX, .offset = offsetof(struct sandbox_info, member)

static const struct field_row {
	const char *name;
	unsigned int views;
	enum owner owner;
	enum shape shape;
	size_t offset;
	void (*fill)(struct subject *subject, struct slot *slot); /* instead of shape and offset */
	const char *alias;
} rows[SF_COUNT] = {
	[SF_KEYWORDS] = { NULL, VIEWS_ALL, .fill = fill_keywords },
	[SF_KIND] = { "Kind", VIEWS_ALL, .fill = fill_kind },
	[SF_TIME] = { "UtcTime", VIEWS_ALL, .fill = fill_time },
	[SF_COMPUTER] = { "Computer", VIEWS_ALL, EVENT(host, AS_TEXT) },
	[SF_RESULT] = { "Result", VIEWS_ALL, EVENT(result, AS_TEXT) },
	[SF_FAILED] = { "Failed", VIEWS_ALL, .fill = fill_failed },
	[SF_RISK] = { "Risk", VIEWS_ALL, .fill = fill_risk },
	[SF_SANDBOX] = { "Sandbox", VIEWS_ALL, SANDBOX(name) },
	[SF_PROFILE] = { "Profile", VIEWS_ALL, .fill = fill_profile },
	[SF_LABEL] = { NULL, VIEWS_ALL, SANDBOX(labels) },
	[SF_WORKSPACE] = { "Workspace", VIEWS_ALL, SANDBOX(workspace) },
	[SF_IN_WORKSPACE] = { "InWorkspace", VIEWS_PLACED, .fill = fill_in_workspace },
	[SF_CREATED] = { "CreatedBySandbox", VIEWS_PLACED, .fill = fill_created },
	[SF_IMAGE] = { "Image", VIEWS_PROCESS, OF_PROCESS, .fill = fill_image },
	[SF_COMMAND_LINE] = { "CommandLine", VIEWS_PROCESS, PROCESS(argv, AS_JOINED) },
	[SF_PROGRAM] = { "Program", VIEWS_PROCESS, OF_PROCESS, .fill = fill_program },
	[SF_PROGRAM_FILE] = { "ProgramFile", VIEWS_PROCESS, OF_PROCESS, .fill = fill_program_file },
	[SF_ARGUMENTS] = { "Arguments", VIEWS_PROCESS, OF_PROCESS, .fill = fill_arguments },
	[SF_SHELL_COMMAND] = { "ShellCommand", VIEWS_PROCESS, OF_PROCESS,
			       .fill = fill_shell_command },
	[SF_DIRECTORY] = { "CurrentDirectory", VIEWS_PROCESS, PROCESS(cwd, AS_TEXT) },
	[SF_USER] = { "User", VIEWS_PROCESS, PROCESS(user, AS_TEXT) },
	[SF_UID] = { "UserId", VIEWS_PROCESS, PROCESS(uid, AS_OPT) },
	[SF_PID] = { "ProcessId", VIEWS_PROCESS, PROCESS(pid, AS_INT) },
	[SF_GUID] = { "ProcessGuid", VIEWS_PROCESS, PROCESS(id, AS_TEXT) },
	[SF_FILELESS] = { "Fileless", VIEWS_PROCESS, OF_PROCESS, .fill = fill_fileless },
	[SF_PARENT_IMAGE] = { "ParentImage", VIEWS_PROCESS, OF_PROCESS, .fill = fill_parent_image },
	[SF_PARENT_COMMAND_LINE] = { "ParentCommandLine", VIEWS_PROCESS,
				     PROCESS(parent.argv, AS_JOINED) },
	[SF_PARENT_PID] = { "ParentProcessId", VIEWS_PROCESS, PROCESS(parent.pid, AS_INT) },
	[SF_PARENT_GUID] = { "ParentProcessGuid", VIEWS_PROCESS, PROCESS(parent.id, AS_TEXT) },
	[SF_ANCESTORS] = { "Ancestors", VIEWS_PROCESS, PROCESS(ancestors, AS_LIST) },
	[SF_EXIT_CODE] = { "ExitCode", BIT(VIEW_EXIT), PROCESS(exit_code, AS_OPT) },
	[SF_SIGNAL] = { "Signal", BIT(VIEW_EXIT), PROCESS(signal, AS_INT) },
	[SF_TARGET] = { "TargetFilename", VIEWS_FILE, EVENT(file.path, AS_TEXT),
			.alias = "FileName" },
	[SF_SOURCE] = { "SourceFilename", BIT(VIEW_RENAME) | BIT(VIEW_CHANGE),
			EVENT(file.from, AS_TEXT) },
	[SF_ACCESS] = { "Access", VIEWS_OPEN, .fill = fill_access },
	[SF_CHANGE] = { "Change", BIT(VIEW_CHANGE), EVENT(file.change, AS_TEXT) },
	[SF_MODE] = { "Mode", BIT(VIEW_CHANGE), EVENT(file.mode, AS_TEXT) },
	[SF_IS_DIRECTORY] = { "IsDirectory", VIEWS_FILE, .fill = fill_is_directory },
	[SF_IP] = { "DestinationIp", VIEWS_NET, EVENT(net.ip, AS_TEXT), .alias = "ListenIp" },
	[SF_IS_IPV6] = { "DestinationIsIpv6", VIEWS_NET, .fill = fill_is_ipv6 },
	[SF_PORT] = { "DestinationPort", VIEWS_NET, EVENT(net.port, AS_OPT),
		      .alias = "ListenPort" },
	[SF_HOST] = { "DestinationHostname", VIEWS_NET, EVENT(net.host, AS_TEXT) },
	[SF_PROTOCOL] = { "Protocol", VIEWS_NET, EVENT(net.protocol, AS_TEXT) },
	[SF_INITIATED] = { "Initiated", VIEWS_NET, .fill = fill_initiated },
	[SF_SOCKET] = { "SocketPath", VIEWS_NET, EVENT(net.path, AS_TEXT) },
	[SF_QUERY] = { "QueryName", BIT(VIEW_DNS), EVENT(dns.name, AS_TEXT) },
	[SF_ANSWERS] = { "QueryResults", BIT(VIEW_DNS), EVENT(dns.answers, AS_LIST) },
	[SF_CALL] = { "Call", BIT(VIEW_PRIVILEGE), EVENT(call, AS_TEXT), .alias = "call" },
	[SF_CPU] = { "CpuMs", BIT(VIEW_USAGE), EVENT(usage.cpu_ms, AS_OPT), .alias = "cpu_ms" },
	[SF_MEMORY] = { "MemoryBytes", BIT(VIEW_USAGE), EVENT(usage.memory_bytes, AS_OPT),
			.alias = "memory_bytes" },
	[SF_SENT] = { "SentBytes", BIT(VIEW_USAGE), EVENT(usage.sent_bytes, AS_OPT),
		      .alias = "sent_bytes" },
	[SF_RECEIVED] = { "ReceivedBytes", BIT(VIEW_USAGE), EVENT(usage.received_bytes, AS_OPT),
			  .alias = "received_bytes" },
	[SF_TASKS] = { "Tasks", BIT(VIEW_USAGE), EVENT(usage.tasks, AS_OPT), .alias = "tasks" },
};

_Static_assert(SF_COUNT <= 64, "a set of fields is one uint64_t");

struct field_ref field_lookup(const char *name, struct error *err)
{
	const char *label = skip_prefix(name, "Label.");
	const char *names[SF_COUNT] = { 0 };
	size_t count = 0;

	if (label)
		return (struct field_ref){ SF_LABEL, label };
	for (enum sigma_field id = 0; id < SF_COUNT; id++) {
		if (streq(name, rows[id].name) || streq(name, rows[id].alias))
			return (struct field_ref){ .id = id };
		if (rows[id].name)
			names[count++] = rows[id].name;
	}
	if (err)
		word_unknown(err, "field", name, names);
	return (struct field_ref){ .id = SF_UNKNOWN };
}

unsigned int field_views(enum sigma_field id)
{
	return rows[id].views;
}

void field_key(struct buf *out, struct field_ref field)
{
	buf_add_char(out, (char)field.id);
	buf_add_str(out, field.label ? field.label : "");
}

static void fill_member(struct slot *slot, enum shape shape, const void *member)
{
	const struct strlist *list = member;
	const struct opt *opt = member;

	switch (shape) {
	case AS_TEXT:
		add_text(slot, *(const char *const *)member);
		break;
	case AS_LIST:
		STRLIST_EACH(item, *list)
			add_text(slot, item);
		break;
	case AS_JOINED:
		strlist_join(&slot->text, *list, ' ');
		if (list->len)
			add_buffer(slot);
		break;
	case AS_INT:
		if (*(const int64_t *)member)
			add_number(slot, *(const int64_t *)member);
		break;
	case AS_OPT:
		if (opt->set)
			add_number(slot, opt->value);
		break;
	}
}

static void fill(struct subject *subject, struct field_ref field, struct slot *slot)
{
	const struct field_row *row = &rows[field.id];
	const struct event *event = subject->event;
	const void *owners[] = { event, event->process, event->sandbox };
	const char *owner = owners[row->owner];

	slot->values.count = 0;
	buf_truncate(&slot->text, 0);
	if (!owner || !(row->views & BIT(subject->view)))
		return;
	if (field.id == SF_LABEL)
		add_text(slot, strlist_value(event->sandbox->labels, field.label));
	else if (row->fill)
		row->fill(subject, slot);
	else
		fill_member(slot, row->shape, owner + row->offset);
}

static const struct values *given_values(const struct subject *subject, struct field_ref field)
{
	AUTO(buf_free) struct buf key = { 0 };

	field_key(&key, field);
	return table_get(subject->given, key.data, key.len);
}

/* Only texts that a slot owns can be kept: equal processes may live at different addresses. */
static uint64_t reusable_stamp(const struct subject *subject, enum sigma_field id)
{
	const struct process *process = subject->event->process;
	bool owned = rows[id].shape == AS_JOINED || id == SF_ARGUMENTS || id == SF_SHELL_COMMAND;

	return owned && process && subject->view != VIEW_USAGE ? process->stamp : 0;
}

const struct values *subject_values(struct subject *subject, struct field_ref field)
{
	const struct values *given = subject->given ? given_values(subject, field) : NULL;
	struct slot *slot = &subject->slots[field.id];

	if (given)
		return given;
	if (subject->known & BIT(field.id))
		return &slot->values;

	uint64_t stamp = reusable_stamp(subject, field.id);

	if (!stamp || stamp != slot->stamp)
		fill(subject, field, slot);
	slot->stamp = stamp;
	if (field.id != SF_LABEL)
		subject->known |= BIT(field.id);
	return &slot->values;
}

void subject_begin(struct subject *subject, const struct event *event,
		   const struct sigma_context *context)
{
	subject->event = event;
	subject->view = view_of(event);
	subject->context = context;
	subject->given = NULL;
	buf_truncate(&subject->given_argv, 0);
	subject->known = 0;
}

void subject_free(struct subject *subject)
{
	for (enum sigma_field id = 0; id < SF_COUNT; id++)
		buf_free(&subject->slots[id].text);
	buf_free(&subject->given_argv);
}

void sigma_field_values(const char *field, const struct event *event,
			const struct sigma_context *context, struct buf *list)
{
	AUTO(free) struct subject *subject = xalloc(sizeof(*subject));

	subject_begin(subject, event, context);

	const struct values *values = subject_values(subject, field_lookup(field, NULL));

	for (size_t i = 0; i < values->count; i++)
		strlist_add(list, values->items[i].text);
	subject_free(subject);
}
