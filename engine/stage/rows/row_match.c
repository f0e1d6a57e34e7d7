/* An update deletes the rows that it changes and appends them again, and records nothing of which is which. So the rows
 * that left are held against those that arrived. A pair is accepted only if it is alone on both sides in having
 *
 * 1. its files and its values in the steady columns: those that hold the same values overall before and after, and
 *    that the update therefore did not set. This follows `id = id + 1`, where going by the key would be wrong;
 * 2. or its files and its key, as after an upsert;
 * 3. or its key, and then it must agree in all but its files. */
#include "engine/stage/rows/row_match.h"

#include "engine/table/scan/cell.h"
#include "engine/table/scan/scan.h"
#include "engine/tree/tree.h"

enum {
    SAMPLE_BYTES = 64 << 10 /* of a file: with its size, enough to tell it from the others */
};

typedef enum {
    BEFORE,
    AFTER,
} side;

typedef struct {
    uint64_t row;
    side side;
    lfs_row_match *match;                         /* of a row that was asked about */
    uint64_t key_hash, steady_hash, non_key_hash; /* of its values in those columns */
    uint64_t signature;                           /* of what the current pass compares */
    bool has_key, has_bytes, is_paired;
} candidate;

typedef struct {
    const lfs_field *fields[2];
} field_pair;

typedef LFS_VEC(field_pair) field_pairs;

typedef struct {
    lfs_tree *trees[2];
    lfs_row_set rows[2];
    LFS_VEC(candidate) candidates; /* at first in the order of the sides and their rows */
    size_t key_columns, changed_key_columns, steady_columns, changed_columns;
} matching;

typedef enum {
    BY_STEADY_COLUMNS,
    BY_KEY_AND_FILES,
    BY_KEY,
} pass;

/* What a signature has taken in so far. */
typedef enum {
    WITH_VALUES,
    WITH_SIZES,
    WITH_SAMPLES,
} depth;

static void matching_clear(matching *work)
{
    for (side which = BEFORE; which <= AFTER; which++) {
        lfs_row_set_clear(&work->rows[which]);
        lfs_unref(work->trees[which]);
    }
    lfs_free(work->candidates.items);
}

static const lfs_field *counterpart(const lfs_field *field, const lfs_snapshot *after)
{
    const lfs_field *other = lfs_schema_find(&after->schema, field->path);
    return other && strcmp(other->logical_type, field->logical_type) == 0 ? other : NULL;
}

static field_pairs scalar_columns(const lfs_snapshot *before, const lfs_snapshot *after)
{
    field_pairs pairs = {0};
    for (size_t i = 0; i < before->schema.field_count; i++) {
        const lfs_field *field = before->schema.fields[i];
        bool is_scalar = !field->child_count && field->type > LFS_TYPE_NULL && field->type != LFS_TYPE_STRUCT;
        if (!is_scalar || lfs_field_holds_bytes(field) || lfs_field_list_ancestor(field))
            continue;
        const lfs_field *other = counterpart(field, after);
        if (other)
            LFS_PUSH(&pairs, (field_pair){.fields = {field, other}});
    }
    return pairs;
}

int lfs_rows_have_same_scalars(bool *out, const lfs_snapshot *before, uint64_t from, const lfs_snapshot *after,
                               uint64_t to, lfs_error *err)
{
    LFS_AUTOFREE field_pairs pairs = scalar_columns(before, after);
    bool is_same = true;
    LFS_EACH (pair, &pairs) {
        LFS_AUTO(lfs_cell) old = {0}, new = {0};
        LFS_TRY(lfs_cell_read(&old, before, pair->fields[BEFORE], from, LFS_READ_VALUES, err));
        LFS_TRY(lfs_cell_read(&new, after, pair->fields[AFTER], to, LFS_READ_VALUES, err));
        is_same &= lfs_value_equal(lfs_cell_value(&old), lfs_cell_value(&new));
    }
    *out = is_same;
    return 0;
}

static bool is_key_column(const lfs_tree *tree, const lfs_field *field)
{
    const lfs_schema *schema = &tree->snapshot->schema;
    for (size_t i = 0; i < schema->field_count; i++)
        if (lfs_field_is_primary_key(schema->fields[i]))
            return lfs_field_is_primary_key(field);
    return lfs_rule_uses(&lfs_layout_for_rows(tree)->rule, field);
}

