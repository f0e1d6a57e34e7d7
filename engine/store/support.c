#include "engine/store/support.h"

#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>

#include "engine/base/cancel.h"
#include "engine/base/clock.h"
#include "engine/base/fileio.h"
#include "engine/base/text.h"

enum {
    SECRET_LIMIT = 64 << 10,
    SECONDS_LIMIT = 86400
};

static const int64_t POLL_INTERVAL = LFS_CANCEL_POLL_MS * LFS_SECOND / 1000;

const char *lfs_env(const char *name)
{
    const char *value = getenv(name);
    return value && *value ? value : NULL;
}

int lfs_env_seconds(int64_t *value, const char *name, lfs_error *err)
{
    const char *text = lfs_env(name);
    if (!text)
        return 0;
    char *end;
    double seconds = strtod(text, &end);
    if (*end || !(seconds > 0 && seconds <= SECONDS_LIMIT))
        return lfs_fail(err, EINVAL, "%s must be a number of seconds, above 0 and at most %d", name, SECONDS_LIMIT);
    *value = (int64_t)(seconds * LFS_SECOND);
    return 0;
}

int lfs_env_bytes(uint64_t *value, const char *name, uint64_t least, uint64_t most, lfs_error *err)
{
    const char *text = lfs_env(name);
    if (text && (!lfs_parse_u64(value, lfs_span_str(text)) || *value < least || *value > most))
        return lfs_fail(err, EINVAL, "%s must be a number of bytes from %" PRIu64 " to %" PRIu64, name, least, most);
    return 0;
}

lfs_span lfs_span_trim(lfs_span text)
{
    while (text.len && text.ptr[text.len - 1] <= ' ')
        text.len--;
    while (text.len && text.ptr[0] <= ' ')
        text = lfs_span_of(text.ptr + 1, text.len - 1);
    return text;
}

int lfs_read_secret(char **out, const char *path, lfs_error *err)
{
    LFS_AUTO(lfs_buf) content = {0};
    LFS_TRY(lfs_read_path(&content, path, SECRET_LIMIT, err));
    lfs_span secret = lfs_span_trim(lfs_buf_span(&content));
    *out = lfs_strndup((const char *)secret.ptr, secret.len);
    return 0;
}

static int64_t time_of(struct tm *parts)
{
    long offset = parts->tm_gmtoff;
    return lfs_time_from_timespec((struct timespec){.tv_sec = timegm(parts) - offset});
}

int64_t lfs_parse_rfc3339(const char *text)
{
    struct tm parts = {0};
    const char *rest = text ? strptime(text, "%Y-%m-%dT%H:%M:%S", &parts) : NULL;
    if (!rest)
        return 0;
    rest += strspn(rest, ".0123456789");
    if ((*rest == '+' || *rest == '-') && !strptime(rest, "%z", &parts))
        return 0;
    return time_of(&parts);
}

int64_t lfs_parse_http_date(const char *text)
{
    struct tm parts = {0};
    return text && strptime(text, "%a, %d %b %Y %H:%M:%S", &parts) ? time_of(&parts) : 0;
}

void lfs_wait_briefly(pthread_cond_t *condition, pthread_mutex_t *lock)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    struct timespec until = lfs_time_to_timespec(lfs_time_from_timespec(now) + POLL_INTERVAL);
    pthread_cond_clockwait(condition, lock, CLOCK_MONOTONIC, &until);
}

int lfs_sleep(int64_t duration, lfs_error *err)
{
    for (; duration > 0; duration -= POLL_INTERVAL) {
        struct timespec step = lfs_time_to_timespec(LFS_MIN(duration, POLL_INTERVAL));
        nanosleep(&step, NULL);
        if (lfs_cancelled())
            return lfs_fail(err, EINTR, "interrupted");
    }
    return 0;
}

static void replace_last(lfs_thread_chain *chain, pthread_t thread)
{
    pthread_t previous = atomic_exchange(&chain->last, thread);
    if (previous)
        pthread_join(previous, NULL);
}

void lfs_thread_chain_retire(lfs_thread_chain *chain)
{
    replace_last(chain, pthread_self());
}

void lfs_thread_chain_join(lfs_thread_chain *chain)
{
    replace_last(chain, 0);
}
