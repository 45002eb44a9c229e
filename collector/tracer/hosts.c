#include "collector/tracer/hosts.h"

#include "common/base/buf.h"

#define ANY_PROCESS 0

struct host_key {
	uint8_t ip[IP_BYTES];
	uint32_t pid;
};

static struct host_key host_key(const uint8_t ip[IP_BYTES], uint32_t pid)
{
	struct host_key key = { .pid = pid };

	memcpy(key.ip, ip, IP_BYTES);
	return key;
}

static void host_put(struct table *names, struct host_key key, const char *name)
{
	free(table_remove(names, KEY(key)));
	table_put(names, KEY(key), xstrdup(name));
	if (names->count <= HOSTS_MAX)
		return;
	memcpy(&key, names->oldest->key, sizeof(key));
	free(table_remove(names, KEY(key)));
}

static struct buf answer_key(const uint8_t ip[IP_BYTES], const char *name)
{
	struct buf key = { 0 };

	buf_add(&key, ip, IP_BYTES);
	buf_add_str(&key, name);
	return key;
}

bool hosts_has(const struct hosts *hosts, const uint8_t ip[IP_BYTES], const char *name)
{
	AUTO(buf_free) struct buf key = answer_key(ip, name);

	return table_get(&hosts->answers, key.data, key.len);
}

void hosts_add(struct hosts *hosts, const uint8_t ip[IP_BYTES], uint32_t pid, const char *name)
{
	AUTO(buf_free) struct buf key = answer_key(ip, name);
	struct table *answers = &hosts->answers;

	table_remove(answers, key.data, key.len);
	table_put(answers, key.data, key.len, hosts);
	if (answers->count > HOSTS_MAX)
		table_remove(answers, answers->oldest->key, answers->oldest->key_len);
	host_put(&hosts->names, host_key(ip, pid), name);
	host_put(&hosts->names, host_key(ip, ANY_PROCESS), name);
}

const char *hosts_name(const struct hosts *hosts, const uint8_t ip[IP_BYTES], uint32_t pid)
{
	struct host_key own = host_key(ip, pid), any = host_key(ip, ANY_PROCESS);
	const char *name = table_get(&hosts->names, KEY(own));

	return name ? name : table_get(&hosts->names, KEY(any));
}

void hosts_free(struct hosts *hosts)
{
	table_free(&hosts->names, free);
	table_free(&hosts->answers, NULL);
}
