#include "sandbox-hooks/run/identity.h"

#include <fcntl.h>
#include <grp.h>
#include <pwd.h>

#include "common/base/file.h"
#include "common/base/text.h"

#define PROC_FILE_MAX (8 << 20)

static const char *const sudo_variables[] = { "SUDO_UID",     "SUDO_GID",  "SUDO_USER",
					      "SUDO_COMMAND", "SUDO_HOME", "SUDO_TTY" };
/* sudo replaces these; most others it drops. */
static const char *const replaced_variables[] = { "PATH", "HOME", "SHELL", "MAIL", NULL };

static bool id_parse(const char *text, unsigned int *id)
{
	int64_t value;

	if (!text || int_parse(text, &value) || value < 0 || value >= UINT32_MAX)
		return false;
	*id = value;
	return true;
}

static void identity_set(struct identity *identity, const char *name, const char *value)
{
	buf_printf(&identity->environment, "%s=", name);
	strlist_add(&identity->environment, value);
}

static void identity_from_account(struct identity *identity, const struct passwd *account,
				  bool keep_home)
{
	identity->uid = account->pw_uid;
	identity->gid = account->pw_gid;
	identity->group_count = 1;
	do
		identity->groups = xresize(identity->groups, identity->group_count, sizeof(gid_t));
	while (getgrouplist(account->pw_name, account->pw_gid, identity->groups,
			    &identity->group_count) < 0);
	identity_set(identity, "USER", account->pw_name);
	identity_set(identity, "LOGNAME", account->pw_name);
	if (!keep_home)
		identity_set(identity, "HOME", account->pw_dir);
}

static int parent_read(const char *file, struct buf *out)
{
	AUTO(free) char *path = xprintf("/proc/%d/%s", getppid(), file);

	return file_read(AT_FDCWD, path, PROC_FILE_MAX, out);
}

/*
 * The sudo that started us still holds the environment that it was given. The command goes back to
 * that same person, so it gets the whole of it, but for what the command line set.
 */
static void identity_recover_environment(struct identity *identity)
{
	AUTO(buf_free) struct buf program = { 0 }, words = { 0 }, original = { 0 };

	if (parent_read("comm", &program) || !streq(buf_str(&program), "sudo\n") ||
	    parent_read("cmdline", &words) || parent_read("environ", &original))
		return;
	STRLIST_EACH(variable, strlist_of(&original)) {
		AUTO(free) char *name = xstrndup(variable, strcspn(variable, "="));

		if (strchr(variable, '=') && !strlist_value(strlist_of(&words), name) &&
		    (!getenv(name) || word_index(name, replaced_variables) >= 0))
			strlist_add(&identity->environment, variable);
	}
}

static void identity_from_sudo(struct identity *identity)
{
	const struct passwd *account = getpwuid(0);
	const char *home = getenv("HOME");
	bool keep_home = home && !(account && streq(home, account->pw_dir));

	identity->gid = identity->uid;
	account = getpwuid(identity->uid);
	if (account)
		identity_from_account(identity, account, keep_home);
	id_parse(getenv("SUDO_GID"), &identity->gid);
	identity->undoes_sudo = true;
	identity_recover_environment(identity);
}

static int identity_from_name(const char *user, struct identity *identity, struct error *err)
{
	AUTO(free) char *name = xstrndup(user, strcspn(user, ":"));
	const char *group_name = user[strlen(name)] ? user + strlen(name) + 1 : NULL;
	bool numeric = id_parse(name, &identity->uid);
	const struct passwd *account = numeric ? getpwuid(identity->uid) : getpwnam(name);
	const struct group *group;

	if (!account && !numeric)
		return error_set(err, -ENOENT,
				 "--user: there is no user \"%s\"; give a name or a uid", name);
	identity->gid = identity->uid;
	if (account)
		identity_from_account(identity, account, false);
	if (!group_name || id_parse(group_name, &identity->gid))
		return 0;
	group = getgrnam(group_name);
	if (!group)
		return error_set(err, -ENOENT,
				 "--user: there is no group \"%s\"; give a name or a gid",
				 group_name);
	identity->gid = group->gr_gid;
	return 0;
}

int identity_find(const char *user, struct identity *identity, struct error *err)
{
	bool root = geteuid() == 0;
	unsigned int invoker = 0;
	int ret;

	if (!user) {
		const char *sudo_uid = root ? getenv("SUDO_UID") : NULL;

		if (sudo_uid && *sudo_uid && !id_parse(sudo_uid, &invoker))
			return error_set(err, -EINVAL,
					 "SUDO_UID is not a uid: unset it, or give --user");
		identity->changes = invoker;
		identity->uid = identity->changes ? invoker : geteuid();
		if (identity->changes)
			identity_from_sudo(identity);
		return 0;
	}
	ret = identity_from_name(user, identity, err);
	identity->changes = root;
	if (!ret && !root && identity->uid != geteuid())
		return error_set(err, -EPERM, "--user %s needs root: use sudo", user);
	return ret;
}

int identity_assume(const struct identity *identity)
{
	if (!identity->changes)
		return 0;
	if (setgroups(identity->group_count, identity->groups) || setgid(identity->gid) ||
	    setuid(identity->uid))
		return -errno;
	STRLIST_EACH(variable, strlist_of(&identity->environment))
		putenv((char *)variable);
	for (size_t i = 0; identity->undoes_sudo && i < ARRAY_SIZE(sudo_variables); i++)
		unsetenv(sudo_variables[i]);
	return 0;
}

void identity_free(struct identity *identity)
{
	free(identity->groups);
	buf_free(&identity->environment);
}
