#include "sandbox-hooks/harness/install.h"

#include <fcntl.h>
#include <ftw.h>
#include <openssl/sha.h>
#include <sys/fsuid.h>
#include <sys/stat.h>

#include "common/base/file.h"
#include "common/base/table.h"
#include "common/base/text.h"
#include "common/linux/host.h"
#include "common/protocol/tool_report.h"

#define PLUGINS_FOLDER "sandbox-hooks/harness/"
#define SETTINGS_FILE "settings.json"
#define SETTINGS_MAX (4 << 20)
/* A path made of these means the same in a shell's command, in JSON, in TOML and in a URL. */
#define PLAIN_BYTES "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789/._+-@,="

struct installing {
	const struct agent_hooks *hooks;
	const struct identity *identity;
	const char *folder;
	struct buf values; /* for template_expand() */
	struct buf environment; /* added to the installation only if all goes well */
};

/* The small program starts several times faster, but cgwarden may have been copied without it. */
static char *hook_command(void)
{
	AUTO(free) char *small = xprintf("%s" HOOK_PROGRAM_SUFFIX, host_own_program());

	return access(small, X_OK) ? xprintf("%s hook", host_own_program()) : MOVE(small);
}

static void pair_add(struct buf *pairs, const char *name, const char *value)
{
	buf_printf(pairs, "%s=", name);
	strlist_add(pairs, value);
}

void installation_begin(struct installation *installation, const char *state)
{
	AUTO(free) char *socket = xprintf("%s/" TOOL_SOCKET, state), *command = hook_command();

	pair_add(&installation->environment, HOOK_SOCKET_VARIABLE, socket);
	pair_add(&installation->environment, HOOK_COMMAND_VARIABLE, command);
}

/* Files are opened with the rights of the command's user, or with ours again. */
static void rights_take(const struct identity *identity, bool of_user)
{
	if (!identity->changes)
		return;
	setfsgid(of_user ? identity->gid : getegid());
	setfsuid(of_user ? identity->uid : geteuid());
}

static const char *user_variable(const struct identity *identity, const char *name)
{
	const char *value = strlist_value(strlist_of(&identity->environment), name) ?: getenv(name);

	return value && *value ? value : NULL;
}

static int command_check(const char *command, const struct identity *identity, struct error *err)
{
	AUTO(free) char *program = xstrndup(command, strcspn(command, " "));
	const char *own = host_own_program();
	int ret;

	if (own[strspn(own, PLAIN_BYTES)])
		return error_set(
			err, -EINVAL,
			"the path of cgwarden, %s, has a character that would need quoting; install it elsewhere",
			own);
	rights_take(identity, true);
	ret = faccessat(AT_FDCWD, program, X_OK, AT_EACCESS) ? -errno : 0;
	rights_take(identity, false);
	if (ret)
		return error_set(err, ret, "user %u cannot run %s: %s; \"make install\" mends that",
				 identity->uid, program, strerror(-ret));
	return 0;
}

/* An agent may pass over settings below a folder that others can write to, such as /tmp. */
static int folder_make(char **out, struct error *err)
{
	const char *places[] = { "/run", getenv("XDG_RUNTIME_DIR"), "/tmp" };

	for (size_t i = 0; i < ARRAY_SIZE(places); i++) {
		AUTO(free) char *folder = xprintf("%s/cgwarden-hooks-XXXXXX", places[i] ?: "");

		if (places[i] && *folder == '/' && !folder[strspn(folder, PLAIN_BYTES)] &&
		    (geteuid() || i != 1) && mkdtemp(folder)) {
			chmod(folder, 0755);
			*out = MOVE(folder);
			return 0;
		}
	}
	return error_set(err, -EIO, "cannot make a folder for them in /run or /tmp: %s",
			 strerror(errno));
}