/* One hash for each row of a side, and 0 for a null. */
static int hash_column(uint64_t *hashes, const lfs_row_set *rows, const lfs_field *field, lfs_error *err)
{
    LFS_AUTO(lfs_scan) scan = {.rows = rows, .fields = &(lfs_scan_field){.field = field}, .field_count = 1};
    lfs_batch batch;
    while (LFS_TRY_NEXT(lfs_scan_next(&batch, &scan, err))) {
        for (size_t i = 0; i < batch.count; i++) {
            lfs_value value = lfs_batch_value(&batch, 0, i);
            *hashes++ = lfs_value_is_null(value) ? 0 : lfs_value_hash(value, 0) | 1;
        }
    }
    return 0;
}

static int add_column(matching *work, const field_pair *pair, lfs_error *err)
{
    size_t count = work->candidates.count;
    size_t departures = lfs_row_set_count(&work->rows[BEFORE]);
    LFS_AUTOFREE uint64_t *hashes = lfs_alloc(count, sizeof *hashes);
    LFS_TRY(hash_column(hashes, &work->rows[BEFORE], pair->fields[BEFORE], err));
    LFS_TRY(hash_column(hashes + departures, &work->rows[AFTER], pair->fields[AFTER], err));

    uint64_t sums[2] = {0};
    for (size_t i = 0; i < count; i++)
        sums[work->candidates.items[i].side] += hashes[i];
    bool is_steady = 2 * departures == count && sums[BEFORE] == sums[AFTER];
    bool is_key = is_key_column(work->trees[BEFORE], pair->fields[BEFORE]);
    work->key_columns += is_key;
    work->changed_key_columns += is_key && !is_steady;
    work->steady_columns += is_steady && sums[BEFORE];
    work->changed_columns += !is_steady;

    for (size_t i = 0; i < count; i++) {
        candidate *row = &work->candidates.items[i];
        uint64_t *hash = is_key ? &row->key_hash : &row->non_key_hash;
        *hash = lfs_hash_u64(hashes[i], *hash);
        row->has_key |= is_key && hashes[i];
        if (is_steady)
            row->steady_hash = lfs_hash_u64(hashes[i], row->steady_hash);
    }
    return 0;
}

static int add_file(candidate *row, const lfs_blob_address *address, depth next, lfs_error *err)
{
    LFS_AUTOUNREF lfs_blob *blob = NULL;
    int result = lfs_blob_open(&blob, address, err);
    if (result == -ENOENT || result == -EACCES) {
        row->signature = lfs_hash_u64((uint64_t)result, row->signature);
        return 0;
    }
    LFS_TRY(result);
    size_t length = next == WITH_SAMPLES ? LFS_MIN(blob->size, SAMPLE_BYTES) : 0;
    LFS_AUTOFREE uint8_t *sample = lfs_alloc(length, 1);
    if (length)
        LFS_TRY(lfs_blob_read(blob, (lfs_range){.length = length, .out = sample}, err));
    row->signature = lfs_hash(lfs_span_of(sample, length), lfs_hash_u64(blob->size, row->signature));
    row->has_bytes |= blob->size > 0;
    return 0;
}

static int add_files(const matching *work, candidate *row, depth next, lfs_error *err)
{
    const lfs_tree *before = work->trees[BEFORE];
    for (size_t i = 0; i < before->file_layout_count; i++) {
        const lfs_column *column = before->file_layouts[i].column;
        field_pair pair = {.fields = {column->leaf, counterpart(column->leaf, work->trees[AFTER]->snapshot)}};
        if (!pair.fields[AFTER] || lfs_column_is_list(column))
            continue;
        lfs_blob_address address = {
            .snapshot = work->trees[row->side]->snapshot, .leaf = pair.fields[row->side], .row = row->row};
        LFS_TRY(add_file(row, &address, next, err));
    }
    return 0;
}

/* A row that is removed and one that is added by the same commit are alone on their sides too, so being alone is not
 * enough: they must have something in common that tells a row. */
static bool is_convincing(const matching *work, pass current, const candidate *from, const candidate *to)
{
    if (current == BY_KEY)
        return from->has_key && from->non_key_hash == to->non_key_hash;
    if (current == BY_KEY_AND_FILES || (work->key_columns && !work->changed_key_columns))
        return from->has_key || from->has_bytes;
    if (work->key_columns)
        return work->changed_columns == work->changed_key_columns && (from->has_bytes || work->steady_columns);
    return from->has_bytes || (work->steady_columns && work->changed_columns <= 1);
}

static int by_signature(const void *a, const void *b)
{
    const candidate *first = a;
    const candidate *second = b;
    if (first->signature != second->signature)
        return LFS_COMPARE(first->signature, second->signature);
    if (first->side != second->side)
        return LFS_COMPARE(first->side, second->side);
    return LFS_COMPARE(first->row, second->row);
}

