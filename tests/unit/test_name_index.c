/* The name index, over the versions of a table on a disk. */
#include <criterion/criterion.h>

#include "engine/base/text.h"
#include "engine/edit/apply.h"
#include "engine/tree/index.h"
#include "engine/tree/names.h"
#include "engine/tree/tree.h"
#include "tests/unit/scratch.h"

static lfs_tree *tree;

typedef struct {
    char *added; /* paths with spaces between; one that starts with ! has no file */
    const char *removed;
} edit;

static void add_row(lfs_changes *changes, const char *name)
{
    static const lfs_content content = {.size = 1, .memory = "x"};
    const lfs_schema *schema = &changes->base->schema;
    const lfs_field *path = lfs_schema_find(schema, "path");
    lfs_row_change *row = lfs_changes_row(changes, LFS_NO_ROW, name);
    lfs_value value = lfs_value_of_bytes(path, lfs_span_str(name + (*name == '!')), &changes->arena);
    lfs_row_change_set(row, (lfs_cell_change){.field = path, .value = value});
    if (*name != '!')
        lfs_row_change_set(row, (lfs_cell_change){.field = lfs_schema_find(schema, "files"), .content = &content});
}

static lfs_entry look_up(const char *path)
{
    lfs_entry entry;
    MUST(lfs_layout_lookup(&entry, tree->file_layouts, path, &err));
    return entry;
}

static int build_edit(lfs_draft *draft, lfs_file_pool *pool, void *context, lfs_error *error)
{
    const edit *wanted = context;
    LFS_AUTO(lfs_changes) changes = {.base = draft->base};
    for (char *rest = wanted->added; rest;)
        add_row(&changes, strsep(&rest, " "));
    if (wanted->removed)
        lfs_changes_row(&changes, look_up(wanted->removed).row, wanted->removed)->removed = true;
    return lfs_changes_apply(draft, &changes, pool, error);
}

static void commit(const char *added, const char *removed)
{
    LFS_AUTOFREE char *copy = lfs_strdup(added);
    MUST(lfs_commit(&(uint64_t){0}, dataset, NULL, NULL, build_edit, &(edit){.added = copy, .removed = removed}, &err));
    lfs_unref(LFS_MOVE(tree));
    MUST(lfs_tree_open_head(&tree, dataset, NULL, &err));
}

typedef struct {
    const lfs_layout *layout;
    lfs_strings paths;
} walk;

/* Whatever is listed must be found under that name, and give it back. */
static int note_entry(const char *path, const lfs_entry *entry, void *context, lfs_error *error)
{
    walk *seen = context;
    LFS_AUTO(lfs_buf) again = {0};
    lfs_entry found;
    LFS_TRY(lfs_layout_lookup(&found, seen->layout, path, error));
    cr_assert(found.kind == entry->kind && found.row == entry->row, "%s", path);
    if (entry->kind == LFS_ENTRY_FILE) {
        LFS_TRY(lfs_layout_path_of_file(&again, seen->layout, entry, error));
        cr_assert_str_eq(lfs_buf_str(&again), path);
    }
    LFS_PUSH(&seen->paths, lfs_format("%s%s", path, entry->kind == LFS_ENTRY_DIRECTORY ? "/" : ""));
    return 0;
}

static lfs_strings paths_in(const lfs_layout *layout)
{
    walk seen = {.layout = layout};
    MUST(lfs_layout_walk(layout, "", note_entry, &seen, &err));
    lfs_strings_sort(&seen.paths);
    return seen.paths;
}

static void expect(const lfs_layout *layout, const char *expected)
{
    LFS_AUTO(lfs_strings) paths = paths_in(layout);
    LFS_AUTO(lfs_buf) text = {0};
    LFS_EACH (path, &paths)
        lfs_buf_printf(&text, "%s%s", text.len ? " " : "", *path);
    cr_assert_str_eq(lfs_buf_str(&text), expected);
}

static lfs_index *open_index(void)
{
    lfs_index *index;
    MUST(lfs_index_open(&index, tree->file_layouts, LFS_INDEX_FILES, &err));
    return index;
}

