/* The handlers that only read. */
#include <linux/limits.h>

#include "engine/base/text.h"
#include "fs/fuse/handshake.h"
#include "fs/fuse/request.h"

static void op_lookup(fuse_req_t req, fuse_ino_t parent, const char *name)
{
    LFS_REQUEST(request, req, parent, "lookup", name);
    lfs_vfs_entry entry;
    if (lfs_request_failed(&request, lfs_vfs_lookup(&entry, &request.call, name, &request.err)))
        return;
    lfs_self_listing_note_lookup(&request, entry.id);
    lfs_reply_entry(&request, &entry);
}

static void op_forget_multi(fuse_req_t req, size_t count, struct fuse_forget_data *forgets)
{
    const lfs_adapter *adapter = fuse_req_userdata(req);
    for (size_t i = 0; i < count; i++)
        lfs_vfs_forget(adapter->vfs, forgets[i].ino, forgets[i].nlookup);
    fuse_reply_none(req);
}

static void op_forget(fuse_req_t req, fuse_ino_t id, uint64_t lookups)
{
    op_forget_multi(req, 1, &(struct fuse_forget_data){.ino = id, .nlookup = lookups});
}

static void op_getattr(fuse_req_t req, fuse_ino_t id, LFS_UNUSED struct fuse_file_info *file)
{
    LFS_REQUEST(request, req, id, "stat", NULL);
    lfs_reply_attributes(&request);
}

static void op_access(fuse_req_t req, fuse_ino_t id, int mask)
{
    LFS_REQUEST(request, req, id, "access", NULL);
    lfs_reply_result(&request, lfs_vfs_access(&request.call, mask, &request.err));
}

static void op_statfs(fuse_req_t req, LFS_UNUSED fuse_ino_t id)
{
    struct statvfs status;
    lfs_vfs_statfs(&status, ((lfs_adapter *)fuse_req_userdata(req))->vfs);
    fuse_reply_statfs(req, &status);
}

static void op_readlink(fuse_req_t req, fuse_ino_t id)
{
    LFS_REQUEST(request, req, id, "readlink", NULL);
    char target[PATH_MAX];
    lfs_range range = {.length = sizeof target - 1, .out = target};
    if (lfs_request_failed(&request, lfs_vfs_read(&request.call, &range, &request.err)))
        return;
    target[range.length] = '\0';
    fuse_reply_readlink(req, target);
}

/* Sends a large piece of a local file through a pipe, which saves one copy. False if it is not that. */
static bool splice_reply(lfs_request *request, lfs_range range)
{
    LFS_AUTO(lfs_row_bytes) located = {.fd = -1};
    if (range.length < LFS_SMALLEST_SPLICE || !lfs_fuse_may_splice(request->adapter))
        return false;
    if (lfs_vfs_locate(&located, &request->call, range.offset + range.length, &request->err) < 0 || located.fd < 0)
        return false;
    struct fuse_bufvec content = lfs_fuse_content(&located, range);
    fuse_reply_data(request->req, &content, 0);
    return true;
}

static void op_read(fuse_req_t req, fuse_ino_t id, size_t size, off_t offset, LFS_UNUSED struct fuse_file_info *file)
{
    LFS_REQUEST(request, req, id, "read", NULL);
    if (offset == 0)
        lfs_preload_note_read(&request, size);
    lfs_range range = {.offset = (uint64_t)offset, .length = size};
    if (splice_reply(&request, range))
        return;
    LFS_AUTOFREE char *bytes = lfs_realloc(NULL, size, 1);
    range.out = bytes;
    if (!lfs_request_failed(&request, lfs_vfs_read(&request.call, &range, &request.err)))
        fuse_reply_buf(req, bytes, range.length);
}

static void op_opendir(fuse_req_t req, fuse_ino_t id, struct fuse_file_info *file)
{
    LFS_REQUEST(request, req, id, "list", NULL);
    lfs_directory *directory;
    bool is_immutable;
    if (lfs_request_failed(&request, lfs_vfs_open_directory(&directory, &is_immutable, &request.call, &request.err)))
        return;
    file->fh = lfs_handle_add(&request.adapter->handles, (lfs_handle){.directory = directory});
    file->cache_readdir = is_immutable;
    file->keep_cache = is_immutable;
    if (fuse_reply_open(req, file) < 0)
        lfs_handle_close(&request.adapter->handles, file->fh, &request.err);
}

typedef struct {
    lfs_request *request;
    bool with_entries;
    char *bytes;
    size_t used, size;
    uint64_t *sent_to;       /* the kernel often hands back part of a reply, and asks for that again */
    lfs_row_numbers new_ids; /* of the entries that it has not been sent before */
} listing_reply;

static bool has_room(const char *name, void *context)
{
    const listing_reply *reply = context;
    fuse_req_t req = reply->request->req;
    size_t needed = reply->with_entries ? fuse_add_direntry_plus(req, NULL, 0, name, NULL, 0)
                                        : fuse_add_direntry(req, NULL, 0, name, NULL, 0);
    return needed <= reply->size - reply->used;
}

