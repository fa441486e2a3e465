#include "tools/crash/resolve/resolve.h"

#include "base/path.h"
#include "formats/elf/code.h"
#include "symbolize/query_source.h"
#include "tools/crash/log/pattern.h"
#include "tools/crash/resolve/candidates.h"
#include "tools/crash/resolve/elf_address.h"
#include "tools/crash/resolve/file_names.h"
#include "tools/crash/resolve/signal_frames.h"
#include "tools/crash/resolve/validate.h"

static void classify(struct st_crash_file *file)
{
    file->is_libc = st_is_libc_path(file->path);
    if (file->path[0] == '[' || file->path[0] == '<' || st_is_vdso_path(file->path)) {
        file->reason = SYMTRAIL_ANONYMOUS;
    }
}

/* The map has a file's real path, where a frame may have a relative one or a link. */
static void attach_to_mapping(struct st_parsed_crash *parsed, struct st_raw_frame *raw,
                              uint64_t address)
{
    uint32_t number = st_mapping_at(parsed, address);
    if (number) {
        const struct st_crash_file *named = st_file_of(parsed, raw);
        raw->mapping = number;
        raw->file = parsed->mappings.items[number - 1].file;
        struct st_crash_file *mapped = st_file_of(parsed, raw);
        if (named && mapped && named != mapped) {
            mapped->alias = named->path;
        }
    }
}

/* glibc gives no path in a static program, and none for an address that is in no file. */
static bool is_in_no_file(const struct st_parsed_crash *parsed, const struct st_raw_frame *raw,
                          const struct st_module *program)
{
    if (raw->kind != ST_RAW_ELF || !raw->file || st_file_of(parsed, raw)->path[0]) {
        return false;
    }

    uint32_t offset;
    if (program && program->elf && program->elf->type == ET_EXEC &&
        st_layout_find(&program->code.layout, raw->offset, &offset)) {
        return false;
    }
    ST_VEC_EACH (file, &parsed->files) {
        if (file->path[0] && !st_is_vdso_path(file->path)) {
            return true;
        }
    }
    return false;
}

static void attach_frame(struct st_parsed_crash *parsed, size_t index,
                         const struct st_module *program)
{
    struct st_raw_frame *raw = &parsed->raw_frames.items[index];
    if (raw->kind == ST_RAW_RUNTIME || raw->kind == ST_RAW_FILE) {
        attach_to_mapping(parsed, raw, parsed->crash.frames.items[index].address);
    } else if (is_in_no_file(parsed, raw, program)) {
        raw->file = ST_NO_CRASH_FILE;
    }

    struct st_crash_file *file = raw->kind == ST_RAW_NONE ? NULL : st_file_of(parsed, raw);
    if (file) {
        if (!file->last_frame) {
            classify(file);
        }
        file->is_from_backtrace |=
            raw->is_return && (raw->kind == ST_RAW_ELF || raw->kind == ST_RAW_SYMBOL);
        raw->previous = file->last_frame;
        file->last_frame = (uint32_t)index + 1;
    }
}

static void link_neighbours(struct st_parsed_crash *parsed)
{
    ST_VEC_EACH (thread, &parsed->crash.threads) {
        size_t end = thread->first_frame + thread->frame_count;
        for (size_t i = st_max(thread->first_frame + 1, parsed->resolved); i < end; i++) {
            parsed->raw_frames.items[i].has_callee = parsed->raw_frames.items[i - 1].has_caller =
                true;
        }
    }
}

struct file_validation {
    struct st_parsed_crash *parsed;
    const struct st_crash_file *file;
};

/* Another loaded file of the same name, which the module could be just as well. */
static const struct st_crash_file *find_lookalike(const struct file_validation *validation,
                                                  struct st_module *module)
{
    struct st_slice path = st_untyped_slice(validation->file->path);
    struct st_slice found = st_untyped_slice(module->path);
    unsigned closeness = st_path_shared_tail(path, found);
    if (st_slice_equal(path, found)) {
        return NULL;
    }

    struct st_library_candidate candidate = {module};
    ST_VEC_EACH (other, &validation->parsed->files) {
        struct st_error ignored;
        if (other != validation->file && (other->last_frame || other->last_mapping) &&
            st_slice_equal(st_base_name(st_untyped_slice(other->path)), st_base_name(path)) &&
            st_path_shared_tail(st_untyped_slice(other->path), found) >= closeness &&
            st_validate(validation->parsed, other, &candidate, 0, &ignored) != ST_FIT_REFUTED) {
            return other;
        }
    }
    return NULL;
}

static enum st_fit validate_candidate(void *context, const struct st_library_candidate *candidate,
                                      struct st_error *why)
{
    const struct file_validation *validation = context;
    enum st_fit fit = st_validate(validation->parsed, validation->file, candidate, 0, why);
    const struct st_crash_file *lookalike =
        fit == ST_FIT_REFUTED ? NULL : find_lookalike(validation, candidate->module);
    if (lookalike) {
        st_fail(why, "%s could as well be %s; put each in a folder named like its own",
                candidate->module->path, lookalike->path);
    }
    return lookalike ? ST_FIT_REFUTED : fit;
}

