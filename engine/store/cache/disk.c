#include "engine/store/cache/disk.h"

#include <fcntl.h>
#include <stdlib.h>
#include <sys/queue.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/uio.h>
#include <unistd.h>

#include "engine/base/fileio.h"
#include "engine/base/lock.h"
#include "engine/base/text.h"
#include "engine/base/thread.h"
#include "engine/store/cache/disk_space.h"

enum {
    BLOCKS_PER_FILE = 16, /* files are evicted whole, so a block in use keeps all the others */
    BATCH_BLOCKS = 64,
    PAGE = 4096, /* the size of the checksum table, and the unit in which disks allocate */
    BLOCK_INDEX_BITS = 24,
    GATHERING_US = 2000, /* one long write costs much less than its blocks do singly */
    WRITER_NICENESS = 10,
    OPEN_FLAGS = O_NOFOLLOW | O_NONBLOCK
};

typedef struct queued {
    STAILQ_ENTRY(queued) link;
    lfs_disk_key key;
    lfs_block *block;
    uint64_t number; /* a note may be queued again before it is written */
    bool must_keep;
} queued;

typedef struct {
    lfs_disk_turn turn;
    uint64_t written_count; /* at which it ends */
} ending_turn;

struct lfs_disk_cache {
    char *path;
    uint64_t capacity;
    size_t backlog_limit;
    pthread_mutex_t writing; /* so that a new writer waits for the old one, and not for the lock on .usage */

    pthread_mutex_t lock; /* guards the rest */
    pthread_cond_t work, room;
    STAILQ_HEAD(, queued) queue;
    size_t backlog;
    uint64_t queued_count, written_count; /* of blocks, ever */
    lfs_fd turns;                         /* an empty file, in which each block has a byte to lock */
    LFS_VEC(ending_turn) ending_turns;
    lfs_error failure;
    bool closing;
    /* The first writer gives way to readers. It would starve beside a busy job, so one at the usual priority replaces
     * it once a block must be kept. */
    LFS_VEC(pthread_t) writers;
    bool is_urgent;
};

lfs_disk_cache *lfs_disk_cache_new(const char *cache_dir, uint64_t capacity, size_t backlog)
{
    lfs_error ignored;
    LFS_AUTOFREE char *absolute = NULL; /* a daemon changes its directory */
    if (lfs_canonical_path(&absolute, cache_dir, &ignored) < 0)
        return NULL;
    lfs_disk_cache *disk = lfs_alloc(1, sizeof *disk);
    *disk = (lfs_disk_cache){
        .path = lfs_path_join(absolute, "blocks"), .capacity = capacity, .backlog_limit = backlog, .turns = -1};
    pthread_mutex_init(&disk->writing, NULL);
    pthread_mutex_init(&disk->lock, NULL);
    pthread_cond_init(&disk->work, NULL);
    pthread_cond_init(&disk->room, NULL);
    STAILQ_INIT(&disk->queue);
    return disk;
}

void lfs_disk_cache_free(lfs_disk_cache *disk)
{
    if (!disk)
        return;
    pthread_mutex_lock(&disk->lock);
    disk->closing = true;
    pthread_cond_broadcast(&disk->work);
    pthread_mutex_unlock(&disk->lock);
    LFS_EACH (writer, &disk->writers)
        pthread_join(*writer, NULL);
    lfs_fd_clear(&disk->turns);
    lfs_free(disk->ending_turns.items);
    lfs_free(disk->writers.items);
    lfs_free(disk->path);
    lfs_free(disk);
}

/* A file that someone else put there is not to be trusted, whatever its checksums say. */
static int open_own(const char *path, int flags)
{
    struct stat status;
    int fd = lfs_open(path, flags | OPEN_FLAGS, 0600);
    if (fd < 0 || (fstat(fd, &status) == 0 && status.st_uid == geteuid()))
        return fd;
    close(fd);
    errno = EACCES;
    return -1;
}

static int open_file(const lfs_disk_cache *disk, uint64_t name, uint64_t index, int flags)
{
    LFS_AUTOFREE char *path = lfs_format("%s/%016" PRIx64 "-%08" PRIx64, disk->path, name, index / BLOCKS_PER_FILE);
    return open_own(path, flags);
}

