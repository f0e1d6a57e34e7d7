/* Settings, time stamps, waits and threads, as the remote stores need them. */
#pragma once

#include <pthread.h>

#include "engine/base/bytes.h"

enum {
    LFS_CANCEL_POLL_MS = 50
};

/* NULL if the variable is unset or empty. */
const char *lfs_env(const char *name);
/* These two leave *value alone if the variable is unset. Seconds become nanoseconds. */
int lfs_env_seconds(int64_t *value, const char *name, lfs_error *err);
int lfs_env_bytes(uint64_t *value, const char *name, uint64_t least, uint64_t most, lfs_error *err);

lfs_span lfs_span_trim(lfs_span text);
/* A small file without the white space around it. The caller frees it. */
int lfs_read_secret(char **out, const char *path, lfs_error *err);

/* Both give 0 for NULL or malformed text. The first drops fractions of a second, as HTTP dates do. */
int64_t lfs_parse_rfc3339(const char *text);
int64_t lfs_parse_http_date(const char *text);

/* Waits for the condition, but only until it is time to poll lfs_cancelled again. */
void lfs_wait_briefly(pthread_cond_t *condition, pthread_mutex_t *lock);
/* EINTR if cancelled. */
int lfs_sleep(int64_t duration, lfs_error *err);

/* Short-lived threads that each join the one that ended before. Detaching them instead would let libcrypto's
 * per-thread cleanup race with the process's exit. Starts from {0}. */
typedef struct {
    _Atomic pthread_t last;
} lfs_thread_chain;

/* Called by such a thread, with no lock held, just before it tells its owner that it is done. */
void lfs_thread_chain_retire(lfs_thread_chain *chain);
/* Called by the owner once all have told it so. */
void lfs_thread_chain_join(lfs_thread_chain *chain);
