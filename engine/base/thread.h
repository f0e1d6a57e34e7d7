/* Starting threads. */
#pragma once

#include <pthread.h>

#include "engine/base/error.h"

/* Starts a thread that takes no signals. */
int lfs_thread_start(pthread_t *out, void *(*run)(void *), void *argument, lfs_error *err);

/* A new thread or process inherits its parent's priority and cores. So a thread that narrows its own sets a hook that
 * undoes this, and whatever may start one by other means than the above calls it first. NULL removes the hook. */
void lfs_thread_set_spawn_hook(void (*hook)(void *context), void *context);
void lfs_thread_before_spawn(void);
