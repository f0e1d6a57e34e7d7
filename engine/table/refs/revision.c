/* Resolves the REFs that people type. */
#include "engine/base/text.h"
#include "engine/table/refs/refs.h"

/* `version` is a number, or NULL for the head. */
static int resolve_on_branch(lfs_revision *out, lfs_dataset *dataset, lfs_span spelling, const char *version,
                             lfs_error *err)
{
    LFS_AUTOFREE char *component = lfs_strndup((const char *)spelling.ptr, spelling.len);
    LFS_AUTO(lfs_revision) revision = {.branch =
                                           lfs_span_is(spelling, "main") ? NULL : lfs_branch_from_component(component)};
    LFS_AUTO(lfs_ref_record) record = {0};
    uint64_t number;
    if (revision.branch)
        LFS_TRY(lfs_ref_read(&record, dataset, LFS_BRANCH, revision.branch, err));
    if (!version)
        LFS_TRY(lfs_dataset_fresh_head(&revision.version, dataset, revision.branch, err));
    else if (lfs_parse_u64(&number, lfs_span_str(version)))
        LFS_TRY(lfs_dataset_find_version(&revision.version, dataset, revision.branch, number, err));
    else
        return lfs_fail(err, ENOENT, "'%s' is not a version number", version);
    *out = LFS_MOVE(revision);
    return 0;
}

/* `path` is what follows branches/. */
static int resolve_branch_path(lfs_revision *out, lfs_dataset *dataset, const char *path, lfs_error *err)
{
    int result = resolve_on_branch(out, dataset, lfs_span_str(path), NULL, err);
    lfs_span name = lfs_span_of(path, strcspn(path, "/"));
    const char *version = lfs_after_prefix(path + name.len, "/versions/");
    if (result == -ENOENT && (version || strcmp(path + name.len, "/latest") == 0))
        return resolve_on_branch(out, dataset, name, version, err);
    return result;
}

static int resolve_name(lfs_revision *out, lfs_dataset *dataset, const char *ref, lfs_error *err)
{
    lfs_span main_name = lfs_span_str("main");
    const char *colon = strrchr(ref, ':');
    int result = resolve_on_branch(out, dataset, main_name, strcmp(ref, "main") == 0 ? NULL : ref, err);
    if (result == -ENOENT && !colon)
        result = lfs_tag_resolve(out, dataset, ref, err);
    if (result == -ENOENT && !colon)
        result = resolve_on_branch(out, dataset, lfs_span_str(ref), NULL, err);
    if (result == -ENOENT && colon)
        return resolve_on_branch(out, dataset, lfs_span_of(ref, (size_t)(colon - ref)), colon + 1, err);
    if (result == -ENOENT && strcmp(ref, "latest") == 0)
        return resolve_on_branch(out, dataset, main_name, NULL, err);
    if (result == -ENOENT)
        return lfs_fail(err, ENOENT, "%s has no version, tag or branch '%s'; `lancefs log` lists its history",
                        dataset->uri, ref);
    return result;
}

int lfs_revision_resolve(lfs_revision *out, lfs_dataset *dataset, const char *ref, lfs_error *err)
{
    LFS_AUTOFREE char *bare = lfs_strndup(ref, strlen(ref) - lfs_has_suffix(ref, "/"));
    const char *version = lfs_after_prefix(bare, "versions/");
    const char *tag = lfs_after_prefix(bare, "tags/");
    const char *branch = lfs_after_prefix(bare, "branches/");
    if (version)
        return resolve_on_branch(out, dataset, lfs_span_str("main"), version, err);
    if (tag)
        return lfs_tag_resolve(out, dataset, tag, err);
    if (branch)
        return resolve_branch_path(out, dataset, branch, err);
    return resolve_name(out, dataset, bare, err);
}

int lfs_revision_or_head(lfs_revision *out, lfs_dataset *dataset, const char *branch, const char *ref, lfs_error *err)
{
    return ref ? lfs_revision_resolve(out, dataset, ref, err)
               : resolve_on_branch(out, dataset, lfs_span_str(lfs_branch_label(branch)), NULL, err);
}
