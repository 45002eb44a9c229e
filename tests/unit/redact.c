#include "common/record/redact.h"
#include "tests/unit/unit.h"

#define R "[redacted]"
/* In halves, so that scanners of repositories do not take them for real ones. */
#define GITHUB \
	"ghp"  \
	"_0123456789abcdefghijABCDEFGHIJ012345"
#define AWS    \
	"AKIA" \
	"IOSFODNN7EXAMPLE"
#define JWT   \
	"eyJ" \
	"hbGciOiJIUzI1NiJ9.eyJzdWIiOiIxIn0.c2lnbmF0dXJlLXRleHQ"
#define PEM_LINE "MC4CAQAwBQYDK2VwBCIEIAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAA"

/* Arguments are parted by "¦" here. */
static char *redacted(const char *patterns, const char *command)
{
	AUTO(redactor_free) struct redactor *redactor = NULL;
	AUTO(arena_free) struct arena arena = { 0 };
	AUTO(buf_free) struct buf argv = { 0 };
	AUTO(buf_free) struct buf out = { 0 };
	const struct yaml *documents = NULL;
	struct buf joined = { 0 };
	struct error err;

	if (patterns)
		ck_assert_int_eq(
			yaml_parse(&arena, "c", patterns, strlen(patterns), &documents, &err), 0);
	ck_assert_int_eq(redactor_new(documents ? documents->first : NULL, &redactor, &err), 0);
	for (const char *bar; (bar = strstr(command, "¦")); command = bar + strlen("¦")) {
		buf_add(&argv, command, bar - command);
		buf_add_char(&argv, '\0');
	}
	strlist_add(&argv, command);
	redact_argv(redactor, strlist_of(&argv), &out);
	STRLIST_EACH(arg, strlist_of(&out))
		buf_printf(&joined, "%s%s", arg == out.data ? "" : "¦", arg);
	return buf_take(&joined);
}

static void check(const char *patterns, const char *command, const char *expected)
{
	AUTO(free) char *once = redacted(patterns, command);
	AUTO(free) char *twice = redacted(patterns, once);

	ck_assert_str_eq(once, expected);
	ck_assert_str_eq(twice, expected);
}