/* A later account of the same image takes the place of the earlier one. */
static void list_problem(struct st_crash *crash, struct st_crash_file *file, const char *problem)
{
    if (!file->problem && st_crash_add_module(crash)) {
        file->problem = (uint32_t)crash->modules.count;
    }
    if (file->problem) {
        struct st_slice text = st_slice_of(st_without_name(problem, file->path));
        crash->modules.items[file->problem - 1] =
            (struct st_crash_module){file->path, file->build_id, st_crash_text(crash, text)};
    }
}

static void choose_module(struct st_parsed_crash *parsed, struct st_crash_file *file,
                          struct st_libraries *libraries)
{
    struct st_error why;
    struct file_validation validation = {parsed, file};
    struct st_file_validator validator = {validate_candidate, &validation, parsed->ran_by};
    struct st_module *module = st_choose_module(libraries, file, &validator, &file->reason, &why);
    if (!module) {
        list_problem(&parsed->crash, file, why.message);
    }

    file->module = module;
    file->may_hold_trampoline =
        file->is_libc ||
        (module && module->elf && !st_elf_section_of_type(module->elf, SHT_DYNAMIC));
}

/* Frames that come later may refute the file, or be the proof that it lacked. */
static bool needs_new_choice(struct st_parsed_crash *parsed, const struct st_crash_file *file)
{
    struct st_error ignored;
    if (file->build_id || !file->module) {
        return !file->build_id && file->reason == SYMTRAIL_MODULE_NOT_FOUND &&
               file->validated_count < ST_SIGNAL_LOOKAHEAD;
    }
    struct st_library_candidate candidate = {file->module};
    return st_validate(parsed, file, &candidate, parsed->resolved, &ignored) == ST_FIT_REFUTED;
}

/*
 * Gives each image of the new frames its module. libc goes first, since its code tells which frames
 * of the others are no return addresses. Returns whether an earlier choice has changed.
 */
static bool choose_modules(struct st_parsed_crash *parsed, struct st_libraries *libraries)
{
    bool has_changed = false;
    size_t count = parsed->raw_frames.count;
    for (int takes_all = 0; takes_all <= 1; takes_all++) {
        for (size_t i = parsed->resolved; i < count; i++) {
            const struct st_raw_frame *raw = &parsed->raw_frames.items[i];
            struct st_crash_file *file = st_file_of(parsed, raw);
            if (!file || raw->kind == ST_RAW_NONE || file->validated_count == count ||
                file->reason == SYMTRAIL_ANONYMOUS || !(takes_all || file->is_libc)) {
                continue;
            }

            const struct st_module *before = file->module;
            if (!file->validated_count || needs_new_choice(parsed, file)) {
                choose_module(parsed, file, libraries);
            }
            has_changed |= file->validated_count && file->module != before;
            file->validated_count = count;
        }
    }
    return has_changed;
}

static struct st_query query_without_file(const struct st_parsed_crash *parsed, size_t index,
                                          enum symtrail_reason reason)
{
    const struct st_raw_frame *raw = &parsed->raw_frames.items[index];
    struct st_query query = {.path = st_file_of(parsed, raw)->path, .reason = reason};
    if (raw->kind == ST_RAW_RUNTIME) {
        query.elf_addr =
            parsed->crash.frames.items[index].address - st_mapping_run_start(parsed, raw->mapping);
    } else if (raw->kind != ST_RAW_SYMBOL && raw->kind != ST_RAW_KERNEL_SYMBOL) {
        query.elf_addr = raw->offset;
    }
    return query;
}

/* The file is the image's, but it has no place for this one frame. */
static enum symtrail_reason explain_miss(struct st_parsed_crash *parsed,
                                         const struct st_raw_frame *raw)
{
    struct st_crash_file *file = st_file_of(parsed, raw);
    struct st_error why;
    if (raw->outcome == ST_RAW_NO_BASE) {
        st_fail(&why, "%s has symbols alone, and does not say where the program is loaded",
                file->module->path);
        list_problem(&parsed->crash, file, why.message);
        return SYMTRAIL_MODULE_NOT_FOUND;
    }
    if (raw->outcome == ST_RAW_CONFLICT) {
        st_fail(&why, "%s has no place that fits %s", file->module->path,
                raw->symbol ? raw->symbol : "a frame");
        list_problem(&parsed->crash, file, why.message);
        return SYMTRAIL_MODULE_MISMATCHED;
    }
    return raw->outcome == ST_RAW_NO_SYMBOL && raw->is_symbol_loose ? SYMTRAIL_MODULE_NOT_FOUND
                                                                    : SYMTRAIL_NO_SYMBOL;
}

