#include "symbolize/normalized.h"

#include "locate/file_summary.h"
#include "symbolize/vma.h"

/* Past this many, the files that a batch did not use are closed. */
#define MOST_OPEN_FILES 256

struct normalized_entry {
    uint64_t address;
    uint64_t number;    /* the ELF address, the file offset, or the offset in `symbol` */
    uint64_t most_base; /* see st_module_takes_elf_addr */
    struct st_mapped_file *mapped;
    const char *module; /* without a mapped file, these two are the answer, with `reason` */
    const char *symbol;
    uint32_t reason;
    bool is_elf_addr;
};

struct normalized_source {
    struct symtrail_source base;
    ST_VEC(struct normalized_entry) records;
    struct st_arena texts; /* of the records */
    struct st_file_set file_set;
};

static struct st_query query_of(const struct normalized_entry *record)
{
    struct st_mapped_file *mapped = record->mapped;
    struct st_query query = {.elf_addr = record->number};
    query.reason = mapped ? st_mapped_file_open(mapped) : record->reason;
    if (!mapped || query.reason) {
        query.path =
            mapped && mapped->mapping.path.length ? mapped->mapping.path.text : record->module;
        return query;
    }

    if (record->is_elf_addr) {
        query.reason = st_cached_use(mapped->cached, &query.module);
    } else {
        query = st_query_of_file_offset(mapped, record->number);
    }
    if (query.module && !st_module_takes_elf_addr(query.module, record->most_base)) {
        query = (struct st_query){.reason = SYMTRAIL_MODULE_NOT_FOUND};
    }
    query.path = mapped->path;
    return query;
}

static void translate(struct symtrail_source *source, const uint64_t *numbers, size_t count,
                      uint32_t flags, struct st_query *queries)
{
    (void)flags;
    for (size_t i = 0; i < count; i++) {
        queries[i] = query_of(&((struct normalized_source *)source)->records.items[numbers[i]]);
    }
}

/* Results show the path that the process had, wherever the file was found. */
static void complete(struct symtrail_source *source, const uint64_t *numbers, size_t count,
                     struct symtrail_result *results)
{
    for (size_t i = 0; i < count; i++) {
        const struct normalized_entry *record =
            &((struct normalized_source *)source)->records.items[numbers[i]];
        const struct st_mapped_file *mapped = record->mapped;
        if (mapped && mapped->is_settled) {
            results[i].build_id = mapped->build_id_text;
            results[i].module =
                mapped->mapping.path.length ? mapped->mapping.path.text : results[i].module;
        } else if (record->symbol) {
            results[i].frame.function = results[i].symbol = record->symbol;
            results[i].offset = record->number;
        }
    }
}

static void close_source(struct symtrail_source *source)
{
    struct normalized_source *self = (struct normalized_source *)source;
    st_vec_free(&self->records);
    st_arena_free(&self->texts);
    st_file_set_free(&self->file_set);
    free(self);
}

static const struct st_source_ops ops = {
    .translate = translate,
    .complete = complete,
    .close = close_source,
};

static bool has_code(const struct st_file *file)
{
    struct st_error ignored;
    struct st_file_summary identity;
    return st_summarize_file(file, &identity, &ignored) && identity.has_content;
}

static struct st_file *open_file(void *context, const struct st_mapping *mapping,
                                 struct st_error *err)
{
    const struct st_settings *settings = context;
    struct st_file *file = st_find_mapped_file(settings, mapping, ST_INDEX_PREFERRED, err);
    if (file && mapping->build_id.size == 0 && !(mapping->code_checksum && has_code(file))) {
        st_warn(&settings->warner,
                "%s: it has no build id, so nothing shows that it is the build that ran",
                file->path);
    }
    return file;
}

struct symtrail_source *st_normalized_source_open(struct symtrail *symbolizer, struct st_error *err)
{
    struct normalized_source *self = st_source_new(symbolizer, &ops, sizeof *self, err);
    if (!self) {
        return NULL;
    }
    st_arena_init(&self->texts);
    st_file_set_init(&self->file_set, &symbolizer->cache,
                     &(struct st_file_opener){open_file, &symbolizer->settings, .warns = true});
    return &self->base;
}

static bool copy_text(struct st_arena *arena, struct st_slice content, const char **text)
{
    *text = content.text ? st_text_chars(st_text_new(arena, content)) : NULL;
    return *text || !content.text;
}

bool st_normalized_source_add(struct symtrail_source *source,
                              const struct st_normalized_record *from)
{
    struct normalized_source *self = (struct normalized_source *)source;
    struct normalized_entry record = {.address = from->address, .reason = from->reason};
    if (from->reason) {
        record.number = from->offset;
        return copy_text(&self->texts, from->module, &record.module) &&
               copy_text(&self->texts, from->symbol, &record.symbol) &&
               st_vec_push(&self->records, record);
    }

    record.is_elf_addr = from->has_elf_addr;
    record.number = from->has_elf_addr ? from->elf_addr : from->file_offset;
    record.most_base = from->elf_addr - st_min(from->file_offset, from->elf_addr);
    record.mapped = st_mapped_file_for(&self->file_set,
                                       &(struct st_mapping){.path = from->module,
                                                            .build_id = from->id,
                                                            .code_checksum = from->code_checksum});
    return record.mapped && st_vec_push(&self->records, record);
}

void st_normalized_source_clear(struct symtrail_source *source)
{
    struct normalized_source *self = (struct normalized_source *)source;
    size_t open_count = 0;
    ST_VEC_EACH (mapped, &self->file_set.files) {
        open_count += (*mapped)->cached != NULL;
    }
    if (open_count > MOST_OPEN_FILES) {
        ST_VEC_EACH (record, &self->records) {
            if (record->mapped) {
                record->mapped->is_needed = true;
            }
        }
        st_file_set_sweep(&self->file_set);
    }
    self->records.count = 0;
    st_arena_free(&self->texts);
    st_arena_init(&self->texts);
}

uint64_t st_normalized_source_address(const struct symtrail_source *source, size_t number)
{
    return ((const struct normalized_source *)source)->records.items[number].address;
}
