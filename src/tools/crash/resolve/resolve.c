#include "tools/crash/resolve/resolve.h"

#include <assert.h>

#include "formats/elf/code.h"
#include "symbolize/batch.h"
#include "tools/crash/file_names.h"
#include "tools/crash/log/pattern.h"
#include "tools/crash/resolve/bare_frames.h"
#include "tools/crash/resolve/elf_address.h"
#include "tools/crash/resolve/signal_frames.h"
#include "tools/crash/resolve/validate.h"

/* The map has a file's real path, where a frame may have a relative one or a link. */
static void attach_to_mapping(struct st_raw_frame *raw, const struct st_vma *vma)
{
    struct st_logged_mapping *mapping = vma->owner;
    if (raw->file && raw->file != mapping->file) {
        mapping->file->alias = raw->file->path->chars;
    }
    raw->mapping = mapping;
    raw->file = mapping->file;
}

/* glibc gives no path in a static program, and none for an address that is in no file. */
static bool is_in_no_file(const struct st_parsed_crash *parsed, const struct st_raw_frame *raw,
                          const struct st_module *program)
{
    if (raw->kind != ST_RAW_ELF || !raw->file || raw->file->path->chars[0] ||
        parsed->gives_program_addresses) {
        return false;
    }

    uint32_t offset;
    if (program && program->elf && program->elf->type == ET_EXEC &&
        st_layout_find(&program->code.layout, raw->offset, &offset)) {
        return false;
    }
    ST_VEC_EACH (file, &parsed->files) {
        if ((*file)->path->length && !st_is_vdso((*file)->path)) {
            return true;
        }
    }
    return false;
}

static void add_to_file(struct st_raw_frame *raw, size_t index)
{
    struct st_crash_file *file = raw->file;
    if (!file->last_frame) {
        const char *path = file->path->chars;
        file->is_libc = st_is_libc(file->path);
        if (path[0] == '[' || path[0] == '<' || st_is_vdso(file->path)) {
            file->reason = SYMTRAIL_ANONYMOUS;
        }
    }
    file->is_from_backtrace |=
        raw->is_return && (raw->kind == ST_RAW_ELF || raw->kind == ST_RAW_SYMBOL);
    raw->previous = file->last_frame;
    file->last_frame = (uint32_t)index + 1;
}

/* Gives each new frame its file, and lists those files in the order of their first frames. */
static void attach_frames(struct st_parsed_crash *parsed, const struct st_module *program,
                          st_crash_files *files)
{
    const struct st_vma *vma = NULL;
    for (size_t i = parsed->resolved; i < parsed->raw_frames.count; i++) {
        struct st_raw_frame *raw = &parsed->raw_frames.items[i];
        uint64_t address = parsed->crash.frames.items[i].address;
        if (raw->kind == ST_RAW_RUNTIME || raw->kind == ST_RAW_FILE) {
            if (!vma || address < vma->start || address >= vma->end) {
                vma = st_vmas_find(&parsed->vmas, address);
            }
            if (vma) {
                attach_to_mapping(raw, vma);
            }
        } else if (is_in_no_file(parsed, raw, program)) {
            raw->file = NULL;
        }

        if (raw->file && raw->kind != ST_RAW_NONE) {
            add_to_file(raw, i);
            if (raw->previous <= parsed->resolved) {
                st_vec_add(files, raw->file);
            }
        }
    }
}

static void link_neighbours(struct st_parsed_crash *parsed)
{
    ST_VEC_EACH (thread, &parsed->crash.threads) {
        size_t end = thread->first_frame + thread->frame_count;
        for (size_t i = st_max(thread->first_frame + 1, parsed->resolved); i < end; i++) {
            parsed->raw_frames.items[i].has_callee = true;
            parsed->raw_frames.items[i - 1].has_caller = true;
        }
    }
}

/* A later problem of the same file replaces the earlier one. */
static void list_problem(struct st_crash *crash, struct st_crash_file *file, const char *problem)
{
    if (!file->problem) {
        st_vec_add(&crash->modules, (struct st_crash_module){0});
        file->problem = (uint32_t)crash->modules.count;
    }
    crash->modules.items[file->problem - 1] = (struct st_crash_module){
        .path = file->path->chars,
        .problem = st_crash_string(crash, st_slice_of(st_without_name(problem, file->path->chars))),
    };
}

