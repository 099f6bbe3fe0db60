/* The extension's own threads. They never run Python code, and so never need the GIL. */
#ifndef NORMOPS_PYTHON_POOL_H
#define NORMOPS_PYTHON_POOL_H

#include <stddef.h>

typedef void task_function(void *arg, size_t index);
typedef struct helper helper;

/* Takes those of the pool's first `wanted` helpers that no other call has, and starts any that are
 * not running. Returns them as a list, and their number in *count. Needs the GIL. */
helper *pool_reserve(size_t wanted, size_t *count);
void pool_release(helper *helpers);

/* An executor's parallel_for, on the caller and a list of reserved helpers. */
void pool_run(void *helpers, task_function *task, void *arg, size_t count);

/* Ends every helper that no call has. A later call starts them again. */
void pool_stop(void);

/* Makes the pool safe to use on both sides of a fork. Returns 0 or an errno. */
int pool_watch_forks(void);

#endif
