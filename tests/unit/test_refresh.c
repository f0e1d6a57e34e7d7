/* How soon a mount shows another program's commit. Two sources on one directory stand for the two programs. */
#include <criterion/criterion.h>

#include "engine/base/clock.h"
#include "engine/table/draft/draft.h"
#include "fs/vfs/vfs.h"
#include "tests/unit/scratch.h"

#define START (1000 * LFS_SECOND)

static lfs_source *ours;
static lfs_vfs *vfs;

static void mount_with(lfs_options options)
{
    static const lfs_vfs_config config;
    lfs_clock_pin(START);
    make_table();
    options.state_dir = directory;
    MUST(lfs_source_open(&ours, directory, &options, &err));
    MUST(lfs_vfs_new(&vfs, ours, &config, &err));
}

static void unmount(void)
{
    lfs_vfs_free(vfs);
    lfs_unref(ours);
    remove_table();
}

TestSuite(refresh, .fini = unmount);

static void commit_elsewhere(void)
{
    LFS_AUTOUNREF lfs_snapshot *head = NULL;
    LFS_AUTO(lfs_draft) draft = {0};
    cr_assert_eq(lfs_snapshot_open_head(&head, dataset, NULL, &err), 0);
    MUST(lfs_draft_begin(&draft, head, "Elsewhere", &err));
    MUST(lfs_draft_publish(&draft, &err));
}

/* `valid_for` is how long the kernel may keep the answer, which must not outlast the interval. */
static void expect_latest(const char *target, int64_t valid_for)
{
    char text[32] = {0};
    lfs_vfs_entry entry;
    MUST(lfs_vfs_lookup(&entry, &(lfs_call){vfs, LFS_ROOT_ID}, "latest", &err));
    cr_assert_eq(lfs_vfs_read(&(lfs_call){vfs, entry.id}, &(lfs_range){0, sizeof text - 1, text}, &err), 0);
    cr_expect_str_eq(text, target);
    cr_expect_eq(entry.valid_for, valid_for);
    lfs_vfs_forget(vfs, entry.id, 1);
}

Test(refresh, a_commit_shows_when_the_interval_has_passed)
{
    mount_with((lfs_options){.has_refresh = true, .refresh = 30 * LFS_SECOND});
    expect_latest("versions/1", 30 * LFS_SECOND);
    commit_elsewhere();
    lfs_clock_pin(START + 30 * LFS_SECOND - 1);
    expect_latest("versions/1", 1);
    lfs_clock_pin(START + 30 * LFS_SECOND);
    expect_latest("versions/2", 30 * LFS_SECOND);
}

Test(refresh, the_interval_on_a_disk_is_one_second)
{
    mount_with((lfs_options){0});
    expect_latest("versions/1", LFS_SECOND);
    commit_elsewhere();
    expect_latest("versions/1", LFS_SECOND);
    lfs_clock_pin(START + LFS_SECOND);
    expect_latest("versions/2", LFS_SECOND);
}

Test(refresh, zero_checks_on_each_use)
{
    mount_with((lfs_options){.has_refresh = true});
    expect_latest("versions/1", 0);
    commit_elsewhere();
    expect_latest("versions/2", 0);
}
