#include <curl/curl.h>
#include <fcntl.h>
#include <grp.h>

#include "cli/command.h"
#include "collector/tools/classifier.h"
#include "common/base/file.h"

#define QUESTION_MAX (16 << 20)
#define TIMEOUT_SECONDS 60L /* in case the collector is no longer there to end us */
#define NOBODY 65534

DEFINE_AUTO(CURL *, curl_easy_cleanup)
DEFINE_AUTO(struct curl_slist *, curl_slist_free_all)

static int classify_run(UNUSED const struct cli *cli)
{
	AUTO(buf_free) struct buf question = { 0 };
	AUTO(curl_slist_free_all) struct curl_slist *headers = NULL;
	AUTO(curl_easy_cleanup) CURL *curl = NULL;
	char detail[CURL_ERROR_SIZE] = "";
	CURLcode code;

	if (file_read(AT_FDCWD, "/dev/stdin", QUESTION_MAX, &question) ||
	    (!geteuid() && (setgroups(0, NULL) || setgid(NOBODY) || setuid(NOBODY))) ||
	    !(curl = curl_easy_init())) {
		log_line("cannot prepare the request to the classifier: %s", strerror(errno));
		return EXIT_FAILURE;
	}
	headers = curl_slist_append(curl_slist_append(NULL, "Content-Type: application/json"),
				    "Expect:");
	curl_easy_setopt(curl, CURLOPT_URL, getenv(CLASSIFIER_URL_VARIABLE));
	curl_easy_setopt(curl, CURLOPT_HTTPHEADER, headers);
	curl_easy_setopt(curl, CURLOPT_POSTFIELDS, buf_str(&question));
	curl_easy_setopt(curl, CURLOPT_TIMEOUT, TIMEOUT_SECONDS);
	curl_easy_setopt(curl, CURLOPT_FAILONERROR, 1L);
	curl_easy_setopt(curl, CURLOPT_ERRORBUFFER, detail);
	/* The answer goes to standard output. */
	code = curl_easy_perform(curl);
	if (code)
		log_line("the classifier: %s", *detail ? detail : curl_easy_strerror(code));
	return code ? EXIT_FAILURE : EXIT_SUCCESS;
}

COMMAND(classify) = {
	.name = "classify",
	.group = GROUP_HIDDEN,
	.summary = "post one question to the classifier's URL, for the collector, which starts it",
	.run = classify_run,
};
