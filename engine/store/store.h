/* The one I/O interface. A store is a tree of objects under a root, addressed by clean relative keys ("" is the
 * root). Every call is thread-safe, a missing object is ENOENT, and failures name the object. */
#pragma once

#include <stdatomic.h>

#include "engine/base/bytes.h"

enum {
    LFS_STAND_IN_BYTES = 32 /* enough to recognise one; see lfs_blame_stand_in */
};

typedef struct lfs_store lfs_store;
typedef struct lfs_upload lfs_upload;

typedef struct {
    uint64_t size;
    int64_t mtime;
    uint64_t stamp; /* differs once the key names other content */
} lfs_object_info;

typedef struct {
    const char *name; /* relative to the listed directory */
    bool is_directory;
    lfs_object_info info; /* of an object, with LFS_LIST_INFO */
} lfs_list_entry;

enum {
    LFS_LIST_RECURSIVE = 1, /* objects at any depth, and no directories */
    LFS_LIST_INFO = 2,
    LFS_LIST_FEW = 4,        /* the visitor will probably stop early, so start with a short page */
    LFS_LIST_SIDE_FILES = 8, /* also what lfs_is_side_file names, which is otherwise left out */
};

/* Returns 0 to go on, 1 to stop, or a failure. */
typedef int lfs_list_visitor(const lfs_list_entry *entry, void *context, lfs_error *err);

typedef struct {
    uint64_t offset;
    size_t length;
    void *out;
    uint64_t limit; /* if set, what lies beyond this offset is another matter, and is not read ahead */
} lfs_range;

typedef enum {
    LFS_PREFETCH_NOW,   /* for the caller, who reads it next: begun, and not waited for */
    LFS_PREFETCH_SOON,  /* for a reader that is about to come: into memory */
    LFS_PREFETCH_LATER, /* onto the disk, passing over what seems to be there */
    LFS_PREFETCH_KEEP,  /* onto the disk, for certain */
} lfs_prefetch_goal;

typedef struct {
    uint64_t offset, length; /* may reach past the end */
    lfs_prefetch_goal goal;
} lfs_prefetch_request;

typedef enum {
    LFS_PUT_CREATE, /* EEXIST if the key exists; of racing writers one wins */
    LFS_PUT_REPLACE,
    LFS_PUT_HINT, /* replaces, and need not survive a power cut */
} lfs_put_mode;

typedef enum {
    LFS_COMMIT_CONDITIONAL, /* LFS_PUT_CREATE is atomic */
    LFS_COMMIT_UNSAFE,      /* it is a check followed by a write */
} lfs_commit_safety;

typedef struct {
    _Atomic uint64_t requests, bytes_read, bytes_written, retries, cache_hits, cache_misses;
    _Atomic uint64_t bytes_ahead, bytes_ahead_used; /* fetched before anyone asked; and of those, read since */
    _Atomic int64_t limited_until;                  /* on the steady clock: the end of a wait that a 429 asked for */
} lfs_store_stats;

/* Borrowed for the life of the stores that are opened with it. */
typedef struct {
    const char *endpoint, *region, *profile;
    bool anonymous;
    bool allow_unsafe_commit;

    lfs_strings allow_external; /* canonical URIs */
    const char *cache_dir;      /* NULL: no disk cache */
    uint64_t cache_size;        /* of the disk cache */
    size_t memory_budget;       /* for cached blocks */
    bool never_guesses;         /* fetches only what is read */
} lfs_store_options;

/* The last quarter of the disk cache is for name indices. */
static inline uint64_t lfs_disk_room_for_blocks(const lfs_store_options *options)
{
    return options->cache_dir ? options->cache_size - options->cache_size / 4 : 0;
}

/* What a backend provides; each is described at the function of the same name below. All have `close`, `stat`, `get`,
 * `read` and `list`, and one that can write has `commit_safety`, `put`, `upload` and `remove`. The rest are optional,
 * and `copy`, `copy_from` and `link_file` may decline with ENOTSUP. */
