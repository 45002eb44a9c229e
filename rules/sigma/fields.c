#include "rules/sigma/fields.h"

#include "common/base/json.h"
#include "common/base/text.h"
#include "rules/sigma/audit.h"
#include "rules/sigma/operands.h"

#define VIEWS_PROCESS (VIEWS_ALL & ~BIT(VIEW_USAGE))
#define VIEWS_PLACED (VIEWS_FILE | BIT(VIEW_EXEC) | VIEWS_NET)

const char *sigma_category(const struct event *event)
{
	return view_category(view_of(event));
}

static void add_span(struct slot *slot, const char *text, size_t len)
{
	struct values *values = &slot->values;

	if (values->count == slot->room) {
		slot->room = 2 * slot->room + 4;
		values->items = xresize(values->items, slot->room, sizeof(*values->items));
	}
	values->items[values->count++] = (struct span){ text, len };
}

static void add_text(struct slot *slot, const char *text)
{
	if (text)
		add_span(slot, text, strlen(text));
}

static void add_list(struct slot *slot, struct strlist list)
{
	STRLIST_EACH(item, list)
		add_text(slot, item);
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

	/* Where a file lies does not depend on the name by which it was reached. */
	if (place == SF_TARGET && subject->reading)
		path = subject->event->file.path;
	add_bool(slot, workspace && path && path_is_under(path, workspace));
}

static void fill_created(struct subject *subject, struct slot *slot)
{
	const struct sigma_context *context = subject->context;

	add_bool(slot,
		 context->was_created && context->was_created(context->owner, subject->event));
}

static void fill_novel(struct subject *subject, struct slot *slot)
{
	add_list(slot, subject->context->novel);
}

static void fill_gated(struct subject *subject, struct slot *slot)
{
	for (int class = 0; class < CLASS_COUNT; class ++)
		if (strlist_value(subject->context->gates, class_names[class]))
			add_text(slot, class_names[class]);
}

