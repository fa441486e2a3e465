/* One function's lines and inlined calls. */
#include <inttypes.h>

#include "base/sort.h"
#include "formats/go/pclntab.h"

#define PCDATA_INLINE_INDEX 2
#define FUNCDATA_INLINE_TREE 3
#define TREES_TRIED 64

/* What a table gives where it has nothing: no file, no line, no inlined call. */
#define NO_VALUE UINT32_MAX

struct go_inlined_call {
    uint32_t name;
    uint32_t parent_offset; /* of an instruction whose position is that of the call */
};

/* A function under description. Each table holds st_sort_item(offset, value from there on). */
struct go_function_body {
    const struct st_pclntab *table;
    const struct st_listed_function *function;
    struct st_go_function record;
    struct st_sketch *sketch;
    st_u64s *files;
    st_u64s *lines;
    st_u64s *calls;
    st_u64s *scopes; /* per node of the inline tree */
};

bool st_go_read_function(const struct st_pclntab *table, uint64_t place,
                         struct st_go_function *function)
{
    bool has_offsets = table->version >= ST_GO_1_18;
    unsigned field_size = st_pclntab_field_size(table);
    struct st_cursor in = st_pclntab_at(table, place, field_size);
    function->name = st_read_u32(&in);
    st_skip(&in, 8); /* args and deferreturn */
    function->sp_table = st_read_u32(&in);
    function->file_table = st_read_u32(&in);
    function->line_table = st_read_u32(&in);
    uint32_t pcdata_count = st_read_u32(&in);
    function->unit = st_read_u32(&in);
    st_skip(&in, table->version >= ST_GO_1_20 ? 5 : 1); /* startLine and funcID */
    function->flags = st_read_u8(&in);
    st_skip(&in, 1);
    uint8_t funcdata_count = st_read_u8(&in);

    struct st_cursor pcdata = st_read_block(&in, (uint64_t)pcdata_count * 4);
    st_skip(&pcdata, PCDATA_INLINE_INDEX * 4);
    function->call_table = st_read_u32(&pcdata);

    function->has_tree = funcdata_count > FUNCDATA_INLINE_TREE && function->call_table;
    if (function->has_tree) {
        uint64_t padding = -((uint64_t)(in.at - table->content.at) - table->start) % field_size;
        st_skip(&in, padding + FUNCDATA_INLINE_TREE * field_size);
        function->tree = st_read_sized(&in, field_size);
        function->has_tree = function->tree != (has_offsets ? UINT32_MAX : 0);
    }
    return !in.failed;
}

static bool read_call(const struct st_pclntab *table, const struct st_listed_function *function,
                      uint64_t tree, uint32_t index, struct go_inlined_call *call)
{
    uint64_t size = table->version >= ST_GO_1_20 ? 16 : 20;
    struct st_cursor in =
        st_lazy_section_block(table->trees, table->tree_base + tree + index * size, size);
    st_skip(&in, table->version >= ST_GO_1_20 ? 4 : 12);
    uint64_t name = table->names + st_read_u32(&in);
    call->name = (uint32_t)name;
    call->parent_offset = st_read_u32(&in);

    struct st_cursor before = st_pclntab_at(table, name - 1, 0);
    bool begins_name = name < table->units && (name == table->names || st_read_u8(&before) == 0);
    return !in.failed && begins_name && call->parent_offset < function->size;
}

bool st_go_trees_are_sound(const struct st_pclntab *table)
{
    size_t tried = 0;
    bool has_variety = false; /* zeros would pass for calls of the first function */
    ST_VEC_EACH (function, &table->function_list.functions) {
        struct st_go_function record;
        struct go_inlined_call call;
        if (!st_go_read_function(table, function->place, &record) || !record.has_tree) {
            continue;
        }
        if (!read_call(table, function, record.tree, 0, &call)) {
            return false;
        }
        has_variety |= call.name != table->names;
        if (++tried == TREES_TRIED) {
            break;
        }
    }
    return has_variety;
}

struct st_go_runs st_go_runs_at(const struct st_pclntab *table, uint32_t place)
{
    return (struct st_go_runs){.in = st_pclntab_at(table, table->runs, place),
                               .quantum = table->quantum,
                               .value = NO_VALUE};
}

/* A table is pairs of a zigzag step of the value and a number of instructions. */
bool st_go_next_run(struct st_go_runs *runs)
{
    uint32_t step = (uint32_t)st_read_uleb(&runs->in);
    if (runs->in.failed || (step == 0 && runs->has_begun)) {
        return false;
    }
    runs->has_begun = true;
    runs->value += step >> 1 ^ -(step & 1);
    runs->start = runs->end;
    runs->end += (uint64_t)(uint32_t)st_read_uleb(&runs->in) * runs->quantum;
    return true;
}

