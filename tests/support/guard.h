#ifndef TESTS_GUARD_H
#define TESTS_GUARD_H

enum { GUARDED_BYTES = 1 << 20 };

/* GUARDED_BYTES between two inaccessible ranges, where the system has those. It is never freed. */
char *map_guarded_area(void);

#endif
