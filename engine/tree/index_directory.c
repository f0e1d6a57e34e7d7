#include "engine/tree/index_directory.h"

void lfs_index_directory_clear(lfs_index_directory *directory)
{
    lfs_unref(directory->index);
    lfs_free(directory->places.items);
}

static void descend(lfs_index_directory *directory, lfs_span name)
{
    uint64_t hash = lfs_hash(name, 0);
    size_t kept = 0;
    LFS_EACH (at, &directory->places) {
        uint32_t id = lfs_chunk_find(at->bound->chunk, at->node, name, hash);
        if (id && lfs_chunk_node_at(at->bound->chunk, id).kind == LFS_CHUNK_DIRECTORY)
            directory->places.items[kept++] = (lfs_index_place){.bound = at->bound, .node = id};
    }
    directory->places.count = kept;
}

int lfs_index_open_parent(lfs_index_directory *out, lfs_span *leaf, const lfs_layout *layout, lfs_index_kind kind,
                          lfs_span path, lfs_error *err)
{
    lfs_index *index;
    LFS_TRY(lfs_index_open(&index, layout, kind, err));
    size_t count = index->chunks.count;
    *out = (lfs_index_directory){.index = index,
                                 .places = {.items = lfs_alloc(count, sizeof(lfs_index_place)), .count = count}};
    for (size_t i = 0; i < count; i++)
        out->places.items[i] = (lfs_index_place){.bound = &index->chunks.items[i], .node = LFS_CHUNK_ROOT};
    for (;;) {
        const uint8_t *slash = memchr(path.ptr, '/', path.len);
        if (!slash)
            break;
        descend(out, lfs_span_of(path.ptr, (size_t)(slash - path.ptr)));
        path = lfs_span_of(slash + 1, (size_t)(path.ptr + path.len - slash - 1));
    }
    *leaf = path;
    return 0;
}

int lfs_index_open_directory(lfs_index_directory *out, const lfs_layout *layout, lfs_index_kind kind, const char *path,
                             lfs_error *err)
{
    LFS_AUTOUNREF lfs_index *index = NULL;
    LFS_TRY(lfs_index_open(&index, layout, kind, err));
    LFS_EACH (bound, &index->chunks)
        lfs_chunk_verify_all(bound->chunk);
    lfs_span leaf;
    LFS_TRY(lfs_index_open_parent(out, &leaf, layout, kind, lfs_span_str(path), err));
    if (leaf.len)
        descend(out, leaf);
    return 0;
}

/* The first node below a directory that has a live row, if it is before `limit`; otherwise `limit`. Nodes are numbered
 * in the order of their rows, and a directory comes before all that it holds. */
static uint32_t first_live_node(const lfs_bound_chunk *bound, uint32_t directory, uint32_t limit)
{
    const lfs_chunk *chunk = bound->chunk;
    uint32_t position, end;
    lfs_chunk_children(&position, &end, chunk, directory);
    for (; position < end && !chunk->damaged; position++) {
        uint32_t child = lfs_chunk_child_at(chunk, position);
        if (child >= limit)
            break;
        lfs_chunk_node node = lfs_chunk_node_at(chunk, child);
        if (node.kind == LFS_CHUNK_DIRECTORY)
            limit = first_live_node(bound, child, limit);
        else if (lfs_bound_chunk_row(bound, &node) != LFS_NO_ROW)
            return child;
    }
    return limit;
}

static uint64_t first_row_below(const lfs_bound_chunk *bound, uint32_t directory)
{
    uint32_t first = first_live_node(bound, directory, UINT32_MAX);
    if (first == UINT32_MAX)
        return LFS_NO_ROW;
    lfs_chunk_node node = lfs_chunk_node_at(bound->chunk, first);
    return lfs_bound_chunk_row(bound, &node);
}