static void fill_signal(struct subject *subject, struct slot *slot)
{
	const struct event *event = subject->event;

	if (event->signal.set)
		add_number(slot, event->signal.value);
	else if (event->process && event->process->signal)
		add_number(slot, event->process->signal);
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

static const struct command_list *commands_of(struct subject *subject)
{
	const struct process *process = subject->event->process;

	if (!subject->has_commands &&
	    (!process->stamp || process->stamp != subject->commands_stamp)) {
		arena_reset(&subject->arena);
		subject->commands = command_list(subject->tools, process, &subject->arena);
		subject->commands_stamp = process->stamp;
	}
	subject->has_commands = true;
	return &subject->commands;
}

/* Whether the reading is of a command other than the process itself. */
static bool reads_other_command(const struct subject *subject)
{
	return subject->view == VIEW_EXEC && subject->reading;
}

const struct command *subject_command(struct subject *subject)
{
	return commands_of(subject)->commands[reads_other_command(subject) ? subject->reading : 0];
}

/* Rules ask for Program on every open, so this does without the list of commands where it can. */
static struct command_words words_of(struct subject *subject)
{
	if (subject->view == VIEW_EXEC)
		return subject_command(subject)->words;
	return process_words(subject->event->process);
}

static void add_name(struct slot *slot, const char *path)
{
	if (path && !strlist_has(strlist_of(&slot->text), path_basename(path)))
		strlist_add(&slot->text, path_basename(path));
}

/* Not process->script: "#!/usr/bin/env node" would name the script on two execs in a row. */
static void fill_program(struct subject *subject, struct slot *slot)
{
	struct command_words words = words_of(subject);

	add_name(slot, words.script ? words.script : words.module);
	add_name(slot, words.program);
	if (subject->view == VIEW_EXEC)
		add_name(slot, subject_command(subject)->known_as);
	if (!reads_other_command(subject)) {
		add_name(slot, subject->event->process->invoked);
		add_name(slot, first_text(subject, SF_IMAGE));
	}
	add_list(slot, strlist_of(&slot->text));
}

static void fill_program_file(struct subject *subject, struct slot *slot)
{
	const struct process *process = subject->event->process;
	struct command_words words = process_words(process);
	const char *script = process->script ? process->script : words.script;
	const char *directory = first_text(subject, SF_DIRECTORY);

	if (!script && words.through_loader)
		script = words.program;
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

static void add_paths(struct subject *subject, struct slot *slot, enum operand_place place)
{
	const char *directory = first_text(subject, SF_DIRECTORY);
	const char *workspace = workspace_effective(first_text(subject, SF_WORKSPACE));

	operands_as_paths(subject->event, subject_command(subject), directory, workspace, place,
			  &slot->text);
	add_list(slot, strlist_of(&slot->text));
}

static void fill_paths(struct subject *subject, struct slot *slot)
{
	add_paths(subject, slot, OPERANDS_ANYWHERE);
}

static void fill_workspace_paths(struct subject *subject, struct slot *slot)
{
	add_paths(subject, slot, OPERANDS_IN_WORKSPACE);
}

static void fill_outside_paths(struct subject *subject, struct slot *slot)
{
	add_paths(subject, slot, OPERANDS_OUTSIDE);
}

static void fill_too_complex(struct subject *subject, struct slot *slot)
{
	add_bool(slot, commands_of(subject)->cut);
}

static void fill_known_urls(struct subject *subject, struct slot *slot)
{
	add_bool(slot, urls_are_known(subject->event->process->argv, subject->context));
}

/* A hard link is one more name of the file that it is made to. NULL beyond the last name. */
static const char *file_name(const struct event *event, size_t reading)
{
	if (!reading--)
		return event->file.path;
	STRLIST_EACH(name, event->file.names)
		if (!reading--)
			return name;
	return !reading && streq(event->file.change, "link") ? event->file.from : NULL;
}

static void fill_target(struct subject *subject, struct slot *slot)
{
	add_text(slot, file_name(subject->event, subject->reading));
}

static void fill_is_directory(struct subject *subject, struct slot *slot)
{
	const struct event *event = subject->event;
	/* The other names of a renamed folder include the files in it. */
	bool is_content = subject->reading && event->file.path &&
			  path_is_under(file_name(event, subject->reading), event->file.path);

	add_bool(slot, event->file.directory == FLAG_TRUE && !is_content);
}

static void fill_fileless(struct subject *subject, struct slot *slot)
{
	const struct process *process = subject->event->process;

	add_bool(slot, process->memfd == FLAG_TRUE || process->deleted == FLAG_TRUE);
}

static void fill_access(struct subject *subject, struct slot *slot)
{
	add_text(slot, access_names[view_event(subject->view).file.access]);
}

static void fill_is_ipv6(struct subject *subject, struct slot *slot)
{
	const char *ip = first_text(subject, SF_IP);

	if (ip)
		add_bool(slot, strchr(ip, ':'));
}

static void fill_initiated(struct subject *subject, struct slot *slot)
{
	add_bool(slot, subject->event->kind != KIND_LISTEN);
}

static void fill_tool_name(struct subject *subject, struct slot *slot)
{
	if (!subject->without_claims)
		add_text(slot, subject->event->tool.name);
}

/* The JSON as a whole, and each string in it without its quotes and escapes. */
static void fill_tool_input(struct subject *subject, struct slot *slot)
{
	const char *input = subject->event->tool.input;
	AUTO(cJSON_Delete) cJSON *value = NULL;

	add_text(slot, input);
	if (input && !json_parse(input, strlen(input), &value, NULL))
		json_get_strings(value, &slot->text);
	add_list(slot, strlist_of(&slot->text));
}

static void fill_audit_type(struct subject *subject, struct slot *slot)
{
	add_list(slot, audit_types(subject->view));
}

static void fill_audit_call(struct subject *subject, struct slot *slot)
{
	add_list(slot, audit_calls(subject->view, subject->event->file.change));
}

static void fill_audit_name_type(struct subject *subject, struct slot *slot)
{
	add_text(slot, audit_name_type(subject->event));
}

/* auditd writes an argument that has spaces in hexadecimal, where no keyword is found. */
static void fill_audit_keywords(struct subject *subject, struct slot *slot)
{
	if (subject->view != VIEW_EXEC) {
		add_text(slot, subject->event->file.path);
		return;
	}
	STRLIST_EACH(argument, subject->event->process->argv)
		if (!strpbrk(argument, " \t\n"))
			add_text(slot, argument);
}

enum owner {
	OF_EVENT,
	OF_PROCESS,
	OF_SANDBOX,
	OF_COMMAND,
};
enum shape {
	AS_TEXT,
	AS_LIST,
	AS_JOINED,
	AS_INT,
	AS_OPT,
	AS_BOOL,
	AS_FLAG,
};

#define EVENT(member, as) .owner = OF_EVENT, .shape = (as), .offset = offsetof(struct event, member)
#define PROCESS(member, as) \
	.owner = OF_PROCESS, .shape = (as), .offset = offsetof(struct process, member)
#define COMMAND(member, as) \
	.owner = OF_COMMAND, .shape = (as), .offset = offsetof(struct command, member)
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
	[SF_AGENT] = { "Agent", VIEWS_ALL, SANDBOX(agent) },
	[SF_IDENTITY] = { "Identity", VIEWS_ALL, SANDBOX(identity.subject) },
	[SF_LABEL] = { NULL, VIEWS_ALL, SANDBOX(labels) },
	[SF_WORKSPACE] = { "Workspace", VIEWS_ALL, SANDBOX(workspace) },
	[SF_IN_WORKSPACE] = { "InWorkspace", VIEWS_PLACED, .fill = fill_in_workspace },
	[SF_CREATED] = { "CreatedBySandbox", VIEWS_PLACED, .fill = fill_created },
	[SF_NOVEL] = { "Novel", VIEWS_PLACED, .fill = fill_novel },
	[SF_GATED] = { "Gated", VIEWS_ALL, .fill = fill_gated },
	[SF_IMAGE] = { "Image", VIEWS_PROCESS, OF_PROCESS, .fill = fill_image },
	[SF_COMMAND_LINE] = { "CommandLine", VIEWS_PROCESS, PROCESS(argv, AS_JOINED) },
	[SF_PROGRAM] = { "Program", VIEWS_PROCESS, OF_PROCESS, .fill = fill_program },
	[SF_PROGRAM_FILE] = { "ProgramFile", VIEWS_PROCESS, OF_PROCESS, .fill = fill_program_file },
	[SF_ARGUMENTS] = { "Arguments", VIEWS_PROCESS, OF_PROCESS, .fill = fill_arguments },
	[SF_SHELL_COMMAND] = { "ShellCommand", VIEWS_PROCESS, COMMAND(outline, AS_TEXT) },
	[SF_ARGV] = { "Argv", VIEWS_PROCESS, COMMAND(argv, AS_LIST) },
	[SF_VERB] = { "Verb", VIEWS_PROCESS, COMMAND(usage.verbs, AS_LIST) },
	[SF_OPTIONS] = { "Options", VIEWS_PROCESS, COMMAND(usage.options, AS_LIST) },
	[SF_OPERANDS] = { "Operands", VIEWS_PROCESS, COMMAND(usage.operands, AS_LIST) },
	[SF_PATHS] = { "Paths", VIEWS_PROCESS, OF_PROCESS, .fill = fill_paths },
	[SF_WORKSPACE_PATHS] = { "WorkspacePaths", VIEWS_PROCESS, OF_PROCESS,
				 .fill = fill_workspace_paths },
	[SF_OUTSIDE_PATHS] = { "OutsidePaths", VIEWS_PROCESS, OF_PROCESS,
			       .fill = fill_outside_paths },
	[SF_EFFECT] = { "Effect", VIEWS_PROCESS, COMMAND(usage.effects, AS_LIST) },
	[SF_REMOTE] = { "Remote", BIT(VIEW_EXEC), COMMAND(remote, AS_TEXT) },
	[SF_INPUT] = { "Input", BIT(VIEW_EXEC), COMMAND(input, AS_TEXT) },
	[SF_PIPED_FROM] = { "PipedFrom", BIT(VIEW_EXEC), COMMAND(piped_from, AS_LIST) },
	[SF_RUNS_INPUT] = { "RunsInput", VIEWS_PROCESS, COMMAND(words.runs_input, AS_BOOL) },
	[SF_RUNS_OUTPUT_OF] = { "RunsOutputOf", BIT(VIEW_EXEC), COMMAND(runs_output_of, AS_LIST) },
	[SF_TOO_COMPLEX] = { "TooComplex", BIT(VIEW_EXEC), OF_PROCESS, .fill = fill_too_complex },
	[SF_KNOWN_URLS] = { "KnownUrls", VIEWS_PROCESS, OF_PROCESS, .fill = fill_known_urls },
	[SF_COMMAND] = { "Command", VIEWS_PROCESS, PROCESS(command, AS_TEXT) },
	[SF_PIPE_IN] = { "PipeIn", BIT(VIEW_EXEC), PROCESS(pipe.in, AS_INT) },
	[SF_PIPE_OUT] = { "PipeOut", BIT(VIEW_EXEC), PROCESS(pipe.out, AS_INT) },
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
	[SF_SIGNAL] = { "Signal", BIT(VIEW_EXIT) | BIT(VIEW_SIGNAL), .fill = fill_signal },
	[SF_SIGNAL_IMAGE] = { "TargetImage", BIT(VIEW_SIGNAL), EVENT(target.exe, AS_TEXT) },
	[SF_SIGNAL_PID] = { "TargetProcessId", BIT(VIEW_SIGNAL), EVENT(target.pid, AS_INT) },
	[SF_SIGNAL_SCOPE] = { "TargetScope", BIT(VIEW_SIGNAL), EVENT(target.scope, AS_TEXT) },
	[SF_TARGET] = { "TargetFilename", VIEWS_FILE, .fill = fill_target, .alias = "FileName" },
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
	[SF_VIA] = { "Via", BIT(VIEW_CONNECT) | BIT(VIEW_FLOW), EVENT(net.via, AS_TEXT) },
	[SF_PROTOCOL] = { "Protocol", VIEWS_NET, EVENT(net.protocol, AS_TEXT) },
	[SF_INITIATED] = { "Initiated", VIEWS_NET, .fill = fill_initiated },
	[SF_SOCKET] = { "SocketPath", VIEWS_NET, EVENT(net.path, AS_TEXT) },
	[SF_PEER_IMAGE] = { "PeerImage", BIT(VIEW_CONNECT), EVENT(net.peer.exe, AS_TEXT) },
	[SF_PEER_PID] = { "PeerProcessId", BIT(VIEW_CONNECT), EVENT(net.peer.pid, AS_INT) },
	[SF_PEER_INSIDE] = { "PeerInside", BIT(VIEW_CONNECT), EVENT(net.peer.inside, AS_FLAG) },
	[SF_QUERY] = { "QueryName", BIT(VIEW_DNS), EVENT(dns.name, AS_TEXT) },
	[SF_ANSWERS] = { "QueryResults", BIT(VIEW_DNS), EVENT(dns.answers, AS_LIST) },
	[SF_CALL] = { "Call", BIT(VIEW_PRIVILEGE) | BIT(VIEW_SIGNAL), EVENT(call, AS_TEXT),
		      .alias = "call" },
	[SF_CPU] = { "CpuMs", BIT(VIEW_USAGE), EVENT(usage.cpu_ms, AS_OPT), .alias = "cpu_ms" },
	[SF_MEMORY] = { "MemoryBytes", BIT(VIEW_USAGE), EVENT(usage.memory_bytes, AS_OPT),
			.alias = "memory_bytes" },
	[SF_SENT] = { "SentBytes", VIEWS_TRAFFIC, EVENT(usage.sent_bytes, AS_OPT),
		      .alias = "sent_bytes" },
	[SF_RECEIVED] = { "ReceivedBytes", VIEWS_TRAFFIC, EVENT(usage.received_bytes, AS_OPT),
			  .alias = "received_bytes" },
	[SF_TASKS] = { "Tasks", BIT(VIEW_USAGE), EVENT(usage.tasks, AS_OPT), .alias = "tasks" },
	[SF_TOOL_NAME] = { "ToolName", VIEWS_PROCESS, .fill = fill_tool_name },
	[SF_TOOL_INPUT] = { "ToolInput", BIT(VIEW_TOOL_CALL), .fill = fill_tool_input },
	[SF_MARKS] = { "Marks", VIEWS_TOOL, EVENT(tool.marks, AS_LIST) },
	[SF_MARKED_TEXT] = { "MarkedText", BIT(VIEW_TOOL_RESULT), EVENT(tool.text, AS_TEXT) },
	[SF_AUDIT_TYPE] = { NULL, VIEWS_AUDITED, .fill = fill_audit_type },
	[SF_AUDIT_CALL] = { NULL, VIEWS_AUDITED, .fill = fill_audit_call },
	[SF_AUDIT_NAME_TYPE] = { NULL, VIEWS_FILE, .fill = fill_audit_name_type },
	[SF_AUDIT_KEYWORDS] = { NULL, VIEWS_AUDITED, OF_PROCESS, .fill = fill_audit_keywords },
	[SF_AUDIT_ARGUMENT] = { NULL, BIT(VIEW_EXEC), OF_PROCESS },
};

_Static_assert(SF_COUNT <= 8 * sizeof(field_set), "a field_set has a bit for each field");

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

struct field_ref field_lookup_audit(const char *name)
{
	static const struct {
		const char *name;
		enum sigma_field id;
	} names[] = {
		{ "type", SF_AUDIT_TYPE },
		{ "SYSCALL", SF_AUDIT_CALL },
		{ "syscall", SF_AUDIT_CALL },
		{ "name", SF_TARGET },
		{ "nametype", SF_AUDIT_NAME_TYPE },
		{ "exe", SF_IMAGE },
		{ "comm", SF_PROGRAM },
		{ "cwd", SF_DIRECTORY },
		{ "uid", SF_UID },
		{ "euid", SF_UID },
		{ "proctitle", SF_COMMAND_LINE },
	};
	int64_t index;

	if (name[0] == 'a' && !int_parse(name + 1, &index))
		return (struct field_ref){ SF_AUDIT_ARGUMENT, name + 1 };
	for (size_t i = 0; i < ARRAY_SIZE(names); i++)
		if (streq(name, names[i].name))
			return (struct field_ref){ .id = names[i].id };
	return field_lookup(name, NULL);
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
		add_list(slot, *list);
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
	case AS_BOOL:
		add_bool(slot, *(const bool *)member);
		break;
	case AS_FLAG:
		if (*(const enum flag *)member)
			add_bool(slot, *(const enum flag *)member == FLAG_TRUE);
		break;
	}
}

