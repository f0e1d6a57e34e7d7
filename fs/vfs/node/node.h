/* Nodes, what their kinds do, and the table of those that the kernel knows.
 *
 * To add a kind: define an lfs_node_kind with the operations that it has, put lfs_node first in a struct with what it
 * must remember, and have its parent's `lookup` make one and pass it to lfs_node_enter. The calls of vfs.h only find
 * the node, check who asks, and call its kind. */
#pragma once

#include <sys/stat.h>

#include "fs/vfs/node/cursor.h"
#include "fs/vfs/node/entry.h"

typedef struct lfs_node lfs_node;
struct lfs_branch;
struct lfs_stat_change;
struct lfs_view;

/* A node as a call finds it. */
typedef struct {
    lfs_vfs *vfs;
    lfs_node *node;
    uint64_t row; /* of a file that has no node of its own, in the directory `node`; otherwise LFS_NO_ROW */
    pid_t pid;
} lfs_node_ref;

/* All but `stat` are optional. A change that a kind has no operation for is refused with EROFS. */
typedef struct lfs_node_kind {
    bool is_immutable;     /* so the kernel may keep its listing, and the names that it lacks, for ever */
    bool lists_when_read;  /* and not when it is opened, which is often only to sync it or to start from it */
    bool write_is_command; /* the first write to an open file acts, and must meet no cache on its way */
    bool takes_arguments;  /* its names are filters and the like, which may be longer than a file's */
    const char *label;     /* for the log, if its nodes have no names or its writes are commands */
    /* For a layout's directory (id.h): the kind of its rows' files, and a new reference to the node of a derived id. */
    const struct lfs_node_kind *rows;
    int (*derive)(lfs_node **out, const lfs_node_ref *ref, uint64_t id, lfs_error *err);
    void (*clear)(lfs_node *node);

    int (*stat)(lfs_attr *out, const lfs_node_ref *ref, lfs_error *err);
    int (*lookup)(lfs_vfs_entry *out, const lfs_node_ref *ref, const char *name, lfs_error *err);
    int (*list)(lfs_cursor **out, const lfs_node_ref *ref, lfs_error *err);
    /* The entry for a listed name; ENOENT leaves it out. Without this, listings give names only. */
    int (*entry_of)(lfs_vfs_entry *out, const lfs_node_ref *ref, const lfs_listed *listed, lfs_error *err);
    int (*read)(const lfs_node_ref *ref, lfs_range *range, lfs_error *err);
    int (*get_value)(lfs_buf *out, const lfs_node_ref *ref, const char *name, lfs_error *err);
    int (*list_values)(lfs_strings *out, const lfs_node_ref *ref, lfs_error *err);

    /* For a file. `close` follows each open for writing, and each `create` of a file. */
    int (*open)(const lfs_node_ref *ref, bool for_writing, bool truncate, lfs_error *err);
    int (*write)(const lfs_node_ref *ref, lfs_span bytes, uint64_t offset, lfs_error *err);
    int (*flush)(const lfs_node_ref *ref, lfs_error *err);
    int (*close)(const lfs_node_ref *ref, lfs_error *err);
    int (*sync)(const lfs_node_ref *ref, lfs_error *err);
    int (*change)(const lfs_node_ref *ref, const struct lfs_stat_change *change, lfs_error *err);
    int (*set_value)(const lfs_node_ref *ref, const char *name, lfs_span value, lfs_error *err);

    /* For a directory of files. Both sides of a rename have this same `rename`. */
    int (*create)(lfs_vfs_entry *out, const lfs_node_ref *ref, const char *name, uint32_t mode, const char *target,
                  lfs_error *err);
    int (*remove)(const lfs_node_ref *ref, const char *name, bool is_directory, lfs_error *err);
    int (*rename)(const lfs_node_ref *from, const char *name, const lfs_node_ref *to, const char *to_name,
                  bool may_replace, lfs_error *err);
    /* For a directory of tags, branches or datasets, which guard.h protects. */
    int (*make_directory)(lfs_vfs_entry *out, const lfs_node_ref *ref, const char *name, lfs_error *err);
    int (*remove_directory)(const lfs_node_ref *ref, const char *name, lfs_error *err);
} lfs_node_kind;

enum {
    LFS_GUARDS = 3 /* a dataset, a branch and a tag */
};

/* A shared object that never changes. */
struct lfs_node {
    const lfs_node_kind *kind;
    uint64_t id, parent_id, ino;
    char *name;
    struct lfs_branch *branch;
    const struct lfs_view *view; /* that it is in, or NULL; as with the branch, it starts as its parent's */
    lfs_stat stat;               /* for kinds whose attributes are fixed */
    uint64_t guards[LFS_GUARDS]; /* stand for the removable directories that it is in, or is */
    bool can_go_stale;           /* its name may come to mean something else */

    lfs_buf key;
    uint64_t lookups; /* under the vfs's lock */
};

void lfs_node_ref_clear(lfs_node_ref *ref);
int lfs_node_ref_find(lfs_node_ref *out, const lfs_call *call, lfs_error *err);
/* The same where nobody asks. */
int lfs_node_ref_of_id(lfs_node_ref *out, lfs_vfs *vfs, uint64_t id, lfs_error *err);
const lfs_node_kind *lfs_node_ref_kind(const lfs_node_ref *ref);

/* A node that is not in the table yet; `parent` is NULL for the root. Nodes of one parent and name differ by `variant`.
 * One with an empty name is told by its variant alone, so it stays the same node wherever it is moved. */
void *lfs_node_new(size_t size, const lfs_node_kind *kind, const lfs_node *parent, const char *name, uint64_t variant);
/* Takes over the node, or drops it for its equal in the table, and counts one lookup. Sets the id. */
int lfs_node_register(lfs_vfs_entry *out, lfs_vfs *vfs, void *node, lfs_error *err);
/* The same, with the attributes from the node's kind. */
int lfs_node_enter(lfs_vfs_entry *out, lfs_vfs *vfs, void *node, int64_t valid_for, lfs_error *err);
void lfs_node_forget(lfs_vfs *vfs, uint64_t id, uint64_t lookups);
/* The id of the node with an empty name and this variant, or 0. */
uint64_t lfs_nameless_node_id(lfs_vfs *vfs, uint64_t variant);

/* See lfs_invalidator. Ignores the id 0. */
void lfs_vfs_invalidate(lfs_vfs *vfs, uint64_t id, const char *name);
/* Makes the kernel drop the names that no longer mean what they did: all, or only `latest` of one branch. */
void lfs_vfs_revalidate(lfs_vfs *vfs, const struct lfs_branch *only_head_of);

/* Operations that many kinds share. */
int lfs_node_fixed_stat(lfs_attr *out, const lfs_node_ref *ref, lfs_error *err);
int lfs_entry_by_lookup(lfs_vfs_entry *out, const lfs_node_ref *ref, const lfs_listed *listed, lfs_error *err);
int lfs_no_such_name(const char *name, lfs_error *err);
/* Shortens a read that goes past the end. */
void lfs_range_clamp(lfs_range *range, uint64_t size);
