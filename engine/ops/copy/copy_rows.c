/* Each fragment is written by one thread, a column at a time. Rows in the table's order stream from the scanner to the
 * writer. In another order that would be a read for each value, so a stretch of ranks is gathered in the table's order
 * and then written in its own. Files are gathered as extents, and their bytes are never held. */
#include "engine/ops/copy/copy_rows.h"

#include <stdlib.h>

#include "engine/base/lock.h"
#include "engine/base/parallel.h"
#include "engine/base/text.h"
#include "engine/blob/data_writer.h"
#include "engine/edit/file_job.h"
#include "engine/ops/compact/candidates.h"
#include "engine/table/draft/draft_fragments.h"
#include "engine/table/draft/draft_schema.h"
#include "engine/table/scan/scan.h"
#include "engine/value/array_builder.h"

enum {
    BATCH_BYTES = 1 << 20,
    GATHERED_BYTES = 4 << 20
};

typedef struct {
    const lfs_selection *selection;
    uint64_t fragment_rows;
    LFS_VEC(const lfs_field *) columns;
    lfs_format_version format;
    lfs_progress *progress;
    pthread_mutex_t lock; /* for the rest */
    lfs_draft draft;
    lfs_data_file *files; /* one for each fragment */
    lfs_bitmap external_bases;
} row_copy;

static void row_copy_clear(row_copy *copy)
{
    lfs_free(copy->columns.items);
    lfs_draft_clear(&copy->draft);
    lfs_bitmap_clear(&copy->external_bases);
}

/* E2BIG if they are several, and too large to hold together. */
static int gather(lfs_array_builder *values, const lfs_row_set *rows, lfs_error *err)
{
    lfs_scan_field wanted = {.field = values->field, .mode = LFS_READ_EXTENTS};
    LFS_AUTO(lfs_scan) scan = {.rows = rows, .fields = &wanted, .field_count = 1, .batch_bytes = BATCH_BYTES};
    lfs_batch batch;
    while (LFS_TRY_NEXT(lfs_scan_next(&batch, &scan, err))) {
        for (size_t i = 0; i < batch.count; i++)
            lfs_array_builder_add(values, lfs_batch_value(&batch, 0, i));
        if (values->length > 1 && lfs_array_builder_bytes(values) > GATHERED_BYTES)
            return lfs_fail(err, E2BIG, "the rows are too large to gather");
    }
    return 0;
}

typedef struct {
    lfs_data_writer *writer;
    const lfs_snapshot *snapshot;
    const lfs_field *column;
    const uint64_t *order; /* the rows that are still to be written */
    size_t left;
    size_t stretch; /* how many to try at once */
} ordered_column;

static int write_stretch(ordered_column *pass, lfs_error *err)
{
    size_t count = LFS_MIN(pass->stretch, pass->left);
    LFS_AUTO(lfs_row_set) rows = lfs_row_set_of_rows(pass->snapshot, pass->order, count);
    LFS_AUTO(lfs_array_builder) gathered = lfs_array_builder_of(pass->column);
    int result = gather(&gathered, &rows, err);
    if (result == -E2BIG && gathered.length > 1) {
        pass->stretch = gathered.length / 2;
        return 0;
    }
    LFS_TRY(result);
    LFS_AUTO(lfs_arena) arena = {0};
    LFS_AUTOFREE uint64_t *rising = lfs_row_set_list(&rows);
    const lfs_array *values = lfs_array_builder_finish(&gathered, &arena);
    assert(values->length == count);
    for (size_t rank = 0; rank < count; rank++) {
        const uint64_t *row = bsearch(&pass->order[rank], rising, count, sizeof *rising, lfs_compare_u64);
        lfs_value_origin origin = {.snapshot = pass->snapshot, .row = *row};
        lfs_value value = lfs_value_at(values, (size_t)(row - rising));
        LFS_TRY(lfs_data_writer_add(pass->writer, pass->column, value, 1, &origin, err));
    }
    pass->order += count;
    pass->left -= count;
    if (lfs_array_builder_bytes(&gathered) < GATHERED_BYTES / 4)
        pass->stretch = 2 * count;
    return 0;
}

static int write_column(lfs_data_writer *writer, const lfs_field *column, const lfs_selection *selection,
                        uint64_t first, uint64_t count, lfs_error *err)
{
    if (!selection->order) {
        LFS_AUTO(lfs_row_set) rows = lfs_row_set_slice(&selection->rows, first, count);
        return lfs_data_writer_copy(writer, column, &rows, column, err);
    }
    ordered_column pass = {.writer = writer,
                           .snapshot = selection->snapshot,
                           .column = column,
                           .order = selection->order + first,
                           .left = count,
                           .stretch = count};
    while (pass.left)
        LFS_TRY(write_stretch(&pass, err));
    return 0;
}