static void fill(struct subject *subject, struct field_ref field, struct slot *slot)
{
	const struct field_row *row = &rows[field.id];
	const struct event *event = subject->event;
	const void *owners[] = { event, event->process, event->sandbox, event->process };
	const char *owner = owners[row->owner];

	slot->values.count = 0;
	buf_truncate(&slot->text, 0);
	if (!owner || !(row->views & BIT(subject->view)))
		return;
	if (row->owner == OF_COMMAND)
		owner = (const char *)subject_command(subject);
	if (field.id == SF_LABEL)
		add_text(slot, strlist_value(event->sandbox->labels, field.label));
	else if (field.id == SF_AUDIT_ARGUMENT)
		add_text(slot, audit_argument(event->process->argv, field.label));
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
	bool owned = rows[id].shape == AS_JOINED ||
		     (id == SF_ARGUMENTS && !reads_other_command(subject)) ||
		     (id == SF_PROGRAM && subject->view != VIEW_EXEC);

	if (!owned || !process || subject->view == VIEW_USAGE ||
	    !(rows[id].views & BIT(subject->view)))
		return 0;
	return process->stamp;
}

const struct values *subject_values(struct subject *subject, struct field_ref field)
{
	const struct values *given = subject->given ? given_values(subject, field) : NULL;
	struct slot *slot = &subject->slots[field.id];

	if (given)
		return given;
	if (subject->known & FIELD(field.id))
		return &slot->values;

	uint64_t stamp = reusable_stamp(subject, field.id);

	if (!stamp || stamp != slot->stamp)
		fill(subject, field, slot);
	slot->stamp = stamp;
	if (!field.label)
		subject->known |= FIELD(field.id);
	return &slot->values;
}

