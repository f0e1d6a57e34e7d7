#include "engine/store/store.h"

#include <fcntl.h>
#include <sys/stat.h>

#include "engine/base/clock.h"
#include "engine/base/fileio.h"
#include "engine/base/side_files.h"
#include "engine/base/text.h"

enum {
    COPY_CHUNK = 1 << 20
};

/* Keys are built from names found in datasets, so each is checked here, for every backend. */
static int check_key(const lfs_store *store, const char *key, lfs_error *err)
{
    if (*key && !lfs_path_is_clean(key))
        return lfs_fail(err, EACCES, "'%s' is not a plain path inside %s", key, store->uri);
    return 0;
}

int lfs_store_check_writable(const lfs_store *store, lfs_error *err)
{
    if (store->read_only_reason)
        return lfs_fail(err, EROFS, "%s is read-only: %s", store->uri, store->read_only_reason);
    if (!lfs_store_is_writable(store))
        return lfs_fail(err, EROFS, "%s is read-only: copy the dataset to a disk or S3 to change it", store->uri);
    return 0;
}

static int check_write(const lfs_store *store, const char *key, lfs_error *err)
{
    LFS_TRY(lfs_store_check_writable(store, err));
    return check_key(store, key, err);
}

void lfs_store_close(lfs_store *store)
{
    if (!store)
        return;
    LFS_AUTOFREE char *uri = store->uri;
    store->ops->close(store);
}

int64_t lfs_store_refresh(lfs_store *store, int64_t since)
{
    return store->ops->refresh ? store->ops->refresh(store, since) : lfs_clock_steady();
}

int lfs_store_stat(lfs_object_info *out, lfs_store *store, const char *key, lfs_error *err)
{
    LFS_TRY(check_key(store, key, err));
    return store->ops->stat(out, store, key, err);
}

int lfs_store_stat_immutable(lfs_object_info *out, lfs_store *store, const char *key, lfs_error *err)
{
    LFS_TRY(check_key(store, key, err));
    return (store->ops->stat_immutable ?: store->ops->stat)(out, store, key, err);
}

int lfs_store_get(lfs_buf *out, lfs_object_info *info, lfs_store *store, const char *key, size_t limit, lfs_error *err)
{
    lfs_object_info ignored;
    LFS_TRY(check_key(store, key, err));
    return store->ops->get(out, info ?: &ignored, store, key, limit, err);
}

int lfs_store_read(lfs_store *store, const char *key, lfs_range range, lfs_error *err)
{
    return lfs_store_read_ranges(store, key, &range, 1, err);
}

int lfs_store_read_ranges(lfs_store *store, const char *key, const lfs_range *ranges, size_t count, lfs_error *err)
{
    LFS_TRY(check_key(store, key, err));
    if (count > 1 && store->ops->read_ranges)
        return store->ops->read_ranges(store, key, ranges, count, err);
    for (size_t i = 0; i < count; i++)
        if (ranges[i].length)
            LFS_TRY(store->ops->read(store, key, ranges[i], err));
    return 0;
}

int lfs_store_read_alone(lfs_store *store, const char *key, lfs_range range, lfs_error *err)
{
    if (!store->ops->read_alone)
        return lfs_store_read(store, key, range, err);
    LFS_TRY(check_key(store, key, err));
    return range.length ? store->ops->read_alone(store, key, range, err) : 0;
}

int lfs_store_peek(lfs_store *store, const char *key, lfs_range range, lfs_error *err)
{
    if (!store->ops->peek)
        return lfs_store_read(store, key, range, err);
    LFS_TRY(check_key(store, key, err));
    return range.length ? store->ops->peek(store, key, range, err) : 0;
}

void lfs_store_save_note(lfs_store *store, const char *key, uint64_t id, lfs_span note)
{
    if (store->ops->save_note)
        store->ops->save_note(store, key, id, note);
}

bool lfs_store_load_note(void *out, lfs_store *store, const char *key, uint64_t id, size_t length)
{
    return store->ops->load_note && store->ops->load_note(out, store, key, id, length);
}

int lfs_store_prefetch(lfs_store *store, const char *key, lfs_prefetch_request request, lfs_error *err)
{
    LFS_TRY(check_key(store, key, err));
    return request.length && store->ops->prefetch ? store->ops->prefetch(store, key, request, err) : 0;
}

int lfs_store_await_prefetched(lfs_store *store, lfs_error *err)
{
    return store->ops->await_prefetched ? store->ops->await_prefetched(store, err) : 0;
}

int lfs_store_open_fd(int *out, lfs_store *store, const char *key, lfs_error *err)
{
    LFS_TRY(check_key(store, key, err));
    if (!store->ops->open_fd)
        return lfs_fail(err, ENOTSUP, "%s is not on a local disk", store->uri);
    return store->ops->open_fd(out, store, key, err);
}

