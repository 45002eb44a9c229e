#include "exporters/settings.h"

#include <ctype.h>
#include <fcntl.h>

#include "common/base/file.h"
#include "common/protocol/broker.h"

#define FILE_SUFFIX "_file"
#define ENV_SUFFIX "_env"

int setting_required(const struct yaml *sink, const char *key, const char *example,
		     const char **out, struct error *err)
{
	const char *text = NULL;
	int ret = yaml_str(yaml_get(sink, key), &text, err);

	if (ret)
		return ret;
	if (!text || !*text) {
		yaml_error(sink, err, "this exporter needs \"%s\", such as %s: \"%s\"", key, key,
			   example);
		return -EINVAL;
	}
	*out = text;
	return 0;
}

int setting_file(struct arena *arena, const struct config *config, const struct yaml *node,
		 const char **out, struct error *err)
{
	const char *text = NULL;
	int ret = yaml_str(node, &text, err);

	if (ret || !text)
		return ret;

	AUTO(free) char *path = config_path(config, text);

	if (access(path, R_OK))
		return yaml_error(node, err, "cannot read %s: %s; check \"%s\"", path,
				  strerror(errno), node->key);
	*out = arena_strdup(arena, broker_readable(path));
	return 0;
}

static bool has_suffix(const char *key, const char *suffix)
{
	size_t len = strlen(key), tail = strlen(suffix);

	return len > tail && streq(key + len - tail, suffix);
}

/* Windows editors and shells save UTF-16 too, which yaml_read_text() turns into UTF-8. */
static int secret_read_file(const struct config *config, const char *name, struct buf *text,
			    struct error *err)
{
	AUTO(free) char *path = config ? config_path(config, name) : xstrdup(name);
	int ret = yaml_read_text(path, text, err);

	if (!ret && text->len > SECRET_MAX_BYTES)
		return error_set(err, -EFBIG, "%s is too long for a secret: the limit is 64 KiB",
				 path);
	return ret;
}

/* key ends in one of the two suffixes. */
static int secret_add(const struct config *config, const char *key, const char *name,
		      struct buf *out, struct error *err)
{
	AUTO(buf_free) struct buf text = { 0 };

	if (has_suffix(key, FILE_SUFFIX)) {
		int ret = secret_read_file(config, name, &text, err);

		if (ret)
			return error_prefix(err, ret, "%s", key);
	} else {
		const char *value = getenv(name);

		if (!value)
			return error_set(err, -ENOENT,
					 "%s: the environment variable %s is not set; set it", key,
					 name);
		buf_add_str(&text, value);
	}

	const char *start = skip_prefix(buf_str(&text), "\xef\xbb\xbf") ?: buf_str(&text);
	size_t len;

	start += strspn(start, " \t\r\n");
	for (len = strlen(start); len && isspace((unsigned char)start[len - 1]);)
		len--;
	if (!len)
		return error_set(err, -EINVAL, "%s: %s is empty; put the secret in it", key, name);
	buf_add(out, start, len);
	return 0;
}

int setting_pair(const struct config *config, const char *key, const char *value, struct buf *pairs,
		 struct error *err)
{
	bool secret = has_suffix(key, FILE_SUFFIX) || has_suffix(key, ENV_SUFFIX);
	AUTO(buf_free) struct buf text = { 0 };
	int ret = secret ? secret_add(config, key, value, &text, err) : 0;

	if (ret)
		return ret;
	buf_add(pairs, key, secret ? (size_t)(strrchr(key, '_') - key) : strlen(key));
	buf_add_char(pairs, '=');
	/* These are librdkafka's properties that name a file. */
	if (has_suffix(key, ".location") || has_suffix(key, ".keytab"))
		value = broker_readable(value);
	strlist_add(pairs, secret ? buf_str(&text) : value);
	return 0;
}

int setting_member(const struct config *config, const struct yaml *member, struct buf *pairs,
		   struct error *err)
{
	struct error why;

	if (member->type != YAML_SCALAR && member->type != YAML_NULL)
		return yaml_error(member, err, "\"%s\" must be a single value", member->key);
	if (setting_pair(config, member->key, member->type == YAML_NULL ? "" : member->text, pairs,
			 &why))
		return yaml_error(member, err, "%s", why.text);
	return 0;
}

int setting_map(const struct yaml *node, struct error *err)
{
	if (node && node->type != YAML_MAP)
		return yaml_error(node, err, "\"%s\" must be a map, such as {name: value}",
				  node->key);
	return 0;
}

int setting_secret(struct arena *arena, const struct config *config, const struct yaml *sink,
		   const char *stem, const char **out, struct error *err)
{
	AUTO(free) char *file_key = xprintf("%s" FILE_SUFFIX, stem);
	AUTO(free) char *env_key = xprintf("%s" ENV_SUFFIX, stem);
	const struct yaml *file = yaml_get(sink, file_key), *env = yaml_get(sink, env_key);
	AUTO(buf_free) struct buf pair = { 0 };

	if (file && env)
		return yaml_error(env, err, "both \"%s\" and \"%s\" are given: keep one", file_key,
				  env_key);
	if (!file && !env)
		return 0;

	int ret = setting_member(config, file ?: env, &pair, err);

	if (ret)
		return ret;

	const char *secret = buf_str(&pair) + strlen(stem) + 1;

	if (strpbrk(secret, "\r\n"))
		return yaml_error(file ?: env, err,
				  "the %s has several lines: keep only the secret itself", stem);
	*out = arena_strdup(arena, secret);
	return 0;
}