/* Follows the chain of one name in one chunk, up to its first live row that is no directory. */
static void add_claimants(lfs_claimants *found, const lfs_bound_chunk *bound, uint32_t id)
{
    for (lfs_chunk_node node; id; id = node.next_same) {
        node = lfs_chunk_node_at(bound->chunk, id);
        uint64_t row =
            node.kind == LFS_CHUNK_DIRECTORY ? first_row_below(bound, id) : lfs_bound_chunk_row(bound, &node);
        if (row == LFS_NO_ROW)
            continue;
        if (node.kind == LFS_CHUNK_FILE || node.kind == LFS_CHUNK_FILELESS) {
            uint64_t *first = node.kind == LFS_CHUNK_FILE ? &found->file_row : &found->fileless_row;
            *first = LFS_MIN(*first, row);
            return;
        }
        if (node.kind == LFS_CHUNK_EMPTY_DIRECTORY)
            found->directory_row = LFS_MIN(found->directory_row, row);
        found->first_row = LFS_MIN(found->first_row, row);
        if (!found->lister.bound)
            found->lister = (lfs_index_place){.bound = bound, .node = id};
    }
}

lfs_claimants lfs_index_claimants(const lfs_index_directory *directory, lfs_span name)
{
    lfs_claimants found = {
        .file_row = LFS_NO_ROW, .fileless_row = LFS_NO_ROW, .directory_row = LFS_NO_ROW, .first_row = LFS_NO_ROW};
    uint64_t hash = lfs_hash(name, 0);
    LFS_EACH (at, &directory->places)
        lfs_chunk_expect(at->bound->chunk, at->node, hash);
    LFS_EACH (at, &directory->places) {
        uint32_t id = lfs_chunk_find(at->bound->chunk, at->node, name, hash);
        if (id)
            add_claimants(&found, at->bound, id);
    }
    return found;
}

void lfs_index_lowest_rows(uint64_t rows[2], const lfs_index_directory *directory, lfs_span name)
{
    LFS_EACH (at, &directory->places) {
        uint32_t id = lfs_chunk_find(at->bound->chunk, at->node, name, lfs_hash(name, 0));
        for (lfs_chunk_node node; id; id = node.next_same) {
            node = lfs_chunk_node_at(at->bound->chunk, id);
            uint64_t row = node.kind == LFS_CHUNK_FILE ? lfs_bound_chunk_row(at->bound, &node) : LFS_NO_ROW;
            if (row == LFS_NO_ROW)
                continue;
            if (row > rows[1])
                break;
            rows[1] = LFS_MAX(row, rows[0]);
            rows[0] = LFS_MIN(row, rows[0]);
        }
    }
}

/* Returns false for a node that shows nothing: a dead row, or a directory that is empty or listed under another. */
static bool describe_child(lfs_index_child *out, const lfs_index_directory *directory, const lfs_bound_chunk *bound,
                           uint32_t id)
{
    lfs_chunk_node node = lfs_chunk_node_at(bound->chunk, id);
    out->name = lfs_chunk_name(bound->chunk, &node);
    out->is_directory = node.kind == LFS_CHUNK_DIRECTORY || node.kind == LFS_CHUNK_EMPTY_DIRECTORY;
    if (out->is_directory) {
        out->claimants = lfs_index_claimants(directory, out->name);
        return out->claimants.lister.bound == bound && out->claimants.lister.node == id;
    }
    out->row = lfs_bound_chunk_row(bound, &node);
    out->may_clash = directory->places.count > 1 || bound->chunk->facts.repeated_names;
    return out->row != LFS_NO_ROW;
}

uint64_t lfs_index_count_children(const lfs_index_directory *directory)
{
    uint64_t count = 0;
    LFS_EACH (place, &directory->places) {
        uint32_t first, end;
        lfs_chunk_children(&first, &end, place->bound->chunk, place->node);
        count += end - first;
    }
    return count;
}

bool lfs_index_peek_child(lfs_index_child *out, lfs_index_directory *directory)
{
    for (;;) {
        if (directory->position < directory->end) {
            const lfs_bound_chunk *bound = directory->places.items[directory->next_place - 1].bound;
            if (describe_child(out, directory, bound, lfs_chunk_child_at(bound->chunk, directory->position)))
                return true;
            lfs_index_pass_child(directory);
        } else if (directory->next_place < directory->places.count) {
            const lfs_index_place *next = &directory->places.items[directory->next_place++];
            lfs_chunk_children(&directory->position, &directory->end, next->bound->chunk, next->node);
        } else {
            return false;
        }
    }
}
