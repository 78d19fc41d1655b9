/* Memory that can never be freed, because hardware may go on using it. */
#ifndef UDGRAM_SUPPORT_LEAK_H
#define UDGRAM_SUPPORT_LEAK_H

/* Keeps `block` reachable, so that a leak checker does not take it for a bug. Any thread. */
void leak_on_purpose(const void *block);

#endif