static bool decode(const struct go_function_body *body, uint32_t place, st_u64s *out,
                   struct st_error *err)
{
    struct st_go_runs runs = st_go_runs_at(body->table, place);
    out->count = 0;
    while (place && runs.end < body->function->size && st_go_next_run(&runs)) {
        if (!st_vec_push(out, st_sort_item((uint32_t)runs.start, runs.value))) {
            return st_fail_memory(err);
        }
    }

    uint32_t end = (uint32_t)st_min(runs.end, body->function->size);
    return (st_vec_push(out, st_sort_item(end, NO_VALUE)) || st_fail_memory(err)) &&
           (!runs.in.failed || st_fail(err, "a table is cut short"));
}

static uint32_t value_at(const st_u64s *table, uint32_t offset)
{
    size_t first = 0;
    for (size_t left = table->count; left > 1; left -= left / 2) {
        first += st_sort_key(table->items[first + left / 2]) <= offset ? left / 2 : 0;
    }
    return st_sort_payload(table->items[first]);
}

/* A function's file numbers count within its compilation unit. */
static uint32_t file_numbered(const struct go_function_body *body, uint32_t number)
{
    const struct st_pclntab *table = body->table;
    struct st_cursor in =
        st_pclntab_at(table, table->units, ((uint64_t)body->record.unit + number) * 4);
    uint64_t name = table->files + st_read_u32(&in);
    bool is_known = number != NO_VALUE && !in.failed && name < table->runs;
    return is_known ? st_sketch_file(body->sketch, 0, (uint32_t)name) : 0;
}

static uint32_t line_numbered(uint32_t value)
{
    return value == NO_VALUE ? 0 : value;
}

static void add_lines(const struct go_function_body *body)
{
    const uint64_t *file = body->files->items;
    const uint64_t *line = body->lines->items;
    while (file < st_vec_last(body->files) && line < st_vec_last(body->lines)) {
        st_sketch_line(
            body->sketch, body->function->elf_addr + st_max(st_sort_key(*file), st_sort_key(*line)),
            file_numbered(body, st_sort_payload(*file)), line_numbered(st_sort_payload(*line)));
        uint64_t next = st_min(st_sort_key(file[1]), st_sort_key(line[1]));
        file += st_sort_key(file[1]) == next;
        line += st_sort_key(line[1]) == next;
    }
    uint64_t end = st_max(st_sort_key(*file), st_sort_key(*line));
    st_sketch_line(body->sketch, body->function->elf_addr + end, 0, 0);
}

/* Makes the scopes of the tree's nodes up to `last`. A node comes after its parent. */
static bool add_scopes(const struct go_function_body *body, uint32_t last, struct st_error *err)
{
    for (uint32_t index = (uint32_t)body->scopes->count; index <= last; index++) {
        struct go_inlined_call call;
        if (!read_call(body->table, body->function, body->record.tree, index, &call)) {
            return st_fail(err, "inlined call %u is malformed", index);
        }
        uint32_t parent = value_at(body->calls, call.parent_offset);
        if (parent != NO_VALUE && parent >= index) {
            return st_fail(err, "inlined call %u comes before its caller", index);
        }

        uint32_t scope = st_sketch_call(
            body->sketch,
            parent == NO_VALUE ? body->sketch->scope : (uint32_t)body->scopes->items[parent],
            call.name, file_numbered(body, value_at(body->files, call.parent_offset)),
            line_numbered(value_at(body->lines, call.parent_offset)));
        if (!st_vec_push(body->scopes, scope)) {
            return st_fail_memory(err);
        }
    }
    return true;
}

static bool add_calls(const struct go_function_body *body, struct st_error *err)
{
    if (!decode(body, body->record.call_table, body->calls, err)) {
        return false;
    }
    body->scopes->count = 0;
    for (const uint64_t *run = body->calls->items; run < st_vec_last(body->calls); run++) {
        uint32_t index = st_sort_payload(*run);
        if (index == NO_VALUE) {
            continue;
        }
        if (!add_scopes(body, index, err)) {
            return false;
        }
        st_sketch_range(body->sketch, (uint32_t)body->scopes->items[index],
                        body->function->elf_addr + st_sort_key(*run),
                        st_sort_key(run[1]) - st_sort_key(*run));
    }
    return true;
}

bool st_go_describe(const struct st_function_list *function_list,
                    const struct st_listed_function *function, struct st_sketch *sketch,
                    struct st_error *err)
{
    struct go_function_body body = {
        .table = (const struct st_pclntab *)function_list,
        .function = function,
        .sketch = sketch,
        .files = &sketch->work[0],
        .lines = &sketch->work[1],
        .calls = &sketch->work[2],
        .scopes = &sketch->work[3],
    };
    bool ok = (st_go_read_function(body.table, function->place, &body.record) ||
               st_fail(err, "its record is cut short")) &&
              decode(&body, body.record.file_table, body.files, err) &&
              decode(&body, body.record.line_table, body.lines, err) &&
              (!body.record.has_tree || !body.table->trees || add_calls(&body, err));
    if (ok) {
        add_lines(&body);
    }
    return ok || st_fail_in(err, "the Go function at %#" PRIx64, function->elf_addr);
}