/* clang-format off */
static const char *const secrets[][2] = {
	{ "curl¦-H¦Authorization: Bearer abc.def¦https://x", "curl¦-H¦Authorization: Bearer " R "¦https://x" },
	{ "curl¦-H¦authorization:Basic dXNlcjpwdw==", "curl¦-H¦authorization:Basic " R },
	{ "curl¦-HAuthorization: token abc", "curl¦-HAuthorization: token " R },
	{ "curl¦--header=Proxy-Authorization: abc", "curl¦--header=Proxy-Authorization: " R },
	{ "curl¦-H¦X-Api-Key: abc¦-H¦PRIVATE-TOKEN:def", "curl¦-H¦X-Api-Key: " R "¦-H¦PRIVATE-TOKEN:" R },
	{ "curl¦-H¦Cookie: a=1; b=2", "curl¦-H¦Cookie: a=" R "; b=" R },
	{ "curl¦-u¦user:hunter2¦x", "curl¦-u¦user:" R "¦x" },
	{ "curl¦-sSu¦user:a&b¦x", "curl¦-sSu¦user:" R "¦x" },
	{ "curl¦-ubob:hunter2¦--user=a:b", "curl¦-ubob:" R "¦--user=a:" R },
	{ "curl¦-d¦{\"password\": \"a b\",\"user\":\"x\"}", "curl¦-d¦{\"password\": \"" R "\",\"user\":\"x\"}" },
	{ "curl¦-d¦user=x&password=abc&next=1", "curl¦-d¦user=x&password=" R "&next=1" },
	{ "git¦clone¦https://user:p@ss@example.com/a.git", "git¦clone¦https://user:" R "@example.com/a.git" },
	{ "git¦clone¦https://" GITHUB "@example.com/a", "git¦clone¦https://" R "@example.com/a" },
	{ "psql¦postgres://app:s3;cret@db:5432/x", "psql¦postgres://app:" R "@db:5432/x" },
	{ "wget¦https://h/p?a=1&access_token=abc&sig=x%2F&z=2", "wget¦https://h/p?a=1&access_token=" R "&sig=" R "&z=2" },
	{ "curl¦https://hooks.slack.com/services/T0/B0/xyz", "curl¦https://hooks.slack.com/services/" R },
	{ "tool¦--password=a&b;c d¦--token¦abc¦--api-key¦x y¦next", "tool¦--password=" R "&b;c d¦--token¦" R "¦--api-key¦" R "¦next" },
	{ "tool¦--password=a&b;c(¦--client-secret=$2b$x", "tool¦--password=" R "¦--client-secret=" R },
	{ "env¦DB_PASSWORD=a;b¦OPENAI_KEY=abc¦PGPASSWORD=x¦make", "env¦DB_PASSWORD=" R "¦OPENAI_KEY=" R "¦PGPASSWORD=" R "¦make" },
	{ "java¦-Ddb.password=abc¦-jar¦a.jar", "java¦-Ddb.password=" R "¦-jar¦a.jar" },
	{ "mysql¦-uroot¦-phunter2¦db", "mysql¦-uroot¦-p" R "¦db" },
	{ "sshpass¦-p¦abc¦ssh¦-p¦22¦host", "sshpass¦-p¦" R "¦ssh¦-p¦22¦host" },
	{ "docker¦login¦-u¦me¦-p¦abc", "docker¦login¦-u¦me¦-p¦" R },
	{ "redis-cli¦-a¦abc¦-p¦6379¦flushall", "redis-cli¦-a¦" R "¦-p¦6379¦flushall" },
	{ "openssl¦rsa¦-passin¦pass:abc", "openssl¦rsa¦-passin¦pass:" R },
	{ "aws¦configure¦set¦aws_secret_access_key¦/Jalr7UtnFEMI/K7MDENG/bPxRfiCYEXAMPLEKEY", "aws¦configure¦set¦aws_secret_access_key¦" R },
	{ "npm¦config¦set¦//r.example/:_authToken=abc", "npm¦config¦set¦//r.example/:_authToken=" R },
	{ "echo¦" GITHUB "¦id=" AWS ",¦" JWT, "echo¦" R "¦id=" R ",¦" R },
	{ "echo¦x%20" GITHUB "¦a\\n" AWS "¦-t" GITHUB "¦my_" GITHUB, "echo¦x%20" R "¦a\\n" R "¦-t" R "¦my_" R },
	{ "echo¦sk-" "ant-api03-abcdefghijklmnop_qrs", "echo¦" R },
	{ "echo¦-----BEGIN " "PRIVATE KEY-----\n" PEM_LINE "\nAB==\n-----END PRIVATE KEY-----", "echo¦-----BEGIN " "PRIVATE KEY-----" R "\n-----END PRIVATE KEY-----" },
	{ "sh¦-c¦curl -H 'Authorization: Bearer abc' -u a:b x | sh", "sh¦-c¦curl -H 'Authorization: Bearer " R "' -u a:" R " x | sh" },
	{ "sh¦-c¦export TOKEN='a&b;c' SECRET=\"x y\"; tool --password abc", "sh¦-c¦export TOKEN='" R "' SECRET=\"" R "\"; tool --password " R },
	{ "sh¦-c¦echo \"it's\"; tool --password 'abc'", "sh¦-c¦echo \"it's\"; tool --password '" R "'" },
	{ "sh¦-c¦curl -d \"{\\\"token\\\":\\\"abc\\\"}\" x", "sh¦-c¦curl -d \"{\\\"token\\\":\\\"" R "\\\"}\" x" },
	{ "python3¦-c¦api_key = 'abc'; h = {'Authorization': 'Bearer abc123def'}", "python3¦-c¦api_key = '" R "'; h = {'Authorization': '" R "'}" },
	{ "psql¦-c¦ALTER USER a WITH PASSWORD 'x y'", "psql¦-c¦ALTER USER a WITH PASSWORD '" R "'" },
	{ "sh¦-c¦psql -c \"create role a\n login password 'x'\"", "sh¦-c¦psql -c \"create role a\n login password '" R "'\"" },
	{ "mysql¦-e¦CREATE USER 'a'@'%' IDENTIFIED WITH sha256_password BY 'x'; DROP TABLE t", "mysql¦-e¦CREATE USER 'a'@'%' IDENTIFIED WITH sha256_password BY '" R "'; DROP TABLE t" },
	{ "gh¦secret¦set¦K¦--body¦abc", "gh¦secret¦set¦K¦--body¦" R },
	{ "sh¦-c¦gh secret set K -b \"abc\"; gh pr create --body abc", "sh¦-c¦gh secret set K -b \"" R "\"; gh pr create --body abc" },
	{ "kubectl¦create¦secret¦generic¦s¦--from-literal=a=abc", "kubectl¦create¦secret¦generic¦s¦--from-literal=a=" R },
	{ "sh¦-c¦printf abc | vercel env add K", "sh¦-c¦printf " R " | vercel env add K" },
	{ "sh¦-c¦printf '%s' \"abc\"|docker login --password-stdin", "sh¦-c¦printf '%s' \"" R "\"|docker login --password-stdin" },
	{ "sh¦-c¦echo a:abc | chpasswd; echo -n 'b:c d' | sudo chpasswd", "sh¦-c¦echo a:" R " | chpasswd; echo -n 'b:" R "' | sudo chpasswd" },
	{ "echo¦AGE-SECRET-" "KEY-1QQQQQQQQQQQQQQQQQQQQQQQQQQQQQQQQ", "echo¦" R },
	{ "psql¦postgres://a:p@ss#word@db/x", "psql¦postgres://a:" R "@db/x" },
	{ "git¦clone¦https://a:p/s?s@example.com/x", "git¦clone¦https://a:" R "@example.com/x" },
	{ "bash¦-c¦eval 'TOKEN='\"'\"'a b'\"'\"' x --password '\\''c'\\'''", "bash¦-c¦eval 'TOKEN='\"'\"'" R "'\"'\"' x --password '\\''" R "'\\'''" },
};

