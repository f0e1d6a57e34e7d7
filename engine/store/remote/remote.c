#include "engine/store/remote/remote.h"

#include <strings.h>

#include "engine/base/clock.h"
#include "engine/base/text.h"

static lfs_remote_store *remote_of(lfs_store *store)
{
    return (lfs_remote_store *)store;
}

int lfs_remote_wrap(const lfs_store *store, const char *key, lfs_error *err)
{
    return lfs_error_wrap(err, "%s%s%s", store->uri, *key ? "/" : "", key);
}

lfs_object_version lfs_remote_version(const char *etag, uint64_t size, int64_t mtime)
{
    const char *name = etag ? lfs_after_prefix(etag, "W/") ?: etag : "";
    name += *name == '"';
    lfs_span bare = lfs_span_of(name, strcspn(name, "\""));
    uint64_t stamp = bare.len ? lfs_hash(bare, size) : lfs_hash_u64((uint64_t)mtime, size);
    return (lfs_object_version){.info = {.size = size, .mtime = mtime, .stamp = stamp}, .lasting = bare.len > 0};
}

static lfs_object_version version_in(const lfs_remote_store *store, const lfs_object_request *request,
                                     const lfs_http_response *response, uint64_t size)
{
    const char *etag = request->etag ?: lfs_http_header(response, "ETag");
    int64_t mtime = lfs_parse_http_date(lfs_http_header(response, "Last-Modified"));
    lfs_object_version version = lfs_remote_version(etag, size, mtime);
    /* A web server's validators count whole seconds, so a file that is this new may change and keep them. */
    if (!store->etags_name_content && mtime > 0) {
        int64_t now = lfs_parse_http_date(lfs_http_header(response, "Date"));
        version.lasting = now > mtime && now - mtime >= 2 * LFS_SECOND;
    }
    return version;
}

static bool content_length(uint64_t *out, const lfs_http_response *response)
{
    return lfs_parse_u64(out, lfs_span_str(lfs_http_header(response, "Content-Length") ?: "")) && *out <= INT64_MAX;
}

static int check_encoding(const lfs_http_response *response, lfs_error *err)
{
    const char *encoding = lfs_http_header(response, "Content-Encoding") ?: "";
    if (*encoding && strcasecmp(encoding, "identity") != 0 && strcasecmp(encoding, "aws-chunked") != 0)
        return lfs_fail(err, EIO, "the server sends it compressed, though asked not to; turn that off for the dataset");
    return 0;
}

static int fail_sizeless(lfs_error *err)
{
    return lfs_fail(err, EIO, "the server does not tell its size (no Content-Length)");
}

static int head(lfs_object_version *out, lfs_store *store, const char *key, lfs_error *err)
{
    LFS_AUTO(lfs_http_response) response = {0};
    lfs_object_request request = {.http.method = "HEAD"};
    uint64_t size = 0;
    int result = remote_of(store)->send(&response, remote_of(store), key, &request, err);
    LFS_AUTOFREE char *etag = request.etag;
    if (result < 0 || check_encoding(&response, err) < 0 || (!content_length(&size, &response) && fail_sizeless(err)))
        return lfs_remote_wrap(store, key, err);
    *out = version_in(remote_of(store), &request, &response, size);
    return 0;
}

/* Stands between the HTTP client and the cache, and lets through only bytes whose place is certain. */
typedef struct {
    lfs_http_sink http;
    lfs_remote_store *store;
    lfs_object_request request;
    lfs_range_sink *sink;
    uint64_t remaining;
} range_reply;

static void add_range_header(lfs_http_sink *http, lfs_strings *headers)
{
    const lfs_range_sink *sink = ((range_reply *)http)->sink;
    LFS_PUSH(headers, sink->from_end ? lfs_format("Range: bytes=-%" PRIu64, sink->length)
                                     : lfs_format("Range: bytes=%" PRIu64 "-%" PRIu64, sink->offset,
                                                  sink->offset + sink->length - 1));
}