typedef struct {
    void (*close)(lfs_store *store);
    int (*stat)(lfs_object_info *out, lfs_store *store, const char *key, lfs_error *err);
    int (*stat_immutable)(lfs_object_info *out, lfs_store *store, const char *key, lfs_error *err);
    int (*get)(lfs_buf *out, lfs_object_info *info, lfs_store *store, const char *key, size_t limit, lfs_error *err);
    int (*read)(lfs_store *store, const char *key, lfs_range range, lfs_error *err);
    int (*read_ranges)(lfs_store *store, const char *key, const lfs_range *ranges, size_t count, lfs_error *err);
    int (*read_alone)(lfs_store *store, const char *key, lfs_range range, lfs_error *err);
    int (*peek)(lfs_store *store, const char *key, lfs_range range, lfs_error *err);
    void (*save_note)(lfs_store *store, const char *key, uint64_t id, lfs_span note);
    bool (*load_note)(void *out, lfs_store *store, const char *key, uint64_t id, size_t length);
    int (*prefetch)(lfs_store *store, const char *key, lfs_prefetch_request request, lfs_error *err);
    int (*await_prefetched)(lfs_store *store, lfs_error *err);
    int (*open_fd)(int *out, lfs_store *store, const char *key, lfs_error *err);
    int (*list)(lfs_store *store, const char *directory, unsigned flags, lfs_list_visitor *visit, void *context,
                lfs_error *err);
    int64_t (*refresh)(lfs_store *store, int64_t since);
    void (*tidy)(lfs_store *store);
    int (*commit_safety)(lfs_commit_safety *out, lfs_store *store, lfs_error *err);
    int (*put)(lfs_store *store, const char *key, lfs_span bytes, lfs_put_mode mode, lfs_error *err);
    int (*upload)(lfs_upload **out, lfs_store *store, const char *key, lfs_error *err);
    int (*copy)(lfs_store *store, const char *to, const char *from, lfs_error *err);
    int (*copy_from)(lfs_store *store, const char *to, lfs_store *other, const char *from, lfs_error *err);
    int (*link_file)(lfs_store *store, const char *key, const char *path, lfs_error *err);
    int (*remove)(lfs_store *store, const char *key, lfs_error *err);
    int (*remove_directory)(lfs_store *store, const char *directory, lfs_error *err);
    int (*sync)(lfs_store *store, lfs_error *err);
} lfs_store_ops;

/* What requests cost and what the storage can do. Callers plan by these, and never by the kind of store. */
typedef struct {
    int64_t latency;           /* of a typical request, in nanoseconds; 0 where it is a system call */
    size_t request_bytes;      /* reading this much more is cheaper than asking again */
    size_t parallel_requests;  /* how many small requests are worth sending at once */
    size_t parallel_transfers; /* and how many long ones, each of which holds large buffers */
    bool has_local_files;      /* the URI is a path, and objects are files that lfs_store_open_fd can open */
    bool can_link;             /* lfs_store_copy and lfs_store_link_file can share the bytes of the original */
    bool has_block_cache;      /* which merges near ranges, reads ahead, and keeps what lfs_store_prefetch brings */
    bool lists_in_order;       /* listings come sorted by name */
    bool lists_info;           /* LFS_LIST_INFO costs nothing more */
    bool may_lose_replies;     /* a write that failed may have happened, or may yet happen */
} lfs_store_traits;

/* Those of a directory on this machine, and of a service behind HTTP. A backend starts from one of them. */
extern const lfs_store_traits lfs_disk_traits, lfs_service_traits;

/* What jobs that use a store spend their time on. */
typedef enum {
    LFS_WAITING,   /* small requests, and little else */
    LFS_COMPUTING, /* requests, and decoding what they bring */
    LFS_STREAMING, /* passing whole files through large buffers */
} lfs_workload;

/* The first member of each backend's own struct. */
struct lfs_store {
    const lfs_store_ops *ops;
    char *uri; /* canonical: an absolute path or SCHEME://..., with no trailing slash; freed by lfs_store_close */
    const lfs_store_options *options;
    lfs_store_traits traits;
    /* Static text, set by a catalog. Writes are refused with it, although the backend could make them. */
    const char *_Atomic read_only_reason;
    lfs_store_stats stats;
};

void lfs_store_close(lfs_store *store);
/* How many such jobs to run at once. */
size_t lfs_store_threads(const lfs_store *store, lfs_workload workload);

/* A store whose storage has commits of its own stays at one of them. This makes it move on at its next stat, get or
 * listing, unless it has looked since `since`. Returns the time that its answers will date from, which for any other
 * store is now. Both are on the steady clock. Makes no request. */
int64_t lfs_store_refresh(lfs_store *store, int64_t since);

/* These two always ask the storage, and so suit objects that change. `get` appends; `info` may be NULL. */
int lfs_store_stat(lfs_object_info *out, lfs_store *store, const char *key, lfs_error *err);
int lfs_store_get(lfs_buf *out, lfs_object_info *info, lfs_store *store, const char *key, size_t limit, lfs_error *err);

/* These are for objects that never change, and may be answered from a cache. A range past the end is EIO. */
int lfs_store_stat_immutable(lfs_object_info *out, lfs_store *store, const char *key, lfs_error *err);
int lfs_store_read(lfs_store *store, const char *key, lfs_range range, lfs_error *err);
/* A remote store merges near ranges and fetches the rest in parallel. */
int lfs_store_read_ranges(lfs_store *store, const char *key, const lfs_range *ranges, size_t count, lfs_error *err);
/* For one value among many. Nothing is fetched ahead of it, and if such reads are small and far apart, nothing around
 * it either. */
