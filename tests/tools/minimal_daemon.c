/* The least that FUSE costs, for scripts/bench: a daemon with nothing behind it. It shows COUNT files of SIZE zeros,
 * a thousand to a directory and named as the benchmark's are, and forgets whatever is written. One thread answers, and
 * polls so that it never has to be woken.
 *
 *     minimal_daemon COUNT SIZE ro|rw MOUNT_POINT
 */
#define FUSE_USE_VERSION 35
#include <errno.h>
#include <fcntl.h>
#include <fuse_lowlevel.h>
#include <poll.h>
#include <sched.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "engine/base/memory.h"

#define FOR_EVER 1e9

enum {
    PER_DIRECTORY = 1000,
    LARGEST_REPLY = 1 << 20,
    POLLS = 1000,
    /* A node's id is its number, and one of these. */
    DIRECTORY = 1 << 24,
    SHOWN_FILE = 2 << 24,
    NEW_DIRECTORY = 3 << 24,
    NEW_FILE = 4 << 24
};

static uint64_t file_count, file_size, nodes_made;
static bool is_read_only;

static struct fuse_entry_param entry_of(fuse_ino_t id)
{
    fuse_ino_t kind = id - id % DIRECTORY;
    struct stat status = {.st_ino = id,
                          .st_mode = kind == SHOWN_FILE || kind == NEW_FILE ? S_IFREG | 0644 : S_IFDIR | 0777,
                          .st_nlink = 1,
                          .st_size = kind == SHOWN_FILE ? (off_t)file_size : 0,
                          .st_blocks = kind == SHOWN_FILE ? (blkcnt_t)(file_size + 511) / 512 : 0};
    return (struct fuse_entry_param){.ino = id, .attr = status, .attr_timeout = FOR_EVER, .entry_timeout = FOR_EVER};
}

static void op_init(LFS_UNUSED void *context, struct fuse_conn_info *connection)
{
    connection->want &= ~(FUSE_CAP_READDIRPLUS_AUTO | FUSE_CAP_AUTO_INVAL_DATA | FUSE_CAP_SPLICE_READ);
}

static void op_lookup(fuse_req_t req, fuse_ino_t parent, const char *name)
{
    uint64_t number = strtoull(name, NULL, 10);
    struct fuse_entry_param entry = entry_of(number + (parent == FUSE_ROOT_ID ? DIRECTORY : SHOWN_FILE));
    if (parent >= NEW_DIRECTORY || *name < '0' || *name > '9')
        fuse_reply_err(req, ENOENT);
    else
        fuse_reply_entry(req, &entry);
}

static void op_getattr(fuse_req_t req, fuse_ino_t id, LFS_UNUSED struct fuse_file_info *file)
{
    struct fuse_entry_param entry = entry_of(id);
    fuse_reply_attr(req, &entry.attr, FOR_EVER);
}

static void op_readdirplus(fuse_req_t req, fuse_ino_t id, size_t size, off_t offset,
                           LFS_UNUSED struct fuse_file_info *file)
{
    static char reply[LARGEST_REPLY];
    bool is_root = id == FUSE_ROOT_ID;
    uint64_t first = is_root ? 0 : (id - DIRECTORY) * PER_DIRECTORY;
    uint64_t end = is_root ? file_count / PER_DIRECTORY : first + PER_DIRECTORY;
    size_t used = 0;
    size = LFS_MIN(size, sizeof reply);
    for (uint64_t number = first + (uint64_t)offset; number < end; number++) {
        char name[32];
        snprintf(name, sizeof name, is_root ? "%04u" : "%07u.bin", (unsigned)number);
        struct fuse_entry_param entry = entry_of(number + (is_root ? DIRECTORY : SHOWN_FILE));
        size_t length =
            fuse_add_direntry_plus(req, reply + used, size - used, name, &entry, (off_t)(number - first + 1));
        if (length > size - used)
            break;
        used += length;
    }
    fuse_reply_buf(req, reply, used);
}

static void op_open(fuse_req_t req, LFS_UNUSED fuse_ino_t id, struct fuse_file_info *file)
{
    file->keep_cache = true;
    if (is_read_only)
        fuse_reply_err(req, ENOSYS); /* and the kernel sends no more */
    else
        fuse_reply_open(req, file);
}

static void op_read(fuse_req_t req, LFS_UNUSED fuse_ino_t id, size_t size, off_t offset,
                    LFS_UNUSED struct fuse_file_info *file)
{
    static char zeros[LARGEST_REPLY];
    size_t left = file_size - LFS_MIN((uint64_t)offset, file_size);
    fuse_reply_buf(req, zeros, LFS_MIN(LFS_MIN(size, left), sizeof zeros));
}

static void op_mkdir(fuse_req_t req, LFS_UNUSED fuse_ino_t parent, LFS_UNUSED const char *name, LFS_UNUSED mode_t mode)
{
    struct fuse_entry_param entry = entry_of(NEW_DIRECTORY + nodes_made++);
    fuse_reply_entry(req, &entry);
}

static void op_create(fuse_req_t req, LFS_UNUSED fuse_ino_t parent, LFS_UNUSED const char *name, LFS_UNUSED mode_t mode,
                      struct fuse_file_info *file)
{
    struct fuse_entry_param entry = entry_of(NEW_FILE + nodes_made++);
    file->direct_io = true;
    fuse_reply_create(req, &entry, file);
}

static void op_write(fuse_req_t req, LFS_UNUSED fuse_ino_t id, LFS_UNUSED const char *bytes, size_t size,
                     LFS_UNUSED off_t offset, LFS_UNUSED struct fuse_file_info *file)
{
    fuse_reply_write(req, size);
}

static void serve(struct fuse_session *session)
{
    struct fuse_buf request = {0};
    int device = fuse_session_fd(session);
    fcntl(device, F_SETFL, O_NONBLOCK);
    for (unsigned polls = 0; !fuse_session_exited(session); polls++) {
        int length = fuse_session_receive_buf(session, &request);
        if (length > 0) {
            fuse_session_process_buf(session, &request);
            polls = 0;
        } else if (length != -EAGAIN && length != -EINTR) {
            break;
        } else if (polls < POLLS) {
            sched_yield();
        } else {
            poll(&(struct pollfd){.fd = device, .events = POLLIN}, 1, -1);
        }
    }
    free(request.mem);
}

int main(int argc, char **argv)
{
    static const struct fuse_lowlevel_ops operations = {.init = op_init,
                                                        .lookup = op_lookup,
                                                        .getattr = op_getattr,
                                                        .readdirplus = op_readdirplus,
                                                        .open = op_open,
                                                        .read = op_read,
                                                        .mkdir = op_mkdir,
                                                        .create = op_create,
                                                        .write = op_write};
    if (argc != 5) {
        fputs("usage: minimal_daemon COUNT SIZE ro|rw MOUNT_POINT\n", stderr);
        return 2;
    }
    file_count = strtoull(argv[1], NULL, 10);
    file_size = strtoull(argv[2], NULL, 10);
    is_read_only = strcmp(argv[3], "ro") == 0;
    char *options[] = {argv[0], "-onoatime", "-o", argv[3]};
    struct fuse_args args = FUSE_ARGS_INIT(LFS_COUNT(options), options);
    struct fuse_session *session = fuse_session_new(&args, &operations, sizeof operations, NULL);
    if (!session || fuse_session_mount(session, argv[4]) < 0 || fuse_daemonize(false) < 0)
        return 1;
    serve(session);
    fuse_session_unmount(session);
    fuse_session_destroy(session);
    return 0;
}