static void add_numbered(const char *prefix, size_t count)
{
    LFS_AUTO(lfs_buf) names = {0};
    for (size_t i = 0; i < count; i++)
        lfs_buf_printf(&names, "%s%s%zu", i ? " " : "", prefix, i);
    commit(lfs_buf_str(&names), NULL);
}

static void finish(void)
{
    lfs_unref(tree);
    remove_table();
}

TestSuite(name_index, .init = make_table, .fini = finish);

Test(name_index, a_directory_keeps_a_name_and_then_the_first_row)
{
    commit("a.jpg d a.jpg a~2.jpg d/e", NULL);
    expect(tree->file_layouts, "a.jpg a~2.jpg a~2~2.jpg d/ d/e d~1");
    cr_assert_eq(look_up("a~2.jpg").row, 3);
    cr_assert_eq(look_up("a~0.jpg").kind, LFS_ENTRY_NONE);
    commit(NULL, "d/e");
    commit(NULL, "a.jpg");
    expect(tree->file_layouts, "a.jpg a~2.jpg d");
    cr_assert_eq(look_up("a.jpg").row, 2);
}

Test(name_index, a_row_with_no_file_is_found_but_takes_no_name_from_one_that_has)
{
    commit("!a.jpg a.jpg a.png !b.jpg", NULL);
    expect(tree->file_layouts, "a.jpg a.png");
    expect(lfs_tree_column_layout(tree, "path"), "a.txt a~0.txt a~2.txt b.txt");
    uint64_t rows[2];
    MUST(lfs_layout_rows_named(rows, tree->file_layouts, "a.jpg", &err));
    cr_assert(rows[0] == 0 && rows[1] == 1);
    MUST(lfs_layout_find_fileless_row(rows, tree->file_layouts, "b.jpg", &err));
    cr_assert_eq(rows[0], 3);
}

Test(name_index, a_small_commit_keeps_the_chunk_of_a_large_table_and_names_clash_across_chunks)
{
    add_numbered("d/", 3000);
    LFS_AUTOUNREF lfs_index *before = open_index();
    commit("d/7 d/new", "d/8");
    LFS_AUTOUNREF lfs_index *after = open_index();
    cr_assert_eq(after->chunks.count, 2);
    cr_assert_eq(after->chunks.items[0].chunk, before->chunks.items[0].chunk);
    cr_assert_eq(look_up("d/7").row, 7);
    cr_assert_eq(look_up("d/7~3000").row, 3000);
    cr_assert_eq(look_up("d/8").kind, LFS_ENTRY_NONE);
    LFS_AUTO(lfs_strings) paths = paths_in(tree->file_layouts);
    cr_assert_eq(paths.count, 1 + 3001);
}

Test(name_index, many_commits_leave_few_chunks_and_every_row_one_name)
{
    static const char *const names[] = {"a", "b", "a/a", "a/b", "a/a/a", "a~3", "b/c"};
    unsigned seed = 12;
    size_t rows = 0;
    for (size_t version = 0; version < 60; version++) {
        LFS_AUTO(lfs_strings) before = tree ? paths_in(tree->file_layouts) : (lfs_strings){0};
        const char *removed = before.count ? before.items[(size_t)rand_r(&seed) % before.count] : "/";
        bool removes = version % 3 == 2 && !lfs_has_suffix(removed, "/");
        commit(names[(size_t)rand_r(&seed) % LFS_COUNT(names)], removes ? removed : NULL);
        rows += !removes;
        LFS_AUTO(lfs_strings) paths = paths_in(tree->file_layouts);
        size_t files = 0;
        for (size_t i = 0; i < paths.count; i++) {
            files += !lfs_has_suffix(paths.items[i], "/");
            cr_assert(!i || strcmp(paths.items[i - 1], paths.items[i]) != 0);
        }
        cr_assert_eq(files, rows);
        LFS_AUTOUNREF lfs_index *index = open_index();
        cr_assert_leq(index->chunks.count, 4);
    }
}