static void choose_module(struct st_parsed_crash *parsed, struct st_crash_file *file,
                          struct st_libraries *libraries)
{
    struct st_error why;
    struct st_library_candidate placed = {.module = file->placed_module};
    struct st_module *module = !placed.module ? st_choose_module(libraries, parsed, file, &why)
                               : st_validate(parsed, file, &placed, &why) ? placed.module
                                                                          : NULL;
    file->reason = module               ? SYMTRAIL_COMPLETE
                   : why.code == ENOENT ? SYMTRAIL_MODULE_NOT_FOUND
                   : why.code == ESTALE ? SYMTRAIL_MODULE_MISMATCHED
                                        : SYMTRAIL_MODULE_UNREADABLE;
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
    if (file->build_id || !file->module) {
        return !file->build_id && file->reason == SYMTRAIL_MODULE_NOT_FOUND &&
               file->validated_count < ST_SIGNAL_LOOKAHEAD;
    }
    return st_frames_refute(parsed, file, file->module, parsed->resolved);
}

/*
 * Gives each of the files its module. libc goes first, since its code tells which frames of the
 * others are no return addresses. Returns whether an earlier choice has changed.
 */
static bool choose_modules(struct st_parsed_crash *parsed, const st_crash_files *files,
                           struct st_libraries *libraries)
{
    bool has_changed = false;
    for (int is_libc = 1; is_libc >= 0; is_libc--) {
        ST_VEC_EACH (each, files) {
            struct st_crash_file *file = *each;
            if (file->is_libc != is_libc || file->reason == SYMTRAIL_ANONYMOUS) {
                continue;
            }

            const struct st_module *before = file->module;
            if (!file->validated_count || needs_new_choice(parsed, file)) {
                choose_module(parsed, file, libraries);
            }
            has_changed |= file->validated_count && file->module != before;
            file->validated_count = parsed->raw_frames.count;
        }
    }
    return has_changed;
}

static struct st_query query_without_file(const struct st_parsed_crash *parsed, size_t index,
                                          enum symtrail_reason reason)
{
    const struct st_raw_frame *raw = &parsed->raw_frames.items[index];
    struct st_query query = {.path = raw->file->path->chars, .reason = reason};
    if (raw->kind == ST_RAW_RUNTIME) {
        query.elf_addr =
            parsed->crash.frames.items[index].address - st_mapping_run_start(raw->mapping);
    } else if (raw->kind != ST_RAW_SYMBOL && raw->kind != ST_RAW_KERNEL_SYMBOL) {
        query.elf_addr = raw->offset;
    }
    return query;
}

/* The module is the file's, but it has no address for this one frame. */
static enum symtrail_reason explain_miss(struct st_parsed_crash *parsed,
                                         const struct st_raw_frame *raw)
{
    struct st_crash_file *file = raw->file;
    struct st_error why;
    if (raw->outcome == ST_RAW_NO_BIAS) {
        return SYMTRAIL_NO_LOAD_ADDRESS;
    }
    if (raw->outcome == ST_RAW_NO_BASE) {
        st_fail(&why, "%s has symbols alone, and does not say where the program is loaded",
                file->module->path);
        list_problem(&parsed->crash, file, why.message);
        return SYMTRAIL_MODULE_NOT_FOUND;
    }
    if (raw->outcome == ST_RAW_CONFLICT) {
        st_fail(&why, "%s has no place that fits %s", file->module->path,
                raw->symbol ? raw->symbol->chars : "a frame");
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
        return parsed->is_from_android ? raw->elf_addr : st_raw_frame_unmoved(raw);
    }
    return raw->is_return && !raw->is_stray ? st_elf_addr_in_call(raw->module->elf, raw->elf_addr)
                                            : raw->elf_addr;
}