static uint64_t checksum_offset(uint64_t index)
{
    return index % BLOCKS_PER_FILE * sizeof(uint64_t);
}

static uint64_t block_offset(uint64_t index)
{
    return PAGE + index % BLOCKS_PER_FILE * LFS_BLOCK_SIZE;
}

/* Never 0, which marks an empty slot. */
static uint64_t checksum(lfs_disk_key key, uint64_t index, lfs_span bytes)
{
    return lfs_hash(bytes, lfs_hash(lfs_span_of(&key, sizeof key), index)) ?: 1;
}

static uint64_t stored_checksum(int fd, uint64_t index)
{
    uint64_t sum;
    return fd >= 0 && pread(fd, &sum, sizeof sum, (off_t)checksum_offset(index)) == sizeof sum ? sum : 0;
}

bool lfs_disk_cache_may_hold(lfs_disk_cache *disk, uint64_t name, uint64_t index)
{
    LFS_AUTO(lfs_fd) fd = open_file(disk, name, index, O_RDONLY);
    return stored_checksum(fd, index) != 0;
}

uint8_t *lfs_disk_cache_load(lfs_disk_cache *disk, lfs_disk_key key, uint64_t index, size_t length)
{
    LFS_AUTO(lfs_fd) fd = open_file(disk, key.name, index, O_RDONLY);
    uint64_t sum = stored_checksum(fd, index);
    if (!sum)
        return NULL;
    lfs_error ignored;
    uint8_t *bytes = lfs_block_bytes_new(length);
    if (lfs_fd_read(fd, bytes, length, block_offset(index), &ignored) < 0 ||
        checksum(key, index, lfs_span_of(bytes, length)) != sum) {
        lfs_block_bytes_free(bytes, length);
        return NULL;
    }
    futimens(fd, NULL); /* eviction goes by mtime */
    return bytes;
}

static int open_directory(lfs_fd *out, const lfs_disk_cache *disk, lfs_error *err)
{
    *out = open_own(disk->path, O_RDONLY | O_DIRECTORY);
    if (*out >= 0)
        return 0;
    LFS_TRY(lfs_make_directories(disk->path, 0700, err));
    *out = open_own(disk->path, O_RDONLY | O_DIRECTORY);
    return *out < 0 ? lfs_fail_errno(err, "cannot open it") : 0;
}

static bool same_file(const queued *a, const queued *b)
{
    return a->key.name == b->key.name && a->block->id.index / BLOCKS_PER_FILE == b->block->id.index / BLOCKS_PER_FILE;
}

static bool follows(const queued *next, const queued *last)
{
    return same_file(last, next) && next->block->id.index == last->block->id.index + 1 &&
           last->block->length == LFS_BLOCK_SIZE;
}

/* Each of the items follows the one before. */
static int write_run(const lfs_disk_cache *disk, queued *const *run, size_t count, lfs_error *err)
{
    uint64_t first = run[0]->block->id.index, sums[BLOCKS_PER_FILE];
    struct iovec parts[BLOCKS_PER_FILE];
    size_t length = 0;
    for (size_t i = 0; i < count; i++) {
        const lfs_block *block = run[i]->block;
        sums[i] = checksum(run[i]->key, first + i, lfs_span_of(block->bytes, block->length));
        parts[i] = (struct iovec){.iov_base = block->bytes, .iov_len = block->length};
        length += block->length;
    }
    LFS_AUTO(lfs_fd) fd = open_file(disk, run[0]->key.name, first, O_WRONLY | O_CREAT);
    if (fd < 0)
        return lfs_fail_errno(err, "cannot make a file");
    ssize_t written = pwritev(fd, parts, (int)count, (off_t)block_offset(first));
    if (written != (ssize_t)length)
        return written < 0 ? lfs_fail_errno(err, "cannot write") : lfs_fail(err, ENOSPC, "the disk is full");
    return lfs_fd_write(fd, lfs_span_of(sums, count * sizeof *sums), checksum_offset(first), err);
}

static int by_place(const void *left, const void *right)
{
    const queued *a = *(queued *const *)left, *b = *(queued *const *)right;
    if (a->key.name != b->key.name)
        return LFS_COMPARE(a->key.name, b->key.name);
    if (a->block->id.index != b->block->id.index)
        return LFS_COMPARE(a->block->id.index, b->block->id.index);
    return LFS_COMPARE(a->number, b->number);
}

