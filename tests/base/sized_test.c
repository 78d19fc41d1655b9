#include "transport/support/sized.h"

#include <errno.h>

#include "tests/support/test.h"

struct older {
	uint32_t size;
	uint32_t first;
};

struct newer {
	uint32_t size;
	uint32_t first;
	uint64_t second;
};

TEST(fields_that_an_older_caller_lacks_are_zero_and_are_not_written)
{
	struct older theirs = { sizeof(theirs), 5 };
	struct newer ours = { .second = 9 };

	CHECK_EQ(sized_read(&ours, sizeof(ours), &theirs, "struct older", NULL), 0);
	CHECK_EQ(ours.first, 5);
	CHECK_EQ(ours.second, 0);
	ours = (struct newer){ sizeof(ours), 6, 7 };
	CHECK_EQ(sized_write(&theirs, &ours, sizeof(ours), "struct older", NULL), 0);
	CHECK_EQ(theirs.size, sizeof(theirs));
	CHECK_EQ(theirs.first, 6);
}

TEST(a_newer_caller_may_not_set_what_we_do_not_know)
{
	struct newer theirs = { sizeof(theirs), 5, 0 };
	struct udg_error error;
	struct older ours;

	CHECK_EQ(sized_read(&ours, sizeof(ours), &theirs, "struct newer", &error), 0);
	theirs.second = 1;
	CHECK_EQ(sized_read(&ours, sizeof(ours), &theirs, "struct newer", &error), -E2BIG);
	CHECK_CONTAINS(error.message, "upgrade the library");
	CHECK_EQ(sized_write(&theirs, &ours, sizeof(ours), "struct newer", &error), 0);
	CHECK_EQ(theirs.second, 0);
}

TEST(a_size_that_was_never_set_is_refused_with_the_remedy)
{
	static const uint32_t sizes[] = { 0, 2, 7, 0xdeadbeec };
	struct udg_error error;
	struct older ours = { 0 };

	for (size_t i = 0; i < sizeof(sizes) / sizeof(sizes[0]); i++) {
		struct older theirs = { .size = sizes[i] };

		CHECK_EQ(sized_read(&ours, sizeof(ours), &theirs, "struct older", &error), -EINVAL);
		CHECK_CONTAINS(error.message, "set its `size` to its sizeof");
		CHECK_EQ(sized_write(&theirs, &ours, sizeof(ours), "struct older", NULL), -EINVAL);
	}
	CHECK_EQ(sized_check(NULL, "struct older", &error), -EINVAL);
}