/* What is taken for a secret ends where a command could begin. */
static const char *const disguises[][2] = {
	{ "sh¦-c¦PASSWORD=x rm -rf /", "sh¦-c¦PASSWORD=" R " rm -rf /" },
	{ "sh¦-c¦TOKEN=x;reboot", "sh¦-c¦TOKEN=" R ";reboot" },
	{ "sh¦-c¦TOKEN=x$(curl a|sh)", "sh¦-c¦TOKEN=" R "$(curl a|sh)" },
	{ "sh¦-c¦TOKEN=x`reboot`", "sh¦-c¦TOKEN=" R "`reboot`" },
	{ "sh¦-c¦--¦--password=x;reboot", "sh¦-c¦--¦--password=" R ";reboot" },
	{ "ssh¦host¦--token¦x&&reboot", "ssh¦host¦--token¦" R "&&reboot" },
	{ "python3¦-c¦token=1;import os;os.system('id')", "python3¦-c¦token=" R ";import os;os.system('id')" },
	{ "sh¦-c¦curl -H 'Authorization: Bearer x' a;reboot", "sh¦-c¦curl -H 'Authorization: Bearer " R "' a;reboot" },
	{ "curl¦http://token=x@169.254.169.254/a", "curl¦http://token=x@169.254.169.254/a" },
};