static int launch_file_write(const struct installing *installing, const char *name,
			     const char *text, mode_t mode, struct error *err)
{
	AUTO(free) char *path = xprintf("%s/%s", installing->folder, name);
	AUTO(free) char *parent = xstrndup(path, strrchr(path, '/') - path);
	mode_t mask = umask(022);
	int ret = dir_make(parent, 0755);
	AUTO(close) int fd = ret ? -1 : open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode);

	if (!ret)
		ret = fd < 0 ? -errno : fd_write_all(fd, STR_KEY(text));
	/* What others may not read, the command's user still must. */
	if (!ret && !(mode & S_IROTH) && installing->identity->changes &&
	    fchown(fd, -1, installing->identity->gid))
		ret = -errno;
	umask(mask);
	return ret ? error_set(err, ret, "cannot write %s: %s", path, strerror(-ret)) : 0;
}

/* Splits "NAME=TEXT", and appends the expanded text. The caller frees the name. */
static char *pair_expand(const struct installing *installing, const char *pair, struct buf *text)
{
	size_t len = strcspn(pair, "=");

	template_expand(text, pair + len + 1, strlist_of(&installing->values));
	return xstrndup(pair, len);
}

static void digests_add(struct installing *installing)
{
	STRLIST_EACH(pair, installing->hooks->launch.digests) {
		AUTO(buf_free) struct buf text = { 0 }, hex = { 0 };
		AUTO(free) char *name = pair_expand(installing, pair, &text);
		uint8_t digest[SHA256_DIGEST_LENGTH];

		SHA256((const uint8_t *)text.data, text.len, digest);
		buf_add_hex(&hex, digest, sizeof(digest));
		pair_add(&installing->values, name, hex.data);
	}
}

static int files_add(const struct installing *installing, const char *agent, struct error *err)
{
	const char *plugin = installing->hooks->launch.plugin;
	AUTO(free) char *section_name = xprintf("%s.preset", agent);
	AUTO(free) char *source = xprintf(PLUGINS_FOLDER "%s", plugin ?: "");
	AUTO(buf_free) struct buf section = { 0 };

	STRLIST_EACH(pair, installing->hooks->launch.files) {
		AUTO(buf_free) struct buf text = { 0 };
		AUTO(free) char *name = pair_expand(installing, pair, &text);

		if (launch_file_write(installing, name, text.data, 0644, err))
			return -EIO;
	}
	if (plugin && !embedded_find(source))
		return error_set(err, -ENOENT, "cgwarden has no plugin \"%s\"", plugin);
	if (plugin && launch_file_write(installing, plugin, embedded_find(source)->data, 0644, err))
		return -EIO;
	yaml_to_json(&section, NULL, installing->hooks->node);
	return launch_file_write(installing, section_name, section.data, 0644, err);
}

static void paths_add(struct installing *installing)
{
	STRLIST_EACH(pair, installing->hooks->launch.paths) {
		AUTO(buf_free) struct buf list = { 0 };
		AUTO(free) char *name = pair_expand(installing, pair, &list);
		const char *users = user_variable(installing->identity, name);

		if (users)
			buf_printf(&list, ":%s", users);
		pair_add(&installing->environment, name, list.data);
	}
}

/* Moves ours into theirs. Maps are merged and lists are joined; any other value of theirs stays. */
static void settings_merge(cJSON *theirs, cJSON *ours)
{
	while (ours->child) {
		cJSON *item = cJSON_DetachItemViaPointer(ours, ours->child), *same;

		if (cJSON_IsArray(theirs)) {
			cJSON_AddItemToArray(theirs, item);
			continue;
		}
		same = cJSON_GetObjectItemCaseSensitive(theirs, item->string);
		if (!same) {
			cJSON_AddItemToObject(theirs, item->string, item);
			continue;
		}
		if (same->type == item->type)
			settings_merge(same, item);
		cJSON_Delete(item);
	}
}

/* What the variable would have given the agent without us. It may be nothing. */
static int own_settings_read(const struct installing *installing, struct buf *text,
			     struct error *err)
{
	const char *default_file = installing->hooks->launch.default_file;
	const char *value = user_variable(installing->identity, installing->hooks->launch.variable);
	int ret;