int lfs_store_read_alone(lfs_store *store, const char *key, lfs_range range, lfs_error *err);
/* For a few bytes among many that are not wanted: unless they are cached, fetches just these, and keeps nothing. */
int lfs_store_peek(lfs_store *store, const char *key, lfs_range range, lfs_error *err);
/* A note is what took many requests to learn about an object that has been read from. The disk cache may keep it, if
 * it has at most 64 KiB, for as long as the object stays the same. */
void lfs_store_save_note(lfs_store *store, const char *key, uint64_t id, lfs_span note);
bool lfs_store_load_note(void *out, lfs_store *store, const char *key, uint64_t id, size_t length);
/* Brings a range into the block cache, if there is one. */
int lfs_store_prefetch(lfs_store *store, const char *key, lfs_prefetch_request request, lfs_error *err);
/* Waits until what has been prefetched is in the disk cache, and fails if some of it could not be put there. */
int lfs_store_await_prefetched(lfs_store *store, lfs_error *err);
/* A read-only descriptor that the caller closes; ENOTSUP unless the object is a local file. */
int lfs_store_open_fd(int *out, lfs_store *store, const char *key, lfs_error *err);

/* A directory that does not exist is empty. ENOTSUP if the store cannot list. */
int lfs_store_list(lfs_store *store, const char *directory, unsigned flags, lfs_list_visitor *visit, void *context,
                   lfs_error *err);
/* For an object that is shorter than it should be, or does not parse: if `start`, its first bytes, show that it only
 * stands in for the real one, says so in place of the message. Returns the failure. */
int lfs_blame_stand_in(lfs_span start, lfs_error *err);
/* The same, after reading those bytes. */
int lfs_store_blame_stand_in(lfs_store *store, const char *key, lfs_error *err);
/* Lets go of what has been idle since the previous call. */
void lfs_store_tidy(lfs_store *store);

bool lfs_store_is_writable(const lfs_store *store);
/* EROFS, with the reason, unless it is. Makes no request. */
int lfs_store_check_writable(const lfs_store *store, lfs_error *err);
/* Call before the first write. Fails if the store is read-only, or unsafe without the option that allows it. */
int lfs_store_check_commit(lfs_store *store, lfs_error *err);
/* Publishes a small object whole. It, and all that was written before it, is durable on return. After a failure other
 * than EEXIST it may or may not exist; EEXIST may also be the answer to a repeat of our own request. */
int lfs_store_put(lfs_store *store, const char *key, lfs_span bytes, lfs_put_mode mode, lfs_error *err);
/* Gives an immutable object a second key, by a hard link or inside the server where possible. Between two stores it
 * is never a link. */
int lfs_store_copy(lfs_store *to_store, const char *to, lfs_store *from_store, const char *from, lfs_error *err);
/* Makes a whole local file an object. It may be hard-linked, so the caller must never write to it again. */
int lfs_store_link_file(lfs_store *store, const char *key, const char *path, lfs_error *err);
/* Removing what is absent succeeds. */
int lfs_store_remove(lfs_store *store, const char *key, lfs_error *err);
/* Removes the directory and those below it, as far as they hold no object. */
int lfs_store_remove_directory(lfs_store *store, const char *directory, lfs_error *err);
/* Makes earlier uploads, copies and removals durable. */
int lfs_store_sync(lfs_store *store, lfs_error *err);

/* Streams a new object in bounded memory. The key must be one that nobody else uses or refers to yet. An upload is a
 * shared object for one thread; dropping it unfinished removes what was written. */
typedef struct {
    int (*write)(lfs_upload *upload, lfs_span bytes, lfs_error *err);
    int (*write_fd)(lfs_upload *upload, int fd, uint64_t offset, uint64_t length, lfs_error *err); /* optional */
    int (*write_zeros)(lfs_upload *upload, uint64_t length, lfs_error *err);                       /* optional */
    int (*finish)(lfs_upload *upload, lfs_error *err);
} lfs_upload_ops;

struct lfs_upload {
    const lfs_upload_ops *ops;
    lfs_store *store;
    uint64_t size; /* accepted so far; kept by the functions below */
};

int lfs_store_upload(lfs_upload **out, lfs_store *store, const char *key, lfs_error *err);
int lfs_upload_write(lfs_upload *upload, lfs_span bytes, lfs_error *err);
int lfs_upload_write_fd(lfs_upload *upload, int fd, uint64_t offset, uint64_t length, lfs_error *err);
/* On a disk they become a hole, as do those of `fd` above, and long runs of zeros among written bytes. */
int lfs_upload_write_zeros(lfs_upload *upload, uint64_t length, lfs_error *err);
int lfs_upload_finish(lfs_upload *upload, lfs_error *err);