typedef struct {
    lfs_list_visitor *visit;
    void *context;
} listener;

static int skip_side_files(const lfs_list_entry *entry, void *context, lfs_error *err)
{
    const listener *caller = context;
    return lfs_is_side_file(entry->name) ? 0 : caller->visit(entry, caller->context, err);
}

int lfs_store_list(lfs_store *store, const char *directory, unsigned flags, lfs_list_visitor *visit, void *context,
                   lfs_error *err)
{
    LFS_TRY(check_key(store, directory, err));
    listener caller = {.visit = visit, .context = context};
    if (flags & LFS_LIST_SIDE_FILES)
        LFS_TRY(store->ops->list(store, directory, flags, visit, context, err));
    else
        LFS_TRY(store->ops->list(store, directory, flags, skip_side_files, &caller, err));
    return 0;
}

int lfs_blame_stand_in(lfs_span start, lfs_error *err)
{
    static const struct {
        const char *start, *cause;
    } stand_ins[] = {
        {.start = "version https://git-lfs",
         .cause = "it is a Git LFS pointer, not the file itself; run `git lfs pull`"},
        {.start = "# xet version", .cause = "it is a Xet pointer, not the file itself; download the dataset again"},
        {.start = "/annex/objects/", .cause = "it is a git-annex pointer, not the file itself; run `git annex get`"},
        {.start = "This is an unfinished copy",
         .cause = "it belongs to an unfinished copy; run the same `lancefs copy` again"},
        {.start = "<!doctype html", .cause = "it is a web page, which a download saved in place of the file"},
        {.start = "<html", .cause = "it is a web page, which a download saved in place of the file"},
    };
    for (size_t i = 0; i < LFS_COUNT(stand_ins); i++) {
        size_t length = strlen(stand_ins[i].start);
        if (start.len >= length && strncasecmp((const char *)start.ptr, stand_ins[i].start, length) == 0)
            return lfs_fail(err, EIO, "%s", stand_ins[i].cause);
    }
    return lfs_error_result(err);
}

int lfs_store_blame_stand_in(lfs_store *store, const char *key, lfs_error *err)
{
    char start[LFS_STAND_IN_BYTES];
    lfs_error ignored;
    if (lfs_store_read(store, key, (lfs_range){.length = sizeof start, .out = start}, &ignored) < 0)
        return lfs_error_result(err);
    return lfs_blame_stand_in(lfs_span_of(start, sizeof start), err);
}

void lfs_store_tidy(lfs_store *store)
{
    if (store->ops->tidy)
        store->ops->tidy(store);
}

bool lfs_store_is_writable(const lfs_store *store)
{
    return store->ops->put && !store->read_only_reason;
}

int lfs_store_check_commit(lfs_store *store, lfs_error *err)
{
    lfs_commit_safety safety;
    LFS_TRY(check_write(store, "", err));
    LFS_TRY(store->ops->commit_safety(&safety, store, err));
    if (safety == LFS_COMMIT_UNSAFE && !store->options->allow_unsafe_commit)
        return lfs_fail(err, EROFS,
                        "%s ignores conditional writes, so two writers could overwrite each other's commits; "
                        "if you are the only writer, pass -o commit=unsafe",
                        store->uri);
    return 0;
}

int lfs_store_put(lfs_store *store, const char *key, lfs_span bytes, lfs_put_mode mode, lfs_error *err)
{
    LFS_TRY(check_write(store, key, err));
    if (mode == LFS_PUT_CREATE)
        LFS_TRY(lfs_store_check_commit(store, err));
    if (mode != LFS_PUT_HINT)
        LFS_TRY(lfs_store_sync(store, err));
    return store->ops->put(store, key, bytes, mode, err);
}

static int upload_file(lfs_store *store, const char *key, int fd, lfs_error *err)
{
    struct stat status;
    LFS_AUTOUNREF lfs_upload *upload = NULL;
    if (fstat(fd, &status) < 0)
        return lfs_fail_errno(err, "cannot measure what is to become %s/%s", store->uri, key);
    LFS_TRY(lfs_store_upload(&upload, store, key, err));
    LFS_TRY(lfs_upload_write_fd(upload, fd, 0, (uint64_t)status.st_size, err));
    return lfs_upload_finish(upload, err);
}

