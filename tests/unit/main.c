#include "tests/unit/unit.h"

#define TIMEOUT_SECONDS 120

static SRunner *runner;

void unit_register(const char *name, const TTest *const *tests, size_t count)
{
	Suite *suite = suite_create(name);
	TCase *cases = tcase_create(name);

	tcase_set_timeout(cases, TIMEOUT_SECONDS);
	for (size_t i = 0; i < count; i++)
		tcase_add_test(cases, tests[i]);
	suite_add_tcase(suite, cases);
	if (!runner)
		runner = srunner_create(NULL);
	srunner_add_suite(runner, suite);
}

int main(void)
{
	bool passed;

	srunner_run_all(runner, CK_ENV);
	passed = srunner_ntests_run(runner) && !srunner_ntests_failed(runner);
	srunner_free(runner);
	return passed ? EXIT_SUCCESS : EXIT_FAILURE;
}