	if (!default_file) {
		buf_add_str(text, value ?: "");
		return 0;
	}
	rights_take(installing->identity, true);
	ret = file_read(AT_FDCWD, value ?: default_file, SETTINGS_MAX, text);
	rights_take(installing->identity, false);
	if (ret && ret != -ENOENT)
		return error_set(err, ret, "cannot read %s: %s", value ?: default_file,
				 strerror(-ret));
	return 0;
}

static int settings_add(struct installing *installing, struct error *err)
{
	const char *variable = installing->hooks->launch.variable;
	AUTO(buf_free) struct buf template = { 0 }, text = { 0 }, own = { 0 }, merged = { 0 };
	AUTO(cJSON_Delete) cJSON *ours = NULL, *theirs = NULL;
	AUTO(free) char *path = xprintf("%s/" SETTINGS_FILE, installing->folder);

	if (!variable)
		return 0;
	/* Such a file stands in for the machine's own, so one that is passed over would lose those.
	 */
	if (installing->hooks->launch.default_file && !skip_prefix(path, "/run/cgwarden-"))
		return error_set(
			err, -EPERM,
			"it takes settings only from a file of root's under /run: use sudo");
	yaml_to_json(&template, NULL, installing->hooks->launch.settings);
	template_expand(&text, template.data, strlist_of(&installing->values));
	if (json_parse(text.data, text.len, &ours, err) || own_settings_read(installing, &own, err))
		return -EINVAL;
	if (own.len) {
		cJSON_Minify(own.data); /* agents allow comments */
		if (json_parse(STR_KEY(own.data), &theirs, NULL) || !cJSON_IsObject(theirs))
			return error_set(
				err, -EINVAL,
				"the settings of %s are no JSON object, so nothing can be added to them",
				variable);
		settings_merge(theirs, ours);
	}
	json_value(&merged, NULL, theirs ?: ours);
	if (!installing->hooks->launch.default_file) {
		pair_add(&installing->environment, variable, merged.data);
		return 0;
	}
	pair_add(&installing->environment, variable, path);
	return launch_file_write(installing, SETTINGS_FILE, merged.data, 0640, err);
}

static void installing_free_auto(struct installing *installing)
{
	buf_free(&installing->values);
	buf_free(&installing->environment);
}

int installation_add_hooks(struct installation *installation, const char *agent,
			   const struct agent_hooks *hooks, const struct identity *identity,
			   struct error *err)
{
	AUTO(installing_free) struct installing installing = { hooks, identity };
	AUTO(free) char *program = hook_command(), *command = xprintf("%s %s", program, agent);

	if (command_check(command, identity, err) || folder_make(&installation->folder, err))
		return -EINVAL;
	installing.folder = installation->folder;
	pair_add(&installing.values, "command", command);
	pair_add(&installing.values, "folder", installing.folder);
	digests_add(&installing);
	if (files_add(&installing, agent, err) || settings_add(&installing, err))
		return -EINVAL;
	paths_add(&installing);
	pair_add(&installing.environment, HOOK_FOLDER_VARIABLE, installing.folder);

	buf_add(&installation->environment, installing.environment.data,
		installing.environment.len);
	STRLIST_EACH(argument, hooks->launch.arguments) {
		template_expand(&installation->arguments, argument, strlist_of(&installing.values));
		buf_add_char(&installation->arguments, '\0');
	}
	return 0;
}

static int entry_remove(const char *path, UNUSED const struct stat *status, UNUSED int type,
			UNUSED struct FTW *place)
{
	remove(path);
	return 0;
}

void installation_remove(struct installation *installation)
{
	if (installation->folder)
		nftw(installation->folder, entry_remove, 8, FTW_DEPTH | FTW_PHYS | FTW_MOUNT);
	free(installation->folder);
	buf_free(&installation->environment);
	buf_free(&installation->arguments);
}
