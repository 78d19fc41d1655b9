/*
 * CUnit with self-registering tests. Link runner.c for main(), which runs every test, or those
 * whose names contain one of its arguments; --list prints the names.
 */
#ifndef UDGRAM_TESTS_SUPPORT_TEST_H
#define UDGRAM_TESTS_SUPPORT_TEST_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct test_case {
	const char *name;
	void (*run)(void);
	bool (*applies)(void); /* NULL if it always does */
	const char *condition; /* the name of that function */
	struct test_case *next;
};

void test_register(struct test_case *test);
_Noreturn void test_fail(const char *file, unsigned line, const char *format, ...)
	__attribute__((format(printf, 3, 4)));
void test_pass(void);
void test_contains(const char *text, const char *part, const char *file, unsigned line);

/* Name a test after the promise that it checks. */
#define TEST(name) TEST_IF(NULL, name)

/* Where `applies()` is false, the test is listed as left out, and does not count as passed. */
#define TEST_IF(applies, name)                                                                     \
	static void name(void);                                                                    \
	__attribute__((constructor)) static void register_##name(void)                             \
	{                                                                                          \
		static struct test_case test = { #name, name, applies, #applies, 0 };              \
		test_register(&test);                                                              \
	}                                                                                          \
	static void name(void)

/* Each of these ends the test if it fails, and evaluates its arguments once. */
#define CHECK(condition)                                                                           \
	((condition) ? test_pass() : test_fail(__FILE__, __LINE__, "%s", #condition))
#define CHECK_COMPARE(left, op, right)                                                             \
	do {                                                                                       \
		const int64_t left_ = (int64_t)(left);                                             \
		const int64_t right_ = (int64_t)(right);                                           \
		if (!(left_ op right_))                                                            \
			test_fail(__FILE__, __LINE__, "%s %s %s, with %lld and %lld", #left, #op,  \
				  #right, (long long)left_, (long long)right_);                    \
		test_pass();                                                                       \
	} while (0)
#define CHECK_EQ(left, right) CHECK_COMPARE(left, ==, right)
#define CHECK_LE(left, right) CHECK_COMPARE(left, <=, right)
#define CHECK_GE(left, right) CHECK_COMPARE(left, >=, right)
#define CHECK_CONTAINS(text, part) test_contains(text, part, __FILE__, __LINE__)

#endif
