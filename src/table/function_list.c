#include "table/function_list.h"

#define UNIT_FUNCTIONS 16

/* A key is a function's number times this, which is roughly the bytes of its description. */
#define KEY_SCALE 512

/* Functions that lie further apart than this are taken to be in different sections. */
#define MAX_GAP (64 * ST_KIB)

/* A symbol without a size that nothing follows closely reaches the end of such a page. */
#define PAGE (4 * ST_KIB)

static uint32_t clamp(const struct st_sketch *sketch, uint64_t elf_addr)
{
    uint64_t start = sketch->function->elf_addr;
    return sketch->offset + (uint32_t)st_min(st_max(elf_addr, start) - start, sketch->size);
}

static st_string_ref string_ref(uint32_t offset)
{
    return offset ? st_string_at(ST_STRINGS_MAIN, offset) : 0;
}

uint32_t st_sketch_file(struct st_sketch *sketch, uint32_t directory, uint32_t name)
{
    uint64_t key = (uint64_t)directory << 32 | name;
    uint32_t file = (uint32_t)st_map_get(&sketch->files, key);
    if (!file && name) {
        file = st_builder_add_file(sketch->builder, 0, string_ref(directory), string_ref(name));
        sketch->builder->out_of_memory |= !file || !st_map_put(&sketch->files, key, file);
    }
    return file;
}

void st_sketch_line(struct st_sketch *sketch, uint64_t elf_addr, uint32_t file, uint32_t line)
{
    struct st_builder *builder = sketch->builder;
    struct st_builder_row row = {.start = clamp(sketch, elf_addr), .file = file};
    row.line = file ? line : 0;
    if (builder->rows.count == sketch->first_row ||
        st_vec_last(&builder->rows)->start < row.start) {
        builder->out_of_memory |= !st_vec_push(&builder->rows, row);
    } else if (st_vec_last(&builder->rows)->start == row.start) {
        *st_vec_last(&builder->rows) = row;
    }
}

static uint32_t function_named(struct st_sketch *sketch, uint32_t name)
{
    uint32_t function = (uint32_t)st_map_get(&sketch->functions, name);
    if (!function) {
        struct st_builder_function made = {.values[ST_FUNCTION_NAME] = string_ref(name)};
        function = st_builder_add_function(sketch->builder, &made);
        sketch->builder->out_of_memory |=
            !function || !st_map_put(&sketch->functions, name, function);
    }
    return function;
}

static uint32_t add_scope(struct st_sketch *sketch, const struct st_builder_scope *scope)
{
    sketch->builder->out_of_memory |= !st_vec_push(&sketch->builder->scopes, *scope);
    return (uint32_t)sketch->builder->scopes.count - 1;
}

uint32_t st_sketch_call(struct st_sketch *sketch, uint32_t parent, uint32_t name, uint32_t file,
                        uint32_t line)
{
    struct st_builder_scope scope = {.values = {
                                         [ST_SCOPE_PARENT] = parent,
                                         [ST_SCOPE_FUNCTION] = function_named(sketch, name),
                                         [ST_SCOPE_CALL_FILE] = file,
                                         [ST_SCOPE_CALL_LINE] = line,
                                     }};
    return add_scope(sketch, &scope);
}

void st_sketch_range(struct st_sketch *sketch, uint32_t scope, uint64_t elf_addr, uint64_t size)
{
    uint64_t end = elf_addr + st_min(size, UINT64_MAX - elf_addr);
    st_builder_add_range(sketch->builder, clamp(sketch, elf_addr), clamp(sketch, end), scope);
}

/* How many of a function's bytes a layout holds in one run, and where. */
static uint32_t place_in(const struct st_layout *layout, const struct st_listed_function *function,
                         uint32_t *offset)
{
    struct st_span span = st_layout_span(layout, function->elf_addr);
    uint64_t distance = function->elf_addr - span.elf_addr;
    if (span.mask && distance < span.last) {
        *offset = span.offset + (uint32_t)distance;
        return (uint32_t)st_min(function->size ? function->size : UINT32_MAX, span.last - distance);
    }
    return 0;
}

static bool sketch_function(const struct st_function_list *function_list,
                            const struct st_listed_function *function, const struct st_cu_job *job,
                            struct st_error *err)
{
    struct st_sketch *sketch = job->scratch;
    uint32_t entry;
    sketch->function = function;
    sketch->first_row = job->builder->rows.count;
    sketch->size = place_in(&job->layout, function, &sketch->offset);
    if (sketch->size == 0 || !place_in(&function_list->reader.code->layout, function, &entry)) {
        return true;
    }

    struct st_builder_scope scope = {
        .values = {
            [ST_SCOPE_FUNCTION] = function_named(sketch, function->name),
            [ST_SCOPE_ENTRY_PC] = st_scope_entry_pc(entry, true),
        }};
    sketch->scope = add_scope(sketch, &scope);
    st_sketch_range(sketch, sketch->scope, function->elf_addr, sketch->size);
    if (!function_list->describe(function_list, function, sketch, err)) {
        return false;
    }
    st_sketch_line(sketch, UINT64_MAX, 0, 0);
    st_builder_end_sequence(job->builder, sketch->first_row, 0, 0);
    return true;
}

