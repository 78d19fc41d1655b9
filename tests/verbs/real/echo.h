/* What the tests on the first guest of a pair know of the echo server on the second. */
#ifndef UDGRAM_TESTS_VERBS_REAL_ECHO_H
#define UDGRAM_TESTS_VERBS_REAL_ECHO_H

#define ECHO_PORT 7000

/* A message of this length kills the server, without a word to its peers. It is started again. */
#define ECHO_FATAL_LENGTH 1

#endif