static int write_batch(const lfs_disk_cache *disk, queued **batch, size_t count, lfs_error *err)
{
    qsort(batch, count, sizeof(queued *), by_place);
    uint64_t bytes = 0;
    for (size_t i = 0; i < count; i++)
        bytes +=
            (batch[i]->block->length + PAGE - 1) / PAGE * PAGE + (i && same_file(batch[i - 1], batch[i]) ? 0 : PAGE);
    LFS_AUTO(lfs_fd) directory = -1;
    LFS_AUTO(lfs_fd) reservation = -1;
    LFS_TRY(open_directory(&directory, disk, err));
    LFS_TRY(lfs_disk_space_reserve(&reservation, directory, bytes, disk->capacity, err));
    for (size_t first = 0, end = 1; first < count; first = end++) {
        while (end < count && follows(batch[end], batch[end - 1]))
            end++;
        LFS_TRY(write_run(disk, batch + first, end - first, err));
    }
    return 0;
}

/* Gives 0 once the cache is closing and all is written, or the writer has been replaced. */
static size_t take_batch(lfs_disk_cache *disk, queued **batch, bool is_urgent)
{
    size_t most = LFS_MIN(BATCH_BLOCKS, disk->capacity / 8 / LFS_BLOCK_SIZE + 1);
    LFS_LOCK_SCOPE(&disk->lock);
    while (STAILQ_EMPTY(&disk->queue) && !disk->closing && disk->is_urgent == is_urgent)
        pthread_cond_wait(&disk->work, &disk->lock);
    if (disk->backlog < most * LFS_BLOCK_SIZE) {
        pthread_mutex_unlock(&disk->lock);
        usleep(GATHERING_US);
        pthread_mutex_lock(&disk->lock);
    }
    if (disk->is_urgent != is_urgent)
        return 0;
    size_t count = 0;
    while (count < most && !STAILQ_EMPTY(&disk->queue)) {
        queued *item = STAILQ_FIRST(&disk->queue);
        STAILQ_REMOVE_HEAD(&disk->queue, link);
        disk->backlog -= item->block->length;
        batch[count++] = item;
    }
    pthread_cond_broadcast(&disk->room);
    return count;
}

/* These two need the lock. Should two objects share their bytes, they only wait for each other. */
static int lock_turn(const lfs_disk_cache *disk, lfs_disk_turn turn, short type)
{
    uint64_t start = (turn.name >> 2 >> BLOCK_INDEX_BITS << BLOCK_INDEX_BITS) + turn.first % (1U << BLOCK_INDEX_BITS);
    return fcntl(disk->turns, F_OFD_SETLK,
                 &(struct flock){.l_type = type, .l_start = (off_t)start, .l_len = (off_t)turn.count});
}

static void release_turns(lfs_disk_cache *disk)
{
    size_t kept = 0;
    LFS_EACH (ending, &disk->ending_turns) {
        if (ending->written_count > disk->written_count)
            disk->ending_turns.items[kept++] = *ending;
        else
            lock_turn(disk, ending->turn, F_UNLCK);
    }
    disk->ending_turns.count = kept;
}

/* `failure` is NULL if the batch was written. */
static void end_batch(lfs_disk_cache *disk, queued **batch, size_t count, const lfs_error *failure)
{
    bool must_keep = false;
    for (size_t i = 0; i < count; i++) {
        must_keep |= batch[i]->must_keep;
        lfs_unref(batch[i]->block);
        lfs_free(batch[i]);
    }
    LFS_LOCK_SCOPE(&disk->lock);
    if (failure && must_keep)
        disk->failure = *failure;
    disk->written_count += count;
    release_turns(disk);
    pthread_cond_broadcast(&disk->room);
}

static void *write_queue(lfs_disk_cache *disk, bool is_urgent)
{
    queued *batch[BATCH_BLOCKS];
    for (;;) {
        size_t count = take_batch(disk, batch, is_urgent);
        if (!count)
            return NULL;
        lfs_error err;
        pthread_mutex_lock(&disk->writing);
        int result = write_batch(disk, batch, count, &err);
        pthread_mutex_unlock(&disk->writing);
        end_batch(disk, batch, count, result < 0 ? &err : NULL);
    }
}