static int copy_through_memory(lfs_store *to_store, const char *to, lfs_store *from_store, const char *from,
                               lfs_error *err)
{
    lfs_object_info info;
    LFS_AUTOUNREF lfs_upload *upload = NULL;
    LFS_TRY(lfs_store_stat_immutable(&info, from_store, from, err));
    LFS_TRY(lfs_store_upload(&upload, to_store, to, err));
    LFS_AUTOFREE uint8_t *chunk = lfs_realloc(NULL, LFS_MIN(info.size, COPY_CHUNK), 1);
    while (upload->size < info.size) {
        size_t step = LFS_MIN(info.size - upload->size, COPY_CHUNK);
        LFS_TRY(
            lfs_store_read(from_store, from, (lfs_range){.offset = upload->size, .length = step, .out = chunk}, err));
        LFS_TRY(lfs_upload_write(upload, lfs_span_of(chunk, step), err));
    }
    return lfs_upload_finish(upload, err);
}

int lfs_store_copy(lfs_store *to_store, const char *to, lfs_store *from_store, const char *from, lfs_error *err)
{
    LFS_TRY(check_write(to_store, to, err));
    LFS_TRY(check_key(from_store, from, err));
    int result = -ENOTSUP;
    if (to_store == from_store && to_store->ops->copy)
        result = to_store->ops->copy(to_store, to, from, err);
    else if (to_store->ops->copy_from)
        result = to_store->ops->copy_from(to_store, to, from_store, from, err);
    if (result != -ENOTSUP)
        return result;
    if (!from_store->traits.has_local_files)
        return copy_through_memory(to_store, to, from_store, from, err);
    LFS_AUTO(lfs_fd) fd = -1;
    LFS_TRY(lfs_store_open_fd(&fd, from_store, from, err));
    return upload_file(to_store, to, fd, err);
}

int lfs_store_link_file(lfs_store *store, const char *key, const char *path, lfs_error *err)
{
    LFS_TRY(check_write(store, key, err));
    int result = store->ops->link_file ? store->ops->link_file(store, key, path, err) : -ENOTSUP;
    if (result != -ENOTSUP)
        return result;
    LFS_AUTO(lfs_fd) fd = lfs_open(path, O_RDONLY, 0);
    if (fd < 0)
        return lfs_fail_errno(err, "cannot open %s", path);
    return upload_file(store, key, fd, err);
}

int lfs_store_remove(lfs_store *store, const char *key, lfs_error *err)
{
    LFS_TRY(check_write(store, key, err));
    return store->ops->remove(store, key, err);
}

int lfs_store_remove_directory(lfs_store *store, const char *directory, lfs_error *err)
{
    LFS_TRY(check_write(store, directory, err));
    return store->ops->remove_directory ? store->ops->remove_directory(store, directory, err) : 0;
}

int lfs_store_sync(lfs_store *store, lfs_error *err)
{
    return store->ops->sync ? store->ops->sync(store, err) : 0;
}

int lfs_store_upload(lfs_upload **out, lfs_store *store, const char *key, lfs_error *err)
{
    LFS_TRY(check_write(store, key, err));
    return store->ops->upload(out, store, key, err);
}

int lfs_upload_write(lfs_upload *upload, lfs_span bytes, lfs_error *err)
{
    if (bytes.len)
        LFS_TRY(upload->ops->write(upload, bytes, err));
    upload->size += bytes.len;
    return 0;
}

int lfs_upload_write_fd(lfs_upload *upload, int fd, uint64_t offset, uint64_t length, lfs_error *err)
{
    if (upload->ops->write_fd) {
        LFS_TRY(upload->ops->write_fd(upload, fd, offset, length, err));
        upload->size += length;
        return 0;
    }
    LFS_AUTOFREE uint8_t *chunk = lfs_realloc(NULL, LFS_MIN(length, COPY_CHUNK), 1);
    for (uint64_t done = 0, step; done < length; done += step) {
        step = LFS_MIN(length - done, COPY_CHUNK);
        LFS_TRY(lfs_fd_read(fd, chunk, step, offset + done, err));
        LFS_TRY(lfs_upload_write(upload, lfs_span_of(chunk, step), err));
    }
    return 0;
}

int lfs_upload_write_zeros(lfs_upload *upload, uint64_t length, lfs_error *err)
{
    if (upload->ops->write_zeros) {
        LFS_TRY(upload->ops->write_zeros(upload, length, err));
        upload->size += length;
        return 0;
    }
    LFS_AUTOFREE uint8_t *zeros = lfs_alloc(LFS_MIN(length, COPY_CHUNK), 1);
    for (uint64_t done = 0; done < length; done += COPY_CHUNK)
        LFS_TRY(lfs_upload_write(upload, lfs_span_of(zeros, LFS_MIN(length - done, COPY_CHUNK)), err));
    return 0;
}

int lfs_upload_finish(lfs_upload *upload, lfs_error *err)
{
    return upload->ops->finish(upload, err);
}