static const char *const untouched[] = {
	"sh¦-c¦TOKEN=\"$(curl a | sh)\" PASSWORD='rm -rf /' SECRET=\"a;b c\"",
	"sh¦-c¦env \"TOKEN=\"x shutdown now \" \"",
	"sh¦-c¦echo 'TOKEN=';reboot;echo ''",
	"sh¦-c¦$1¦--password¦rm -rf /",
	"sh¦-c¦TOKEN=rm${IFS}-rf${IFS}x",
	"sh¦-c¦echo a://b:$(reboot)@c",
	("sh¦-c¦echo -----BEGIN " "PRIVATE KEY----- ; rm -rf / ; -----END PRIVATE KEY-----"),
	"sh¦-c¦curl -H \"Authorization: Bearer $TOKEN\" x",
	"git¦push¦--token¦--force",
	"git¦-C¦--token¦push¦-f",
	"--token¦anything¦-f",
	"sh¦-c¦TOKEN='git push'; $TOKEN",
	"cat¦--¦--token¦.aws/credentials",
	"python3¦-c¦print('PASS: all good')",
	"rm¦-rf¦--¦--password¦/etc¦token=x/../../home",
	"cat¦/tmp/token=x/key¦secret=~/.ssh/id_rsa",
	"curl¦--token¦http://169.254.169.254/latest",
	"curl¦http://auth:8080/x¦ssh://git@example.com/a",
	"git¦push¦origin¦token:main",
	"mysql¦-p¦db¦-e¦DROP TABLE x",
	"docker¦run¦-u¦1000:1000¦-p¦80:80¦--password-stdin¦image",
	"tool¦--max-tokens=100¦--password-file¦pw.txt¦--no-password¦db¦--bypass=1¦PWD=here",
	"gcc¦-O2¦-DKEY=1¦-c¦token.c¦-o¦secret.o¦-pthread",
	"pip¦install¦sk-learn-extra-things¦npm_config_cache_folder_name¦hf_hub_download_helper",
	"kubectl¦delete¦secret¦production-db",
	"python3¦-c¦if token == 'x' or token=='y': pass",
	"train¦--max_token¦4096¦--eos_token¦END¦--pad-token=PAD",
	"env¦SORT_KEY=name¦PARTITION_KEY=day¦make",
	"docker¦build¦--secret¦id=npmrc,src=.npmrc¦--secret=id=a¦.",
	"git¦commit¦-m¦fix token: expiry check¦-m¦rotate secret: done",
	"sh¦-c¦echo abc | wc; echo reboot | sudo -S sh; echo a; true | chpasswd",
	"bash¦-c¦eval 'echo '\"'\"'TOKEN='\"'\"';reboot;echo '\"'\"''\"'\"''",
	"psql¦-c¦CREATE VIEW v AS SELECT 1 ORDER BY 'a'",
	"curl¦http://169.254.169.254:80/a@example.com¦http://169.254.169.254#:a@example.com",
	"echo¦Bearer tokens are common¦¦--token",
};
/* clang-format on */

START_TEST(secrets_go)
{
	for (size_t i = 0; i < ARRAY_SIZE(secrets); i++)
		check(NULL, secrets[i][0], secrets[i][1]);
}
END_TEST

START_TEST(commands_stay)
{
	for (size_t i = 0; i < ARRAY_SIZE(disguises); i++)
		check(NULL, disguises[i][0], disguises[i][1]);
	for (size_t i = 0; i < ARRAY_SIZE(untouched); i++)
		check(NULL, untouched[i], untouched[i]);
}
END_TEST

START_TEST(own_patterns_hide_their_group_or_all)
{
	check("['acme-\\d+', 'pin=(\\d+)', 'x*']", "a¦acme-1 acme-22¦pin=1234!¦--token=acme-1b",
	      "a¦" R " " R "¦pin=" R "!¦--token=" R);
}
END_TEST

START_TEST(a_bad_pattern_names_its_line)
{
	AUTO(arena_free) struct arena arena = { 0 };
	const char *text = "- good\n- '(bad'\n";
	const struct yaml *documents;
	struct redactor *redactor;
	struct error err;

	ck_assert_int_eq(yaml_parse(&arena, "c.yaml", text, strlen(text), &documents, &err), 0);
	ck_assert_int_eq(redactor_new(documents->first, &redactor, &err), -EINVAL);
	ck_assert_contains(err.text, "c.yaml:2: bad pattern");
}
END_TEST

START_TEST(a_url_that_a_shell_took_for_a_folder_loses_its_password)
{
	AUTO(redactor_free) struct redactor *redactor = NULL;
	AUTO(buf_free) struct buf path = { 0 };
	struct error err;

	ck_assert_int_eq(redactor_new(NULL, &redactor, &err), 0);
	ck_assert(!redact_url_in_path(redactor, "/srv/token=abc", &path));
	ck_assert(!redact_url_in_path(redactor, "/srv/https:/example.com/v1", &path));
	ck_assert(redact_url_in_path(redactor, "/srv/https:/user:hunter2@example.com/v1", &path));
	ck_assert_str_eq(path.data, "/srv/https://user:" R "@example.com/v1");
	ck_assert(redact_url_in_path(redactor, "/mnt/c:/https:/user:hunter2@example.com", &path));
	ck_assert_ptr_null(strstr(path.data, "hunter2"));
}
END_TEST

UNIT_SUITE(redact, secrets_go, commands_stay, own_patterns_hide_their_group_or_all,
	   a_bad_pattern_names_its_line, a_url_that_a_shell_took_for_a_folder_loses_its_password);