void subject_begin(struct subject *subject, const struct event *event,
		   const struct sigma_context *context)
{
	subject->event = event;
	subject->view = view_of(event);
	subject->context = context;
	subject->given = NULL;
	subject->reading = 0;
	subject->known = 0;
	subject->has_commands = false;
}

size_t subject_reading_count(struct subject *subject)
{
	const struct event *event = subject->event;

	if (subject->view == VIEW_EXEC && event->process)
		return commands_of(subject)->count;
	if (!(BIT(subject->view) & VIEWS_FILE))
		return 1;
	return 1 + strlist_count(event->file.names) +
	       (streq(event->file.change, "link") && event->file.from);
}

void subject_choose_reading(struct subject *subject, size_t reading)
{
	if (reading != subject->reading)
		subject->known &= ~(FIELDS_OF_COMMAND | FIELDS_OF_NAME | FIELD(SF_IS_DIRECTORY));
	subject->reading = reading;
}

void subject_free(struct subject *subject)
{
	for (enum sigma_field id = 0; id < SF_COUNT; id++) {
		free(subject->slots[id].values.items);
		buf_free(&subject->slots[id].text);
	}
	arena_free(&subject->arena);
}

void sigma_field_values(const char *field, const struct event *event,
			const struct sigma_context *context, struct buf *list)
{
	AUTO(free) struct subject *subject = xalloc(sizeof(*subject));

	subject->tools = &(struct tools){ 0 };
	subject_begin(subject, event, context);

	const struct values *values = subject_values(subject, field_lookup(field, NULL));

	for (size_t i = 0; i < values->count; i++)
		strlist_add(list, values->items[i].text);
	subject_free(subject);
}
