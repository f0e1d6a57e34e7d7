/* What the stores on HTTP share: reading objects, checking what comes back, and the block cache. */
#pragma once

#include "engine/store/cache/block_cache.h"
#include "engine/store/credentials/keeper.h"
#include "engine/store/http/client.h"

typedef struct lfs_remote_store lfs_remote_store;
typedef struct lfs_service lfs_service; /* see request.h */

/* A GET or HEAD of an object, which the backend addresses and authorises. */
typedef struct {
    lfs_http_request http;
    char *etag; /* set by a backend that knows the content's name better than the final reply does */
} lfs_object_request;

/* Fails unless the status is 2xx, and leaves naming the object to the caller. */
typedef int lfs_object_sender(lfs_http_response *out, lfs_remote_store *store, const char *key,
                              lfs_object_request *request, lfs_error *err);

/* The first member of each remote backend's struct. */
struct lfs_remote_store {
    lfs_store base;
    const lfs_service *service;
    lfs_credential_keeper *keeper; /* owned; NULL: anonymous */
    lfs_object_sender *send;
    bool lacks_ranges_from_end; /* and would send the whole object in place of one */
    bool etags_name_content;    /* as opposed to being made from a file's size and time */
    lfs_http_client *http;
    lfs_block_cache *cache;
};

/* The backend has set `base.ops`, `base.options`, `service` and `send`. After a failure too, lfs_store_close frees the
 * store. */
int lfs_remote_init(lfs_remote_store *store, const char *uri, const char *place, const char *ca_bundle, lfs_error *err);
/* Ends all fetches, so call it before freeing what `send` uses. */
void lfs_remote_clear(lfs_remote_store *store);
/* Puts the object's URI before the message. */
int lfs_remote_wrap(const lfs_store *store, const char *key, lfs_error *err);
/* The version that a listing describes, with the stamp that a reply about the object would give. */
lfs_object_version lfs_remote_version(const char *etag, uint64_t size, int64_t mtime);

int lfs_remote_stat(lfs_object_info *out, lfs_store *store, const char *key, lfs_error *err);
int lfs_remote_stat_immutable(lfs_object_info *out, lfs_store *store, const char *key, lfs_error *err);
int lfs_remote_get(lfs_buf *out, lfs_object_info *info, lfs_store *store, const char *key, size_t limit,
                   lfs_error *err);
int lfs_remote_read(lfs_store *store, const char *key, lfs_range range, lfs_error *err);
int lfs_remote_read_ranges(lfs_store *store, const char *key, const lfs_range *ranges, size_t count, lfs_error *err);
int lfs_remote_read_alone(lfs_store *store, const char *key, lfs_range range, lfs_error *err);
int lfs_remote_prefetch(lfs_store *store, const char *key, lfs_prefetch_request request, lfs_error *err);
int lfs_remote_peek(lfs_store *store, const char *key, lfs_range range, lfs_error *err);
void lfs_remote_save_note(lfs_store *store, const char *key, uint64_t id, lfs_span note);
bool lfs_remote_load_note(void *out, lfs_store *store, const char *key, uint64_t id, size_t length);
int lfs_remote_await_prefetched(lfs_store *store, lfs_error *err);
void lfs_remote_tidy(lfs_store *store);

#define LFS_REMOTE_READ_OPS                                                                                            \
    .stat = lfs_remote_stat, .stat_immutable = lfs_remote_stat_immutable, .get = lfs_remote_get,                       \
    .read = lfs_remote_read, .read_ranges = lfs_remote_read_ranges, .read_alone = lfs_remote_read_alone,               \
    .prefetch = lfs_remote_prefetch, .await_prefetched = lfs_remote_await_prefetched, .peek = lfs_remote_peek,         \
    .save_note = lfs_remote_save_note, .load_note = lfs_remote_load_note, .tidy = lfs_remote_tidy