static int pair_within(const matching *work, pass current, depth reached, candidate *rows, size_t count,
                       lfs_error *err);

/* Files are read only to tell apart rows that are otherwise alike, and only where one of those was asked about. */
static int pair_alike(const matching *work, pass current, depth reached, candidate *rows, size_t count, lfs_error *err)
{
    bool is_wanted = false;
    for (size_t i = 0; i < count; i++)
        is_wanted |= rows[i].match && !rows[i].is_paired;
    if (!is_wanted || rows[count - 1].side != AFTER)
        return 0;
    if (current != BY_KEY && reached != WITH_SAMPLES) {
        for (size_t i = 0; i < count; i++)
            LFS_TRY(add_files(work, &rows[i], reached + 1, err));
        return pair_within(work, current, reached + 1, rows, count, err);
    }
    if (count == 2 && !rows[1].is_paired && is_convincing(work, current, &rows[0], &rows[1])) {
        rows[0].match->fate = LFS_ROW_FOUND;
        rows[0].match->to = rows[1].row;
        rows[0].is_paired = true;
        rows[1].is_paired = true;
    }
    return 0;
}

static int pair_within(const matching *work, pass current, depth reached, candidate *rows, size_t count, lfs_error *err)
{
    lfs_sort(rows, count, sizeof *rows, by_signature);
    for (size_t start = 0; start < count;) {
        size_t end = start + 1;
        while (end < count && rows[end].signature == rows[start].signature)
            end++;
        LFS_TRY(pair_alike(work, current, reached, rows + start, end - start, err));
        start = end;
    }
    return 0;
}

static int run_pass(matching *work, pass current, lfs_error *err)
{
    LFS_EACH (row, &work->candidates)
        row->signature = current == BY_STEADY_COLUMNS ? row->steady_hash : row->key_hash;
    return pair_within(work, current, WITH_VALUES, work->candidates.items, work->candidates.count, err);
}

static void list_candidates(matching *work, lfs_row_match *matches, size_t count)
{
    LFS_AUTO(lfs_map) asked = {0};
    for (size_t i = 0; i < count; i++)
        lfs_map_put(&asked, lfs_span_of(&matches[i].from, sizeof matches[i].from), &matches[i]);
    for (side which = BEFORE; which <= AFTER; which++) {
        LFS_EACH (part, &work->rows[which].parts) {
            LFS_EACH (interval, &part->offsets) {
                for (uint64_t offset = interval->first; offset <= interval->last; offset++) {
                    candidate row = {.row = part->fragment->first_row + offset, .side = which};
                    if (which == BEFORE)
                        row.match = lfs_map_get(&asked, lfs_span_of(&row.row, sizeof row.row));
                    LFS_PUSH(&work->candidates, row);
                }
            }
        }
    }
}

int lfs_match_rewritten_rows(lfs_row_match *matches, size_t count, lfs_place_index *before, lfs_place_index *after,
                             lfs_error *err)
{
    LFS_AUTO(matching) work = {0};
    if (!count)
        return 0;
    LFS_TRY(lfs_rows_stored_otherwise(&work.rows[AFTER], after->snapshot, before, err));
    bool has_arrivals = work.rows[AFTER].parts.count > 0;
    for (size_t i = 0; i < count; i++)
        matches[i].fate = has_arrivals ? LFS_ROW_UNSURE : LFS_ROW_GONE;
    if (!has_arrivals)
        return 0;

    LFS_TRY(lfs_rows_stored_otherwise(&work.rows[BEFORE], before->snapshot, after, err));
    LFS_TRY(lfs_tree_of(&work.trees[BEFORE], (lfs_snapshot *)before->snapshot, err));
    LFS_TRY(lfs_tree_of(&work.trees[AFTER], (lfs_snapshot *)after->snapshot, err));
    list_candidates(&work, matches, count);
    LFS_AUTOFREE field_pairs columns = scalar_columns(before->snapshot, after->snapshot);
    LFS_EACH (pair, &columns)
        LFS_TRY(add_column(&work, pair, err));

    bool changes_key_and_more = work.changed_key_columns && work.changed_columns > work.changed_key_columns;
    if (!changes_key_and_more)
        LFS_TRY(run_pass(&work, BY_STEADY_COLUMNS, err));
    if (!work.key_columns)
        return 0;
    LFS_TRY(run_pass(&work, BY_KEY_AND_FILES, err));
    return run_pass(&work, BY_KEY, err);
}