static bool take_number(uint64_t *out, const char **text, char terminator)
{
    size_t digits = strspn(*text, "0123456789");
    bool valid = (*text)[digits] == terminator && lfs_parse_u64(out, lfs_span_of(*text, digits)) && *out <= INT64_MAX;
    *text += digits + 1;
    return valid;
}

static int check_range(uint64_t *start, uint64_t *size, range_reply *reply, const lfs_http_response *response,
                       lfs_error *err)
{
    const lfs_range_sink *sink = reply->sink;
    const char *text = lfs_after_prefix(lfs_http_header(response, "Content-Range") ?: "", "bytes ");
    uint64_t last, length;
    if (!text || !take_number(start, &text, '-') || !take_number(&last, &text, '/') || !take_number(size, &text, 0))
        return lfs_fail(err, sink->from_end ? ERANGE : EAGAIN, "the reply has no valid Content-Range");
    uint64_t wanted_start = sink->from_end ? *size - LFS_MIN(sink->length, *size) : sink->offset;
    uint64_t wanted_end = LFS_MIN(wanted_start + sink->length, *size);
    reply->remaining = last + 1 - *start;
    if (*start != wanted_start || last + 1 != wanted_end || last < *start ||
        (content_length(&length, response) && length != reply->remaining))
        return lfs_fail(err, sink->from_end ? ERANGE : EAGAIN, "the server sent another range than was asked for");
    return 0;
}

static int on_begin(lfs_http_sink *http, const lfs_http_response *response, lfs_error *err)
{
    range_reply *reply = (range_reply *)http;
    uint64_t start = 0, size = 0;
    bool whole = response->status == 200 && !lfs_http_header(response, "Content-Range");
    LFS_TRY(check_encoding(response, err));
    if (!whole)
        LFS_TRY(check_range(&start, &size, reply, response, err));
    else if (content_length(&size, response))
        reply->remaining = size;
    else
        return fail_sizeless(err);
    lfs_object_version version = version_in(reply->store, &reply->request, response, size);
    return reply->sink->begin(reply->sink, &version, start, whole, err);
}

static int on_write(lfs_http_sink *http, lfs_span bytes, lfs_error *err)
{
    range_reply *reply = (range_reply *)http;
    if (bytes.len > reply->remaining)
        return lfs_fail(err, EAGAIN, "the reply is longer than it says");
    reply->remaining -= bytes.len;
    return reply->sink->write(reply->sink, bytes, err);
}

static int on_end(lfs_http_sink *http, lfs_error *err)
{
    return ((range_reply *)http)->remaining ? lfs_fail(err, EAGAIN, "the reply is shorter than it says") : 0;
}

static int fetch(lfs_store *store, const char *key, lfs_range_sink *sink, lfs_error *err)
{
    if (sink->from_end && remote_of(store)->lacks_ranges_from_end)
        return lfs_fail(err, ERANGE, "the server knows no ranges from the end");
    LFS_AUTO(lfs_http_response) response = {0};
    range_reply reply = {.http = {.add_headers = add_range_header, .begin = on_begin, .write = on_write, .end = on_end},
                         .store = remote_of(store),
                         .sink = sink};
    reply.request.http.sink = &reply.http;
    int result = reply.store->send(&response, reply.store, key, &reply.request, err);
    lfs_free(reply.request.etag);
    if (result == 0)
        return 0;
    /* Some servers know no ranges from the end. */
    if (response.status == 416 || (sink->from_end && (response.status == 400 || response.status == 501)))
        err->code = ERANGE;
    return lfs_remote_wrap(store, key, err);
}

int lfs_remote_init(lfs_remote_store *store, const char *uri, const char *place, const char *ca_bundle, lfs_error *err)
{
    static const lfs_block_origin origin = {.head = head, .fetch = fetch};
    store->base.uri = lfs_strdup(uri);
    store->base.traits = lfs_service_traits;
    store->cache = lfs_block_cache_new(&store->base, &origin, place);
    return lfs_http_client_new(&store->http, &store->base.stats, ca_bundle, err);
}

