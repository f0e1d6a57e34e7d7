/* Reading directories. An offset counts the names from the start, with a few bits of the cursor's order above, so that
 * the kernel cannot splice two listings that came in different orders. */
#include "engine/base/cancel.h"
#include "engine/base/clock.h"
#include "engine/base/parallel.h"
#include "fs/vfs/node/state.h"
#include "fs/vfs/vfs.h"

enum {
    POSITION_BITS = 44,
    DOTS = 2,
    SPARE_NAME_BYTES = 64 << 10,
    ROUND_TRIP_NANOSECONDS = 1000000, /* no entry takes this long from memory */
    EXAMINED_AHEAD = 4096,
    STRETCHES = 32,
    MOST_BARE = 4096
};

struct lfs_directory {
    lfs_cursor *cursor;
    lfs_prefetcher *prefetcher;
    /* The kernel often hands back part of a reply, so the last names are kept. They start at position `first`. */
    LFS_VEC(lfs_listed) recent;
    lfs_arena names;
    size_t kept_name_bytes; /* in that, when it last had only those */
    uint64_t first;
    uint64_t examined_to;
    uint64_t bare_to, bare_count; /* rows before that position are listed without attributes, and how many that was */
    bool has_been_read;
};

/* An allocation for each name would be a third of a listing's cost. */
static void drop_forgotten_names(lfs_directory *directory)
{
    LFS_AUTO(lfs_arena) old = LFS_MOVE(directory->names);
    LFS_EACH (listed, &directory->recent)
        listed->name = lfs_arena_str(&directory->names, lfs_span_str(listed->name));
    directory->kept_name_bytes = directory->names.bytes;
}

static void forget_before(lfs_directory *directory, uint64_t position)
{
    size_t count = LFS_MIN(position - directory->first, directory->recent.count);
    directory->recent.count -= count;
    directory->first += count;
    if (!count)
        return;
    memmove(directory->recent.items, directory->recent.items + count, directory->recent.count * sizeof(lfs_listed));
    if (directory->names.bytes > 2 * directory->kept_name_bytes + SPARE_NAME_BYTES)
        drop_forgotten_names(directory);
}

static void directory_clear(void *object)
{
    lfs_directory *directory = object;
    lfs_arena_clear(&directory->names);
    lfs_free(directory->recent.items);
    lfs_unref(directory->cursor);
}

static int restart(lfs_directory *directory, const lfs_node_ref *ref, lfs_error *err)
{
    lfs_cursor *cursor;
    LFS_TRY(ref->node->kind->list(&cursor, ref, err));
    directory_clear(directory);
    *directory = (lfs_directory){.cursor = cursor, .prefetcher = ref->vfs->prefetcher};
    LFS_PUSH(&directory->recent, (lfs_listed){.name = ".", .type = S_IFDIR});
    LFS_PUSH(&directory->recent, (lfs_listed){.name = "..", .type = S_IFDIR});
    return 0;
}

int lfs_vfs_open_directory(lfs_directory **out, bool *is_immutable, const lfs_call *call, lfs_error *err)
{
    LFS_AUTO(lfs_node_ref) ref = {0};
    LFS_TRY(lfs_node_ref_find(&ref, call, err));
    if (!lfs_node_ref_kind(&ref)->list)
        return lfs_fail(err, ENOTDIR, "it is not a directory");
    LFS_AUTOUNREF lfs_directory *directory = lfs_shared_new(sizeof *directory, directory_clear);
    /* Some programs take a failure to read a directory for its end, and all notice a failure to open it. */
    if (!ref.node->kind->lists_when_read)
        LFS_TRY(restart(directory, &ref, err));
    *is_immutable = ref.node->kind->is_immutable;
    *out = LFS_MOVE(directory);
    return 0;
}

/* The order of a listing is the best guess at the order of reading. */
static void tell_prefetcher(lfs_prefetcher *prefetcher, const lfs_listed *listed)
{
    if (!prefetcher || !listed->layout || listed->entry.kind != LFS_ENTRY_FILE)
        return;
    for (size_t i = 0; i < listed->layout->member_count; i++) {
        const lfs_column *column = listed->layout->members[i].column;
        bool is_blob;
        if (lfs_column_is_blob(&is_blob, column, listed->entry.row, &(lfs_error){0}) < 0 || !is_blob)
            continue;
        lfs_blob_address address = lfs_column_address(column, listed->entry.row, 0);
        lfs_prefetcher_note_listed(prefetcher, &address);
    }
}

/* Returns 1 with the name at a position, which must not be before `first`. */
static int name_at(lfs_listed *out, lfs_directory *directory, uint64_t position, uint64_t keep_from, lfs_error *err)
{
    while (directory->first + directory->recent.count <= position) {
        lfs_listed listed;
        int result = directory->cursor->next(&listed, directory->cursor, err);
        if (result <= 0)
            return result;
        tell_prefetcher(directory->prefetcher, &listed);
        listed.name = lfs_arena_str(&directory->names, lfs_span_str(listed.name));
        LFS_PUSH(&directory->recent, listed);
        forget_before(directory, keep_from);
    }
    *out = directory->recent.items[position - directory->first];
    return 1;
}