static struct st_query make_query(struct st_parsed_crash *parsed, size_t index)
{
    const struct st_raw_frame *raw = &parsed->raw_frames.items[index];
    struct st_crash_file *file = raw->file;
    if (!file || raw->kind == ST_RAW_NONE) {
        bool is_bare = raw->kind == ST_RAW_BARE && parsed->crash.frames.items[index].address;
        return (struct st_query){.reason = is_bare ? SYMTRAIL_NO_LOAD_ADDRESS : SYMTRAIL_UNMAPPED};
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

/* Where our files say nothing, what the log itself says still holds. */
static void add_from_log(struct st_parsed_crash *parsed, const struct st_raw_frame *raw,
                         const struct st_settings *settings, struct symtrail_result *result)
{
    if (!result->build_id && raw->file) {
        result->build_id = st_text_chars(raw->file->build_id);
    }
    if (result->frame.function || !raw->symbol) {
        return;
    }

    ST_CLEANUP(st_buffer_free) struct st_buffer name = {0};
    bool is_mangled = st_demangle(&settings->demangling, st_text_slice(raw->symbol), &name);
    st_must(!name.failed);
    result->frame.function =
        (is_mangled ? st_parsed_crash_text(parsed, st_buffer_slice(&name)) : raw->symbol)->chars;
    if (raw->has_symbol_offset) {
        result->symbol = result->frame.function;
        result->offset = raw->symbol_offset;
    }
}

/* Once a function has made a call of its own, the link register no longer holds its caller. */
static bool is_caller(const struct st_crash_frame *frame, const struct st_raw_frame *link)
{
    if (!frame->module) {
        return link->file && !link->file->module;
    }
    return frame->result.frame.function &&
           (!link->has_callee || !frame[-1].module ||
            st_call_may_lead_to(frame->module, link->elf_addr, link[-1].elf_addr));
}

static bool has_bare_frames(const struct st_parsed_crash *parsed)
{
    bool found = false;
    for (size_t i = parsed->resolved; i < parsed->raw_frames.count; i++) {
        found |= parsed->raw_frames.items[i].kind == ST_RAW_BARE;
    }
    return found;
}

static void look_up(struct st_parsed_crash *parsed, struct symtrail *symbolizer, size_t first)
{
    struct st_crash_frame *frames = parsed->crash.frames.items + first;
    size_t count = parsed->crash.frames.count - first;
    ST_AUTO_FREE struct st_query *queries = st_must(reallocarray(NULL, count, sizeof *queries));
    ST_AUTO_FREE struct symtrail_result *results =
        st_must(reallocarray(NULL, count, sizeof *results));
    for (size_t i = 0; i < count; i++) {
        queries[i] = make_query(parsed, first + i);
        frames[i].module = queries[i].module;
    }

    st_must(st_lookup_queries(symbolizer, queries, count, results) != -ENOMEM);
    for (size_t i = 0; i < count; i++) {
        const struct st_raw_frame *raw = &parsed->raw_frames.items[first + i];
        if (raw->kind != ST_RAW_NONE) {
            frames[i].result = results[i];
            add_from_log(parsed, raw, &symbolizer->settings, &frames[i].result);
        } else if (st_slice_starts(st_text_slice(raw->symbol), "_Z")) {
            frames[i].result.frame.function = NULL;
            add_from_log(parsed, raw, &symbolizer->settings, &frames[i].result);
        }
        if (raw->is_link) {
            frames[i].is_guess = !is_caller(&frames[i], raw);
        }
    }
}

void st_resolve(struct st_parsed_crash *parsed, struct st_libraries *libraries)
{
    assert(parsed->raw_frames.count == parsed->crash.frames.count);
    if (parsed->resolved == parsed->raw_frames.count) {
        return;
    }

    ST_AUTO_FREE st_crash_files files = {0};
    if (has_bare_frames(parsed)) {
        st_place_bare_frames(parsed, libraries);
    }
    st_order_mappings(parsed);
    attach_frames(parsed, libraries->program, &files);
    link_neighbours(parsed);

    /* What the new frames show may change the results of earlier ones. */
    size_t first = parsed->resolved - st_min(parsed->resolved, ST_SIGNAL_LOOKAHEAD);
    first = choose_modules(parsed, &files, libraries) ? 0 : first;
    st_mark_signal_frames(parsed, first);
    look_up(parsed, libraries->symbolizer, first);
    parsed->resolved = parsed->raw_frames.count;
}