void lfs_remote_clear(lfs_remote_store *store)
{
    lfs_block_cache_free(store->cache);
    lfs_credential_keeper_free(store->keeper);
    lfs_http_client_free(store->http);
}

static int record(lfs_object_info *out, lfs_store *store, const char *key, const lfs_object_version *version,
                  int result)
{
    if (result == 0)
        *out = version->info;
    if (result == 0 || result == -ENOENT)
        lfs_block_cache_record(remote_of(store)->cache, key, result == 0 ? version : NULL);
    return result;
}

int lfs_remote_stat(lfs_object_info *out, lfs_store *store, const char *key, lfs_error *err)
{
    lfs_object_version version = {0};
    return record(out, store, key, &version, head(&version, store, key, err));
}

static int check_whole(const lfs_http_response *response, lfs_error *err)
{
    if (response->status != 200)
        return lfs_http_fail(response, "in place of the whole object", err);
    /* Without either, a dropped connection looks like the end. */
    if (!lfs_http_header(response, "Content-Length") && !lfs_http_header(response, "Transfer-Encoding"))
        return fail_sizeless(err);
    return check_encoding(response, err);
}

int lfs_remote_get(lfs_buf *out, lfs_object_info *info, lfs_store *store, const char *key, size_t limit, lfs_error *err)
{
    LFS_AUTO(lfs_http_response) response = {0};
    LFS_AUTO(lfs_strings) headers = {0};
    if (!remote_of(store)->etags_name_content) /* a web server may stand behind caches */
        LFS_PUSH(&headers, lfs_strdup("Cache-Control: no-cache"));
    lfs_object_request request = {.http = {.limit = limit, .headers = &headers}};
    int result = remote_of(store)->send(&response, remote_of(store), key, &request, err);
    if (result == 0)
        result = check_whole(&response, err);
    LFS_AUTOFREE char *etag = request.etag;
    if (result < 0)
        return record(info, store, key, NULL, lfs_remote_wrap(store, key, err));
    lfs_object_version version = version_in(remote_of(store), &request, &response, response.body.len);
    lfs_buf_add_span(out, lfs_buf_span(&response.body));
    return record(info, store, key, &version, 0);
}

int lfs_remote_stat_immutable(lfs_object_info *out, lfs_store *store, const char *key, lfs_error *err)
{
    return lfs_block_cache_stat(out, remote_of(store)->cache, key, err);
}

int lfs_remote_read(lfs_store *store, const char *key, lfs_range range, lfs_error *err)
{
    return lfs_block_cache_read(remote_of(store)->cache, key, range, err);
}

int lfs_remote_read_ranges(lfs_store *store, const char *key, const lfs_range *ranges, size_t count, lfs_error *err)
{
    return lfs_block_cache_read_ranges(remote_of(store)->cache, key, ranges, count, err);
}

int lfs_remote_read_alone(lfs_store *store, const char *key, lfs_range range, lfs_error *err)
{
    return lfs_block_cache_read_alone(remote_of(store)->cache, key, range, err);
}

int lfs_remote_peek(lfs_store *store, const char *key, lfs_range range, lfs_error *err)
{
    return lfs_block_cache_peek(remote_of(store)->cache, key, range, err);
}

void lfs_remote_save_note(lfs_store *store, const char *key, uint64_t id, lfs_span note)
{
    lfs_block_cache_save_note(remote_of(store)->cache, key, id, note);
}

bool lfs_remote_load_note(void *out, lfs_store *store, const char *key, uint64_t id, size_t length)
{
    return lfs_block_cache_load_note(out, remote_of(store)->cache, key, id, length);
}

int lfs_remote_prefetch(lfs_store *store, const char *key, lfs_prefetch_request request, lfs_error *err)
{
    return lfs_block_cache_prefetch(remote_of(store)->cache, key, request, err);
}

int lfs_remote_await_prefetched(lfs_store *store, lfs_error *err)
{
    return lfs_block_cache_await_prefetched(remote_of(store)->cache, err);
}

void lfs_remote_tidy(lfs_store *store)
{
    lfs_block_cache_tidy(remote_of(store)->cache);
}
