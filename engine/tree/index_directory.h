/* One directory of a name index, seen across all of its chunks and without the rows that are dead. */
#pragma once

#include "engine/tree/index.h"

/* A directory is a node in each chunk that has it. */
typedef struct {
    const lfs_bound_chunk *bound;
    uint32_t node;
} lfs_index_place;

/* For one thread. */
typedef struct {
    lfs_index *index;
    LFS_VEC(lfs_index_place) places;
    size_t next_place;      /* while it is being listed */
    uint32_t position, end; /* among the children of the place before that */
} lfs_index_directory;

void lfs_index_directory_clear(lfs_index_directory *directory);
/* Opens the directory that holds `path`, and gives the last component. One that does not exist is empty. */
int lfs_index_open_parent(lfs_index_directory *out, lfs_span *leaf, const lfs_layout *layout, lfs_index_kind kind,
                          lfs_span path, lfs_error *err);
/* Opens the directory at `path` for a listing, which cannot start again halfway, and so verifies the index first. */
int lfs_index_open_directory(lfs_index_directory *out, const lfs_layout *layout, lfs_index_kind kind, const char *path,
                             lfs_error *err);

/* No fewer than it has: dead rows count, and a directory once for each chunk. */
uint64_t lfs_index_count_children(const lfs_index_directory *directory);

/* Who wants one name. Each row is the first of its kind, or LFS_NO_ROW. */
typedef struct {
    uint64_t file_row, fileless_row, directory_row;
    uint64_t first_row;     /* that makes it a directory */
    lfs_index_place lister; /* the node under which a directory is listed; no chunk if it is not one */
} lfs_claimants;

lfs_claimants lfs_index_claimants(const lfs_index_directory *directory, lfs_span name);
/* Puts the rows that have the name, and stand for no directory, among the two lowest in `rows`. */
void lfs_index_lowest_rows(uint64_t rows[2], const lfs_index_directory *directory, lfs_span name);

typedef struct {
    lfs_span name;
    bool is_directory;
    bool may_clash;          /* of a row: if not, no other node has its name */
    uint64_t row;            /* likewise */
    lfs_claimants claimants; /* of a directory */
} lfs_index_child;

/* Gives each row, and each directory once, roughly in scan order. The child stays the next until it is passed, so that
 * a failure to present it does not skip it. */
bool lfs_index_peek_child(lfs_index_child *out, lfs_index_directory *directory);

static inline void lfs_index_pass_child(lfs_index_directory *directory)
{
    directory->position++;
}