/* Android knows a signal's frames when it sees them. The sanitizers move those back as well. */
static uint64_t address_to_look_up(const struct st_parsed_crash *parsed, size_t index)
{
    const struct st_raw_frame *raw = &parsed->raw_frames.items[index];
    if (raw->is_interrupted || parsed->crash.frames.items[index].is_signal_return) {
        return st_is_from_android(parsed) ? raw->elf_addr : st_raw_frame_unmoved(raw);
    }
    return raw->is_return && !raw->is_stray ? st_elf_addr_in_call(raw->module->elf, raw->elf_addr)
                                            : raw->elf_addr;
}

static struct st_query make_query(struct st_parsed_crash *parsed, size_t index)
{
    const struct st_raw_frame *raw = &parsed->raw_frames.items[index];
    struct st_crash_file *file = st_file_of(parsed, raw);
    if (!file || raw->kind == ST_RAW_NONE) {
        return (struct st_query){.reason = SYMTRAIL_UNMAPPED};
    }

    bool is_located =
        file->module && st_locate_raw_frame(parsed, index, file->module) == ST_RAW_LOCATED;
    if (raw->kind == ST_RAW_KERNEL_SYMBOL) {
        parsed->crash.frames.items[index].address = is_located ? raw->elf_addr : 0;
    }
    if (!is_located || (raw->is_junk && !raw->is_interrupted)) {
        return query_without_file(parsed, index,
                                  file->module ? explain_miss(parsed, raw) : file->reason);
    }
    return (struct st_query){.module = file->module, .elf_addr = address_to_look_up(parsed, index)};
}

/* Where our files say nothing, what the text itself says still holds. */
static void add_from_text(struct st_parsed_crash *parsed, const struct st_raw_frame *raw,
                          const struct st_settings *settings, struct symtrail_result *result)
{
    if (!result->build_id && raw->file) {
        result->build_id = st_file_of(parsed, raw)->build_id;
    }
    if (result->frame.function || !raw->symbol) {
        return;
    }

    struct st_buffer name = {0};
    bool is_mangled = st_demangle(&settings->demangling, st_untyped_slice(raw->symbol), &name);
    result->frame.function = is_mangled && !name.failed
                                 ? st_crash_text(&parsed->crash, st_buffer_slice(&name))
                                 : raw->symbol;
    st_buffer_free(&name);
    if (raw->has_symbol_offset) {
        result->symbol = result->frame.function;
        result->offset = raw->symbol_offset;
    }
}

struct lookups {
    ST_VEC(struct st_query) queries;
    st_u64s indexes;
    ST_VEC(struct symtrail_result) results;
};

static bool look_up(struct st_parsed_crash *parsed, struct st_libraries *libraries, size_t first,
                    struct lookups *lookups)
{
    size_t count = parsed->crash.frames.count - first;
    if (!st_vec_resize(&lookups->queries, count) || !st_vec_resize(&lookups->indexes, count) ||
        !st_vec_resize(&lookups->results, count)) {
        return false;
    }
    for (size_t i = 0; i < count; i++) {
        lookups->queries.items[i] = make_query(parsed, first + i);
        lookups->indexes.items[i] = i;
        parsed->crash.frames.items[first + i].module = lookups->queries.items[i].module;
    }

    struct st_query_source source =
        st_query_source_over(libraries->symbolizer, lookups->queries.items);
    if (st_source_answer(&source.base, lookups->indexes.items, count, 0, lookups->results.items)) {
        return false;
    }
    for (size_t i = 0; i < count; i++) {
        const struct st_raw_frame *raw = &parsed->raw_frames.items[first + i];
        struct symtrail_result *result = &parsed->crash.frames.items[first + i].result;
        if (raw->kind != ST_RAW_NONE) {
            *result = lookups->results.items[i];
            add_from_text(parsed, raw, &libraries->symbolizer->settings, result);
        }
    }
    return true;
}

bool st_resolve(struct st_parsed_crash *parsed, struct st_libraries *libraries)
{
    struct st_crash *crash = &parsed->crash;
    if (crash->failed || parsed->resolved == crash->frames.count) {
        return !crash->failed;
    }

    st_order_mappings(parsed);
    for (size_t i = parsed->resolved; i < crash->frames.count; i++) {
        attach_frame(parsed, i, libraries->program);
    }
    link_neighbours(parsed);

    /* What the new frames show may change the results of earlier ones. */
    size_t first = parsed->resolved - st_min(parsed->resolved, ST_SIGNAL_LOOKAHEAD);
    first = choose_modules(parsed, libraries) ? 0 : first;
    st_mark_signal_frames(parsed, first);

    struct lookups lookups = {0};
    bool ok = look_up(parsed, libraries, first, &lookups);
    crash->failed |= !ok;
    parsed->resolved = crash->frames.count;
    st_vec_free(&lookups.queries);
    st_vec_free(&lookups.indexes);
    st_vec_free(&lookups.results);
    return !crash->failed;
}