static void *write_urgently(void *disk)
{
    return write_queue(disk, true);
}

static void *write_at_leisure(void *disk)
{
    setpriority(PRIO_PROCESS, (id_t)gettid(), WRITER_NICENESS);
    return write_queue(disk, false);
}

/* Needs the lock. */
static int ensure_writer(lfs_disk_cache *disk, bool is_urgent, lfs_error *err)
{
    if (disk->writers.count && (disk->is_urgent || !is_urgent))
        return 0;
    pthread_t writer;
    LFS_TRY(lfs_thread_start(&writer, is_urgent ? write_urgently : write_at_leisure, disk, err));
    LFS_PUSH(&disk->writers, writer);
    disk->is_urgent = is_urgent;
    pthread_cond_broadcast(&disk->work);
    return 0;
}

void lfs_disk_cache_save(lfs_disk_cache *disk, lfs_disk_key key, lfs_block *block, bool must_keep)
{
    lfs_error err;
    LFS_LOCK_SCOPE(&disk->lock);
    if (ensure_writer(disk, must_keep, &err) < 0) {
        if (must_keep)
            disk->failure = err;
        return;
    }
    if (disk->backlog >= disk->backlog_limit && !must_keep)
        return;
    queued *item = lfs_alloc(1, sizeof *item);
    *item = (queued){.key = key, .block = lfs_ref(block), .number = disk->queued_count, .must_keep = must_keep};
    STAILQ_INSERT_TAIL(&disk->queue, item, link);
    disk->backlog += block->length;
    disk->queued_count++;
    pthread_cond_signal(&disk->work);
}

int lfs_disk_cache_await_room(lfs_disk_cache *disk, lfs_error *err)
{
    LFS_LOCK_SCOPE(&disk->lock);
    LFS_TRY(ensure_writer(disk, true, err));
    /* The other half is left for the blocks that readers fetch. */
    while (disk->backlog > disk->backlog_limit / 2)
        pthread_cond_wait(&disk->room, &disk->lock);
    return 0;
}

/* Needs the lock. The directory may be deleted at any time, and other processes then lock a new file. */
static void open_turns(lfs_disk_cache *disk)
{
    struct stat status;
    if (disk->turns >= 0 && fstat(disk->turns, &status) == 0 && status.st_nlink)
        return;
    LFS_AUTO(lfs_fd) directory = -1;
    LFS_AUTOFREE char *path = lfs_path_join(disk->path, ".fetching");
    lfs_fd_clear(&disk->turns);
    if (open_directory(&directory, disk, &(lfs_error){0}) == 0)
        disk->turns = open_own(path, O_RDWR | O_CREAT);
}

bool lfs_disk_cache_take_turn(lfs_disk_cache *disk, lfs_disk_turn turn)
{
    LFS_LOCK_SCOPE(&disk->lock);
    open_turns(disk);
    return lock_turn(disk, turn, F_WRLCK) == 0 || errno != EAGAIN;
}

void lfs_disk_cache_end_turn(lfs_disk_cache *disk, lfs_disk_turn turn)
{
    LFS_LOCK_SCOPE(&disk->lock);
    LFS_PUSH(&disk->ending_turns, (ending_turn){.turn = turn, .written_count = disk->queued_count});
    release_turns(disk);
}

int lfs_disk_cache_check(lfs_disk_cache *disk, lfs_error *err)
{
    LFS_LOCK_SCOPE(&disk->lock);
    if (!disk->failure.code)
        return 0;
    *err = disk->failure;
    return lfs_error_wrap(err, "the disk cache in %s cannot keep what was fetched", disk->path);
}

int lfs_disk_cache_flush(lfs_disk_cache *disk, lfs_error *err)
{
    pthread_mutex_lock(&disk->lock);
    uint64_t wanted = disk->queued_count;
    while (disk->written_count < wanted)
        pthread_cond_wait(&disk->room, &disk->lock);
    pthread_mutex_unlock(&disk->lock);
    return lfs_disk_cache_check(disk, err);
}