static void add_entry(const char *name, const lfs_vfs_entry *entry, uint64_t next_offset, void *context)
{
    listing_reply *reply = context;
    struct fuse_entry_param described = lfs_fuse_entry(reply->request->adapter, entry);
    if (entry->id && next_offset > *reply->sent_to)
        LFS_PUSH(&reply->new_ids, entry->id);
    *reply->sent_to = LFS_MAX(*reply->sent_to, next_offset);
    char *end = reply->bytes + reply->used;
    size_t room = reply->size - reply->used;
    reply->used += reply->with_entries
                       ? fuse_add_direntry_plus(reply->request->req, end, room, name, &described, (off_t)next_offset)
                       : fuse_add_direntry(reply->request->req, end, room, name, &described.attr, (off_t)next_offset);
}

static void read_directory(fuse_req_t req, fuse_ino_t id, size_t size, off_t offset, const struct fuse_file_info *file,
                           bool with_entries)
{
    LFS_REQUEST(request, req, id, "list", NULL);
    LFS_AUTOFREE char *bytes = lfs_realloc(NULL, size, 1);
    lfs_handle *handle = lfs_handle_at(file->fh);
    listing_reply reply = {
        .request = &request, .with_entries = with_entries, .bytes = bytes, .size = size, .sent_to = &handle->sent_to};
    lfs_directory_sink sink = {.with_entries = with_entries, .has_room = has_room, .add = add_entry, .context = &reply};
    int result = lfs_vfs_read_directory(&request.call, handle->directory, (uint64_t)offset, &sink, &request.err);
    lfs_preload_note_listed(&request, &reply.new_ids);
    lfs_free(reply.new_ids.items);
    if (!lfs_request_failed(&request, result))
        fuse_reply_buf(req, bytes, reply.used);
}

static void op_readdir(fuse_req_t req, fuse_ino_t id, size_t size, off_t offset, struct fuse_file_info *file)
{
    read_directory(req, id, size, offset, file, false);
}

static void op_readdirplus(fuse_req_t req, fuse_ino_t id, size_t size, off_t offset, struct fuse_file_info *file)
{
    read_directory(req, id, size, offset, file, true);
}

static void op_releasedir(fuse_req_t req, LFS_UNUSED fuse_ino_t id, struct fuse_file_info *file)
{
    lfs_handle_close(&((lfs_adapter *)fuse_req_userdata(req))->handles, file->fh, &(lfs_error){0});
    fuse_reply_err(req, 0);
}

static void reply_sized(fuse_req_t req, const lfs_buf *bytes, size_t room)
{
    if (!room)
        fuse_reply_xattr(req, bytes->len);
    else if (bytes->len > room)
        fuse_reply_err(req, bytes->len > XATTR_SIZE_MAX ? E2BIG : ERANGE);
    else
        fuse_reply_buf(req, (const char *)bytes->ptr, bytes->len);
}

static void op_getxattr(fuse_req_t req, fuse_ino_t id, const char *name, size_t size)
{
    const char *column = lfs_after_prefix(name, "user.");
    /* Not ENODATA: told that labels and ACLs are unsupported, ls stops asking for each file's. */
    if (!column) {
        fuse_reply_err(req, EOPNOTSUPP);
        return;
    }
    LFS_REQUEST(request, req, id, "getxattr", name);
    LFS_AUTO(lfs_buf) value = {0};
    if (!lfs_request_failed(&request, lfs_vfs_get_value(&value, &request.call, column, &request.err)))
        reply_sized(req, &value, size);
}

static void op_listxattr(fuse_req_t req, fuse_ino_t id, size_t size)
{
    LFS_REQUEST(request, req, id, "listxattr", NULL);
    LFS_AUTO(lfs_strings) columns = {0};
    LFS_AUTO(lfs_buf) names = {0};
    if (lfs_request_failed(&request, lfs_vfs_list_values(&columns, &request.call, &request.err)))
        return;
    LFS_EACH (column, &columns)
        lfs_buf_printf(&names, "user.%s%c", *column, '\0');
    reply_sized(req, &names, size);
}

void lfs_fuse_add_reading(struct fuse_lowlevel_ops *operations)
{
    operations->init = lfs_fuse_shake_hands;
    operations->lookup = op_lookup;
    operations->forget = op_forget;
    operations->forget_multi = op_forget_multi;
    operations->getattr = op_getattr;
    operations->access = op_access;
    operations->statfs = op_statfs;
    operations->readlink = op_readlink;
    operations->read = op_read;
    operations->opendir = op_opendir;
    operations->readdir = op_readdir;
    operations->readdirplus = op_readdirplus;
    operations->releasedir = op_releasedir;
    operations->getxattr = op_getxattr;
    operations->listxattr = op_listxattr;
}
