/* Plans for a small table on a disk. An edit is written NAME=BYTES to put a file there, with <OLD after it if it was
 * renamed from OLD, or <?OLD if it took the place of the file that was; -NAME to remove one; and NAME/ for an empty
 * directory. A plan is written as its actions, each with the stored row that it changes. */
#include <criterion/criterion.h>
#include <sys/stat.h>

#include "engine/base/text.h"
#include "engine/edit/apply.h"
#include "engine/edit/commit.h"
#include "engine/edit/plan.h"
#include "tests/unit/scratch.h"

static lfs_file_edit parse_edit(const lfs_layout *layout, char *text, lfs_arena *arena)
{
    lfs_file_edit edit = {.layout = layout, .kind = LFS_EDIT_FILE, .has_mode = true, .mode = S_IFREG | 0644};
    if (*text == '-') {
        edit.kind = LFS_EDIT_REMOVE;
        text++;
    } else if (lfs_has_suffix(text, "/")) {
        edit.kind = LFS_EDIT_EMPTY_DIRECTORY;
        edit.mode = S_IFDIR | 0755;
        text[strlen(text) - 1] = '\0';
    }
    edit.path = strsep(&text, "=");
    edit.label = edit.path;
    if (edit.kind != LFS_EDIT_FILE)
        return edit;
    const char *bytes = strsep(&text, "<");
    lfs_content *content = lfs_arena_alloc(arena, 1, sizeof *content);
    *content = (lfs_content){.size = strlen(bytes), .memory = bytes};
    edit.content = content;
    if (text) {
        lfs_entry origin;
        edit.origin_is_inherited = *text == '?';
        edit.origin = text + edit.origin_is_inherited;
        MUST(lfs_layout_lookup(&origin, layout, edit.origin, &err));
        edit.origin_row = origin.row;
    }
    return edit;
}

static void make_plan(lfs_plan *plan, const char *text)
{
    lfs_arena *arena = &plan->changes.arena;
    lfs_file_edit *edits = lfs_arena_alloc(arena, strlen(text), sizeof *edits);
    size_t count = 0;
    for (char *rest = lfs_arena_str(arena, lfs_span_str(text)); rest; count++)
        edits[count] = parse_edit(plan->tree->file_layouts, strsep(&rest, " "), arena);
    MUST(lfs_plan_build(plan, edits, count, &err));
}

static int build_version(lfs_draft *draft, lfs_file_pool *pool, void *edits, lfs_error *error)
{
    LFS_AUTOUNREF lfs_tree *tree = NULL;
    LFS_TRY(lfs_tree_of(&tree, draft->base, error));
    LFS_AUTO(lfs_plan) plan = {.tree = tree};
    make_plan(&plan, edits);
    return lfs_changes_apply(draft, &plan.changes, pool, error);
}

static void start(void)
{
    make_table();
    char edits[] = "a.wav=1 b.wav=2 b.txt=3 d/x=4 empty/";
    MUST(lfs_commit(&(uint64_t){0}, dataset, NULL, NULL, build_version, edits, &err));
}

TestSuite(plan, .init = start, .fini = remove_table);

static void expect_plan(const char *edits, const char *expected)
{
    static const char *const kinds[] = {"add", "modify", "rename", "remove"};
    LFS_AUTOUNREF lfs_tree *tree = NULL;
    MUST(lfs_tree_open_head(&tree, dataset, NULL, &err));
    LFS_AUTO(lfs_plan) plan = {.tree = tree};
    LFS_AUTO(lfs_buf) text = {0};
    make_plan(&plan, edits);
    LFS_EACH (action, &plan.actions) {
        lfs_buf_printf(&text, "%s %s", kinds[action->kind], action->edit->path);
        if (action->row->row != LFS_NO_ROW)
            lfs_buf_printf(&text, "@%" PRIu64, action->row->row);
        lfs_buf_add_str(&text, action->writes_content ? "*, " : ", ");
    }
    LFS_EACH (blocker, &plan.blockers)
        lfs_buf_printf(&text, "blocked %s, ", blocker->label);
    lfs_buf_printf(&text, "rows +%" PRIu64 " ~%" PRIu64 " -%" PRIu64, plan.rows.added, plan.rows.changed,
                   plan.rows.removed);
    cr_expect_str_eq(lfs_buf_str(&text), expected, "%s gives %s", edits, lfs_buf_str(&text));
}

Test(plan, a_name_keeps_its_row_and_what_is_stored_already_is_not_written)
{
    expect_plan("a.wav=1 b.wav=new c=3", "modify b.wav@1*, add c*, rows +1 ~1 -0");
    expect_plan("b.wav=1<a.wav -a.wav", "modify b.wav@1*, remove a.wav@0, rows +0 ~1 -1");
    expect_plan("a.wav=2<b.wav b.wav=1<a.wav", "modify a.wav@0*, modify b.wav@1*, rows +0 ~2 -0");
}

Test(plan, a_rename_is_followed_by_its_own_file_before_one_that_took_its_place)
{
    expect_plan("z=1<a.wav -a.wav", "rename z@0, rows +0 ~1 -0");
    expect_plan("y=new<?a.wav z=1<a.wav -a.wav", "add y*, rename z@0, rows +1 ~1 -0");
    expect_plan("y=new<?a.wav -a.wav", "rename y@0*, rows +0 ~1 -0");
    expect_plan("a.wav~=1<a.wav a.wav=saved", "add a.wav~*, modify a.wav@0*, rows +1 ~1 -0");
}

Test(plan, converting_needs_a_stem_that_no_other_file_has)
{
    expect_plan("a.flac=new -a.wav", "rename a.flac@0*, rows +0 ~1 -0");
    expect_plan("b.flac=new -b.wav", "add b.flac*, remove b.wav@1, rows +1 ~0 -1");
    expect_plan("a.flac=1 a.mp3=2 -a.wav", "add a.flac*, add a.mp3*, remove a.wav@0, rows +2 ~0 -1");
    expect_plan("d/a.flac=new -a.wav", "add d/a.flac*, remove a.wav@0, rows +1 ~0 -1");
}

Test(plan, an_empty_directory_is_a_row_that_gives_way_to_a_moved_file)
{
    expect_plan("d/", "rows +0 ~0 -0");
    expect_plan("d/ -d/x", "add d, remove d/x@3, rows +1 ~0 -1");
    expect_plan("empty=1<a.wav -a.wav", "rename empty@0, rows +0 ~1 -1");
    expect_plan("z=1<a.wav a.wav/", "rename z@0, add a.wav, rows +1 ~1 -0");
}

Test(plan, what_the_table_cannot_hold_blocks_only_its_own_file)
{
    expect_plan("d=1 a.wav/x=2 \xff=3 c=4 c=5",
                "add c*, blocked c, blocked d, blocked a.wav/x, blocked \xff, rows +1 ~0 -0");
    expect_plan("d=1 -d/x a.wav/x=2 -a.wav", "add d*, add a.wav/x*, remove d/x@3, remove a.wav@0, rows +2 ~0 -2");
}
