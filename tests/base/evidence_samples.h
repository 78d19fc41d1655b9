/* Evidence to format, with names that are as awkward as they can be. */
#ifndef UDGRAM_TESTS_BASE_EVIDENCE_SAMPLES_H
#define UDGRAM_TESTS_BASE_EVIDENCE_SAMPLES_H

#include <udgram.h>

/* A quotation mark, a backslash, a new line, a tab, a valid letter and a stray byte. */
#define AWKWARD_NAME "a\"b\\c\nd\t\xc3\xa9\xff"

struct udg_report sample_report(void);

/* Its fields hold 1, 2, 3 and so on. */
struct udg_stats sample_stats(void);

#endif