static void describe_bare(lfs_vfs_entry *out, const lfs_node *node, const lfs_listed *listed, uint64_t position)
{
    uint64_t ino = position ? lfs_hash(lfs_span_str(listed->name), node->ino) : node->ino;
    *out = (lfs_vfs_entry){.attr = {.stat.mode = listed->type, .ino = ino}};
}

/* ENOENT for a name that has gone. One that cannot be examined is listed bare, and fails when it is looked up. */
static int describe(lfs_vfs_entry *out, const lfs_node_ref *ref, const lfs_listed *listed, uint64_t position,
                    bool with_entry)
{
    lfs_error err;
    const lfs_node *node = ref->node;
    int result = -ENOTSUP;
    if (position >= DOTS && node->kind->entry_of)
        result = node->kind->entry_of(out, ref, listed, &err);
    if (result < 0)
        describe_bare(out, node, listed, position);
    if (!with_entry && out->id)
        lfs_vfs_forget(ref->vfs, LFS_MOVE(out->id), 1);
    return result;
}

/* Most who list rows want only the names, so attributes come along only if that takes no request. Finding that out is
 * not free, so after each miss it is left for twice as long. */
static int describe_row(lfs_vfs_entry *out, lfs_directory *directory, const lfs_node_ref *ref, const lfs_listed *listed,
                        uint64_t position, bool with_entry)
{
    if (position < directory->bare_to) {
        describe_bare(out, ref->node, listed, position);
        return 0;
    }
    lfs_cancel previous = lfs_become_impatient();
    int result = describe(out, ref, listed, position, with_entry);
    lfs_cancel_swap(previous);
    directory->bare_count = result == -EWOULDBLOCK ? LFS_MIN(2 * directory->bare_count + 1, MOST_BARE) : 0;
    directory->bare_to = position + directory->bare_count;
    return result;
}

typedef struct {
    const lfs_node_ref *ref;
    const lfs_listed *names;
    size_t count;
} examination;

/* Neighbours mostly need the same request, so each thread takes a stretch of its own. */
static int examine_stretch(size_t index, void *context, LFS_UNUSED lfs_error *err)
{
    const examination *all = context;
    for (size_t i = index * all->count / STRETCHES; i < (index + 1) * all->count / STRETCHES && !lfs_cancelled(); i++)
        describe(&(lfs_vfs_entry){0}, all->ref, &all->names[i], DOTS, false);
    return 0;
}

/* After an entry that cost a round trip, brings what the next ones need into the caches all at once. Whatever fails
 * here fails again in its turn. */
static void examine_ahead(lfs_directory *directory, const lfs_node_ref *ref, uint64_t position, uint64_t keep_from)
{
    lfs_error ignored;
    directory->examined_to = position + EXAMINED_AHEAD;
    name_at(&(lfs_listed){0}, directory, directory->examined_to - 1, keep_from, &ignored);
    size_t skipped = position - directory->first;
    examination all = {
        .ref = ref, .names = directory->recent.items + skipped, .count = directory->recent.count - skipped};
    lfs_parallel(STRETCHES, LFS_MIN(all.count, lfs_store_threads(ref->vfs->source->store, LFS_WAITING)),
                 examine_stretch, &all, &ignored);
}

static int describe_and_look_ahead(lfs_vfs_entry *out, lfs_directory *directory, const lfs_node_ref *ref,
                                   const lfs_listed *listed, uint64_t position, bool with_entry, uint64_t keep_from)
{
    bool is_timed =
        ref->vfs->source->store->traits.parallel_requests > 1 && position >= LFS_MAX(directory->examined_to, DOTS);
    int64_t started = is_timed ? lfs_clock_steady() : 0;
    int result = describe(out, ref, listed, position, with_entry);
    if (is_timed && lfs_clock_steady() - started > ROUND_TRIP_NANOSECONDS)
        examine_ahead(directory, ref, position + 1, keep_from);
    return result;
}

int lfs_vfs_read_directory(const lfs_call *call, lfs_directory *directory, uint64_t offset,
                           const lfs_directory_sink *sink, lfs_error *err)
{
    LFS_AUTO(lfs_node_ref) ref = {0};
    uint64_t start = offset & (((uint64_t)1 << POSITION_BITS) - 1);
    LFS_TRY(lfs_node_ref_find(&ref, call, err));
    if (!directory->cursor || start < directory->first || (!start && directory->has_been_read))
        LFS_TRY(restart(directory, &ref, err));
    uint64_t order = (directory->cursor->order & 0xFFFF) << POSITION_BITS;
    if (start && offset - start != order)
        return lfs_fail(err, ESTALE, "the directory was listed in another order before; list it again");
    directory->has_been_read = true;
    forget_before(directory, start);
    bool has_added = false;
    for (uint64_t position = start;; position++) {
        lfs_listed listed;
        lfs_vfs_entry entry;
        int result = name_at(&listed, directory, position, start, err);
        if (result <= 0 || !sink->has_room(listed.name, sink->context))
            return result < 0 && !has_added ? result : 0;
        if (listed.layout)
            result = describe_row(&entry, directory, &ref, &listed, position, sink->with_entries);
        else
            result = describe_and_look_ahead(&entry, directory, &ref, &listed, position, sink->with_entries, start);
        if (result != -ENOENT) {
            sink->add(listed.name, &entry, order | (position + 1), sink->context);
            has_added = true;
        }
    }
}