static int write_fragment(size_t index, void *context, lfs_error *err)
{
    row_copy *copy = context;
    uint64_t first = index * copy->fragment_rows;
    uint64_t count = LFS_MIN(copy->fragment_rows, copy->selection->count - first);
    LFS_AUTOUNREF lfs_data_writer *writer = NULL;
    LFS_TRY(
        lfs_data_writer_open(&writer, &copy->draft.root, copy->format, copy->columns.items, copy->columns.count, err));
    LFS_EACH (column, &copy->columns)
        if (write_column(writer, *column, copy->selection, first, count, err) < 0)
            return lfs_error_wrap(err, "column %s", (*column)->path);

    LFS_LOCK_SCOPE(&copy->lock);
    lfs_data_file *file = &copy->files[index];
    LFS_TRY(lfs_data_writer_finish(file, writer, &copy->draft.arena, err));
    assert(file->rows == count);
    for (size_t i = 0; i < file->key_count; i++)
        lfs_draft_own_object(&copy->draft, file->keys[i]);
    LFS_EACH (ids, lfs_data_writer_external_bases(writer))
        lfs_bitmap_add(&copy->external_bases, ids->first, ids->last);
    lfs_progress_add(copy->progress, 1, file->message->size);
    return 0;
}

/* Takes the rows to be of the table's usual size. */
static uint64_t rows_per_fragment(const lfs_snapshot *snapshot)
{
    double row_bytes = 0;
    for (size_t i = 0; i < snapshot->fragment_count; i++) {
        const Pb__Fragment *fragment = snapshot->fragments[i].message;
        for (size_t f = 0; f < fragment->n_files; f++)
            row_bytes += (double)fragment->files[f]->size / (double)LFS_MAX(snapshot->physical_rows, 1);
    }
    uint64_t rows = LFS_FULL_FRAGMENT_ROWS;
    while (rows > 1 && !lfs_rows_fit_a_fragment(rows, rows * (uint64_t)LFS_MIN(row_bytes, UINT32_MAX)))
        rows /= 2;
    return rows;
}

int lfs_copy_rows_check(const lfs_selection *selection, lfs_error *err)
{
    const lfs_snapshot *source = selection->snapshot;
    LFS_EACH (part, &selection->rows.parts) {
        const lfs_field *column = lfs_fragment_unwritable_column(source, part->fragment, lfs_format_like(source));
        if (column)
            return lfs_reject(err, ENOTSUP, "column %s cannot be written in the table's file format", column->path);
    }
    return 0;
}

int lfs_copy_rows_write(lfs_copy_report *report, const lfs_selection *selection, lfs_dataset *destination,
                        lfs_progress *progress, lfs_error *err)
{
    const lfs_snapshot *source = selection->snapshot;
    LFS_AUTO(row_copy) copy = {.selection = selection,
                               .fragment_rows = rows_per_fragment(source),
                               .format = lfs_format_like(source),
                               .progress = progress,
                               .lock = PTHREAD_MUTEX_INITIALIZER};
    LFS_TRY(lfs_draft_begin_first(&copy.draft, destination, NULL, NULL, err));
    lfs_draft_describe_like(&copy.draft, source);
    /* The others are stored for none of these rows, and so are null without a file. */
    for (size_t i = 0; i < source->schema.column_count; i++)
        if (lfs_can_write(source->schema.columns[i], copy.format))
            LFS_PUSH(&copy.columns, source->schema.columns[i]);

    size_t fragment_count = (selection->count + copy.fragment_rows - 1) / copy.fragment_rows;
    copy.files = lfs_arena_alloc(&copy.draft.arena, fragment_count, sizeof *copy.files);
    lfs_progress_expect(progress, fragment_count, 0);
    size_t threads = lfs_store_threads(source->root.store, LFS_STREAMING);
    LFS_TRY(lfs_parallel(fragment_count, threads, write_fragment, &copy, err));
    for (size_t i = 0; i < fragment_count; i++) {
        lfs_new_fragment fragment = {.files = &copy.files[i].message, .file_count = 1, .rows = copy.files[i].rows};
        LFS_TRY(lfs_draft_add_fragment(NULL, &copy.draft, &fragment, err));
    }
    lfs_draft_take_bases(&copy.draft, source, &copy.external_bases);
    LFS_TRY(lfs_draft_publish(&copy.draft, err));
    *report = (lfs_copy_report){.head = lfs_draft_version(&copy.draft),
                                .versions = 1,
                                .rows = selection->count,
                                .has_external_blobs = copy.external_bases.count > 0};
    return 0;
}
