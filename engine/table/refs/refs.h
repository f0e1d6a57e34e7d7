/* Tags and branches, and the REFs that people type. */
#pragma once

#include "engine/base/json.h"
#include "engine/table/dataset.h"

typedef enum {
    LFS_TAG,
    LFS_BRANCH
} lfs_ref_kind;

enum {
    LFS_MAX_REFS = 1 << 22
};

/* A branch's name as people see it. */
static inline const char *lfs_branch_label(const char *branch)
{
    return branch ? branch : "main";
}

/* A version of a branch. Owns the name, which is NULL for main. */
typedef struct {
    char *branch;
    lfs_version version;
} lfs_revision;

void lfs_revision_clear(lfs_revision *revision);

/* What a ref's file says: the version that a tag names, or that a branch started from. Only its `number` is set. */
typedef struct {
    lfs_revision target;
    json_t *document;
    lfs_object_info info;
} lfs_ref_record;

void lfs_ref_record_clear(lfs_ref_record *record);
int lfs_ref_record_parse(lfs_ref_record *out, lfs_ref_kind kind, lfs_span text, lfs_error *err);

/* True if `path`, below _refs/, is exactly where a ref's file belongs. The caller frees the name. */
bool lfs_ref_parse_path(lfs_ref_kind *kind, char **name, const char *path);
/* 1 if `path`, below _refs/, is a side file, such as macOS leaves. */
int lfs_ref_is_side_file(const lfs_dataset *dataset, const char *path, lfs_error *err);
/* Sorted. */
int lfs_ref_list(lfs_strings *out, const lfs_dataset *dataset, lfs_ref_kind kind, lfs_error *err);
int lfs_ref_read(lfs_ref_record *out, const lfs_dataset *dataset, lfs_ref_kind kind, const char *name, lfs_error *err);
/* ENOENT unless the ref has a file, whatever is in it. */
int lfs_ref_check_present(const lfs_dataset *dataset, lfs_ref_kind kind, const char *name, lfs_error *err);
/* EINVAL, with the rule that it breaks, unless a new ref may have this name. */
int lfs_ref_check_name(lfs_ref_kind kind, const char *name, lfs_error *err);
/* Publishes a ref's file whole. Without `replace`, EEXIST for all but one of racing writers. */
int lfs_ref_write(const lfs_dataset *dataset, lfs_ref_kind kind, const char *name, const json_t *document, bool replace,
                  lfs_error *err);
/* Removes a ref's file, even one that cannot be parsed. */
int lfs_ref_remove(const lfs_dataset *dataset, lfs_ref_kind kind, const char *name, lfs_error *err);

lfs_location lfs_manifest_location(const lfs_dataset *dataset, const char *branch, const lfs_version *version);
/* Asks the storage. ESTALE if the version has been cleaned up. */
int lfs_version_check_present(const lfs_dataset *dataset, const char *branch, const lfs_version *version,
                              lfs_error *err);

int lfs_tag_write(lfs_dataset *dataset, const char *name, const lfs_revision *target, bool replace, lfs_error *err);
/* The version that a tag names; ESTALE if that has been cleaned up. */
int lfs_tag_resolve(lfs_revision *out, lfs_dataset *dataset, const char *name, lfs_error *err);
/* A version of main, `main`, a tag, a branch, BRANCH:VERSION, or a path of the tree such as tags/v1. */
int lfs_revision_resolve(lfs_revision *out, lfs_dataset *dataset, const char *ref, lfs_error *err);
/* The same, or the branch's head if `ref` is NULL. */
int lfs_revision_or_head(lfs_revision *out, lfs_dataset *dataset, const char *branch, const char *ref, lfs_error *err);

/* A branch's name as one path component, and back. The caller frees the results. */
char *lfs_branch_to_component(const char *name);
char *lfs_branch_from_component(const char *component);