static bool build(struct st_reader *reader, const struct st_cu_job *job, struct st_table *table,
                  struct st_error *err)
{
    const struct st_function_list *function_list = (struct st_function_list *)reader;
    struct st_sketch *sketch = job->scratch;
    sketch->builder = job->builder;
    if (job->builder->out_of_memory || !st_map_reset(&sketch->files, UNIT_FUNCTIONS) ||
        !st_map_reset(&sketch->functions, UNIT_FUNCTIONS)) {
        return st_fail_memory(err);
    }

    size_t first = job->key / KEY_SCALE;
    for (size_t i = first; i < st_min(first + UNIT_FUNCTIONS, function_list->functions.count);
         i++) {
        const struct st_listed_function *function = &function_list->functions.items[i];
        if (function->place && !sketch_function(function_list, function, job, err)) {
            return false;
        }
    }
    return st_builder_flatten(job->builder, err) &&
           st_builder_finish(job->builder, reader->arena, table, err);
}

static bool list(struct st_reader *reader, enum st_tier tier, struct st_listing *out)
{
    const struct st_function_list *function_list = (struct st_function_list *)reader;
    out->end_key = function_list->functions.count * KEY_SCALE;
    bool ok = true;
    for (size_t i = 0; ok && tier == ST_TIER_INDEXED && i < function_list->functions.count; i++) {
        const struct st_listed_function *function = &function_list->functions.items[i];
        struct st_claim claim = {.key = (i - i % UNIT_FUNCTIONS) * KEY_SCALE};
        uint32_t size =
            function->place ? place_in(&reader->code->layout, function, &claim.start) : 0;
        claim.end = claim.start + size;
        ok = (i % UNIT_FUNCTIONS != 0 || st_vec_push(&out->keys, claim.key)) &&
             (size == 0 || st_vec_push(&out->claims, claim));
    }
    return ok;
}

static void free_sketch(void *scratch)
{
    struct st_sketch *sketch = scratch;
    for (size_t i = 0; i < ST_COUNT(sketch->work); i++) {
        st_vec_free(&sketch->work[i]);
    }
    st_map_free(&sketch->files);
    st_map_free(&sketch->functions);
}

static void close_function_list(struct st_reader *reader)
{
    struct st_function_list *function_list = (struct st_function_list *)reader;
    if (function_list->close) {
        function_list->close(function_list);
    }
    st_vec_free(&function_list->functions);
}

static const struct st_reader_ops ops = {
    .scratch_size = sizeof(struct st_sketch),
    .free_scratch = free_sketch,
    .list = list,
    .build = build,
    .close = close_function_list,
};

void st_function_list_init(struct st_function_list *function_list, const char *path,
                           const struct st_module_code *code, struct st_arena *arena,
                           const struct st_warner *warner)
{
    function_list->reader = (struct st_reader){.ops = &ops,
                                               .path = path,
                                               .code = code,
                                               .arena = arena,
                                               .warner = warner,
                                               .is_partial = true};
}

/* Places ascend as the functions are listed, and bare symbols go last. */
static int compare_functions(const void *left, const void *right)
{
    const struct st_listed_function *a = left;
    const struct st_listed_function *b = right;
    return st_compare(a->elf_addr, b->elf_addr) ?: st_compare(a->place - 1, b->place - 1) ?: st_compare(a->name, b->name);
}

void st_function_list_finish(struct st_function_list *function_list)
{
    struct st_listed_function *functions = function_list->functions.items;
    function_list->reader.strings[ST_STRINGS_MAIN] = function_list->names;
    for (size_t i = 1; i < function_list->functions.count; i++) {
        if (functions[i - 1].elf_addr >= functions[i].elf_addr) {
            qsort(functions, function_list->functions.count, sizeof *functions, compare_functions);
            break;
        }
    }

    struct st_listed_function *before = NULL;
    ST_VEC_EACH (function, &function_list->functions) {
        if (function->size == 0 || (before && before->elf_addr == function->elf_addr)) {
            function->place = 0;
        }
        if (function->place && before) {
            before->size = (uint32_t)st_min(before->size, function->elf_addr - before->elf_addr);
        }
        before = function->place ? function : before;
    }
}

bool st_function_list_add_regions(const struct st_function_list *function_list, st_regions *regions)
{
    uint64_t start = 0;
    uint64_t end = 0;
    ST_VEC_EACH (function, &function_list->functions) {
        uint64_t elf_addr = function->elf_addr;
        if (start == end || (elf_addr > end && elf_addr - end > MAX_GAP)) {
            if (!st_regions_add(regions, start, end - start)) {
                return false;
            }
            start = end = elf_addr;
        }
        uint64_t size = function->size ? function->size : PAGE - elf_addr % PAGE;
        end = st_max(end, elf_addr + st_min(size, UINT64_MAX - elf_addr));
    }
    return st_regions_add(regions, start, end - start);
}

bool st_function_list_add_symbols(const struct st_function_list *function_list, uint8_t source,
                                  st_symbols *symbols)
{
    if (!st_vec_reserve(symbols, function_list->functions.count)) {
        return false;
    }
    ST_VEC_EACH (function, &function_list->functions) {
        struct st_symbol symbol = {.name = function->name, .source = source};
        uint32_t size = place_in(&function_list->reader.code->layout, function, &symbol.start);
        symbol.end = symbol.start + size;
        symbol.flags = function->size ? 0 : ST_SYMBOL_UNSIZED;
        if (size > 0) {
            symbols->items[symbols->count++] = symbol;
        }
    }
    return true;
}
