#include "tools/crash/resolve/validate.h"

#include <inttypes.h>

#include "arch/arch.h"
#include "base/clock.h"
#include "base/path.h"
#include "base/scan.h"
#include "formats/elf/code.h"
#include "tools/crash/log/pattern.h"
#include "tools/crash/resolve/elf_address.h"
#include "tools/crash/resolve/signal_frames.h"

#define MOST_NAMES_CHECKED 32 /* one that the file lacks costs a pass over all its symbols */
#define MOST_CALLEES_SEEN 64
#define COPY_SLACK_NS 500000000

struct validation {
    struct st_parsed_crash *parsed;
    const struct st_crash_file *file;
    struct st_module *module;
    struct st_build_check check;
    struct st_code_span recent;

    unsigned frames;
    unsigned unexplained; /* frames that one damaged or generated function can explain */
    unsigned names;
    bool has_mappings;
    bool has_sizes;       /* the mappings are as large as the file's segments */
    uint64_t last_return; /* so that a recursion counts once */
};

static void check_mapping(struct validation *validation, const struct st_logged_mapping *mapping)
{
    uint64_t bias;
    if (!validation->module->elf || validation->has_mappings) {
        return;
    }

    enum st_fit fit = st_infer_load_bias(mapping, validation->module->elf, &bias);
    validation->has_mappings = true;
    validation->has_sizes |= fit == ST_FIT_CONFIRMED;
    if (fit == ST_FIT_REFUTED) {
        st_check_refute(&validation->check, "its segments do not match the memory map");
    }
}

/* The lines of two crashes at one instant can mix, so one sample that fits is enough. */
static void check_code(struct validation *validation, const struct st_raw_frame *raw)
{
    struct st_build_check before = validation->check;
    for (const struct st_code_sample *code = raw->code; code; code = code->other) {
        validation->check = before;
        st_check_code(&validation->check, raw->elf_addr - code->pc_index, code->bytes, code->size);
        if (!validation->check.is_refuted) {
            break;
        }
    }
}

static void check_code_mapping(struct validation *validation, const struct st_raw_frame *raw)
{
    if (raw->outcome == ST_RAW_LOCATED) {
        check_code(validation, raw);
    }
    validation->has_sizes |= st_check_code_mapping(&validation->check, raw->size);
    if (raw->outcome != ST_RAW_LOCATED) {
        st_check_refute(&validation->check, "its code does not reach the place in the log");
    }
}

static void refute_by_name(struct validation *validation, const struct st_raw_frame *raw)
{
    st_check_refute(&validation->check, "it does not have %s %s", raw->symbol->chars,
                    raw->kind == ST_RAW_KERNEL_SYMBOL ? "in the size that the log gives"
                                                      : "where the log has it");
}

/* The frame is given as a function and an offset. */
static void check_symbol(struct validation *validation, const struct st_raw_frame *raw)
{
    /* A file of symbols alone has just one of a function's names, and no padding. */
    bool has_all_names = validation->module->elf;
    bool is_kernel = raw->kind == ST_RAW_KERNEL_SYMBOL;
    if (raw->outcome == ST_RAW_LOCATED || raw->outcome == ST_RAW_AMBIGUOUS) {
        st_check_confirm(&validation->check);
    } else if (raw->outcome == ST_RAW_NO_SYMBOL && raw->is_symbol_loose) {
        validation->frames--; /* it is another file's */
    } else if (raw->outcome == ST_RAW_CONFLICT ? has_all_names || !is_kernel
                                               : has_all_names && !is_kernel) {
        refute_by_name(validation, raw);
    } else {
        validation->unexplained++;
    }
}

/* The frame is given as an address, and the text also says which function that is in. */
static void check_name(struct validation *validation, const struct st_raw_frame *raw)
{
    struct st_enclosing_symbol enclosing;
    if (!raw->symbol || raw->is_symbol_loose || validation->names++ >= MOST_NAMES_CHECKED ||
        !st_find_function_symbol(validation->module, raw->elf_addr - raw->is_return, &enclosing) ||
        enclosing.size == 0) {
        return;
    }

    if (raw->has_symbol_offset) {
        if ((enclosing.start | 1) == ((raw->elf_addr - raw->symbol_offset) | 1)) { /* Thumb */
            st_check_confirm(&validation->check);
        } else {
            refute_by_name(validation, raw);
        }
        return;
    }

    /* systemd takes a name from the debug data, so it may be of a function inlined here. */
    bool is_enclosing = st_scan_literal(&enclosing.name, raw->symbol->chars) &&
                        (enclosing.name.length == 0 || strchr("@.", enclosing.name.text[0]));
    enum st_raw_frame_outcome outcome = is_enclosing ? ST_RAW_LOCATED : st_match_logged_name(raw);
    if (outcome == ST_RAW_LOCATED || outcome == ST_RAW_AMBIGUOUS) {
        st_check_confirm(&validation->check);
    }
    validation->unexplained += outcome == ST_RAW_CONFLICT;
}

/* makecontext and its like put an address of their own on a new stack, and Go fakes calls at will.
 */
static bool is_made_up(struct st_module *module, uint64_t elf_addr)
{
    struct st_enclosing_symbol enclosing;
    return (st_find_function_symbol(module, elf_addr, &enclosing) &&
            (enclosing.start == elf_addr || st_find(enclosing.name, "context"))) ||
           st_elf_section_named(module->elf, ".go.buildinfo") ||
           st_elf_section_named(module->elf, ".gopclntab");
}

/* A damaged stack ends in junk, but not after a frame of libc's start-up code. */
static bool is_loose(const struct validation *validation, size_t index)
{
    const struct st_raw_frame *raw = &validation->parsed->raw_frames.items[index];
    if (!raw->has_caller) {
        return !(validation->file->is_libc && raw->has_callee && raw[-1].file == raw->file);
    }
    const struct st_crash_file *caller = raw[1].file;
    return !caller || caller->reason == SYMTRAIL_ANONYMOUS;
}

/* A handler may put the interrupted pc in the trampoline's place, and so print it twice. */
static bool is_repeated(const struct st_parsed_crash *parsed, size_t index)
{
    const struct st_raw_frame *raw = &parsed->raw_frames.items[index];
    const struct st_crash_frame *frame = &parsed->crash.frames.items[index];
    return (raw->has_callee && frame[-1].address == frame->address) ||
           (raw->has_caller && frame[1].address == frame->address);
}

static bool has_frame_in(const struct validation *validation, size_t index,
                         const struct st_enclosing_symbol *function)
{
    const struct st_raw_frame *raw = &validation->parsed->raw_frames.items[index];
    for (unsigned steps = 0; steps < MOST_CALLEES_SEEN && raw->previous; steps++) {
        size_t earlier = raw->previous - 1;
        raw = &validation->parsed->raw_frames.items[earlier];
        if (st_locate_raw_frame(validation->parsed, earlier, validation->module) ==
                ST_RAW_LOCATED &&
            raw->elf_addr - function->start <= function->size) {
            return true;
        }
    }
    return false;
}

/*
 * Whether the callee's frame has passed without proof. An exact pc fits any code. And when
 * functions of one shape change places, their return addresses still follow calls.
 */
static bool is_unproven(const struct validation *validation, const struct st_raw_frame *callee,
                        const struct st_enclosing_symbol *seen,
                        const struct st_enclosing_symbol *called)
{
    const struct st_elf *elf = validation->module->elf;
    uint64_t elf_addr = st_raw_frame_unmoved(callee);
    uint64_t ignored;
    if (st_elf_call_before(elf, elf_addr, &ignored) == ST_CALL_NONE) {
        /* libc's assembly falls from one function into the next. */
        return !validation->file->is_libc && st_elf_section_of_type(elf, SHT_DYNAMIC) &&
               !st_elf_is_signal_return(elf, elf_addr);
    }
    return validation->file->is_from_backtrace && called->size == seen->size &&
           st_elf_call_before(elf, called->start + (elf_addr - seen->start), &ignored) >
               ST_CALL_NONE;
}

/*
 * A direct call names the function that the frame before it must be in. A tail call breaks that
 * rule, and so do the mixed lines of two threads.
 */
static void check_callee(struct validation *validation, size_t index, uint64_t target)
{
    struct st_module *module = validation->module;
    const struct st_raw_frame *raw = &validation->parsed->raw_frames.items[index];
    const struct st_raw_frame *callee = raw - 1;
    struct st_enclosing_symbol seen;
    struct st_enclosing_symbol called;
    if (!raw->has_callee || callee->file != raw->file ||
        st_locate_raw_frame(validation->parsed, index - 1, module) != ST_RAW_LOCATED ||
        !st_find_function_symbol(module, callee->elf_addr, &seen) || seen.start == target ||
        !st_find_function_symbol(module, target, &called) || called.start != target ||
        callee->elf_addr - target <= called.size) {
        return;
    }

    if (is_unproven(validation, callee, &seen, &called) &&
        !st_elf_may_reach(module->elf, target, called.size, seen.start) &&
        !is_repeated(validation->parsed, index) && !has_frame_in(validation, index, &called)) {
        st_check_refute(&validation->check,
                        "its call before 0x%" PRIx64 " cannot lead to the frame at 0x%" PRIx64,
                        st_raw_frame_unmoved(raw), callee->elf_addr);
    }
}

static bool is_explained(const struct validation *validation, size_t index, uint64_t elf_addr)
{
    struct st_parsed_crash *parsed = validation->parsed;
    struct st_module *module = validation->module;
    return st_may_be_interrupted(parsed, index, module) || is_repeated(parsed, index) ||
           is_made_up(module, elf_addr) || st_elf_is_signal_return(module->elf, elf_addr) ||
           st_elf_is_signal_return(module->elf, parsed->raw_frames.items[index].elf_addr);
}

static void check_return(struct validation *validation, size_t index)
{
    struct st_raw_frame *raw = &validation->parsed->raw_frames.items[index];
    uint64_t elf_addr = st_raw_frame_unmoved(raw);
    uint64_t target;
    enum st_call_kind call =
        st_elf_call_in_span(validation->module->elf, &validation->recent, elf_addr, &target);
    raw->is_stray = call == ST_CALL_NONE;
    raw->is_junk = raw->is_stray && !is_explained(validation, index, elf_addr);
    if (raw->is_link && call != ST_CALL_UNKNOWN &&
        (~raw->elf_addr & validation->module->elf->arch->mode_bit)) {
        return; /* Cortex-M has only Thumb code, so the register holds some other value */
    }
    if (raw->is_junk) {
        st_check_stray(&validation->check, elf_addr, is_loose(validation, index));
    } else if (call > ST_CALL_NONE && elf_addr != validation->last_return) {
        validation->last_return = elf_addr;
        st_check_call(&validation->check);
    }

    /* The other formats may come from frame pointers, which skip frames. */
    if (call == ST_CALL_DIRECT && !raw->is_link &&
        (validation->file->is_from_backtrace || raw->is_moved)) {
        check_callee(validation, index, target);
    }
}

static void check_frame(struct validation *validation, size_t index)
{
    const struct st_raw_frame *raw = &validation->parsed->raw_frames.items[index];
    enum st_raw_frame_outcome outcome =
        st_locate_raw_frame(validation->parsed, index, validation->module);
    if (raw->mapping) {
        check_mapping(validation, raw->mapping);
    }
    if (outcome == ST_RAW_NO_BASE || outcome == ST_RAW_NO_BIAS) {
        return;
    }

    uint32_t offset;
    validation->frames++;
    if (raw->kind == ST_RAW_CODE_MAPPING) {
        check_code_mapping(validation, raw);
    } else if (raw->kind == ST_RAW_SYMBOL || raw->kind == ST_RAW_KERNEL_SYMBOL) {
        check_symbol(validation, raw);
    } else if (raw->kind != ST_RAW_RUNTIME) {
        validation->unexplained += !st_layout_find(&validation->module->code.layout,
                                                   raw->elf_addr - raw->is_return, &offset);
        check_name(validation, raw);
    }
    if (outcome == ST_RAW_LOCATED && st_raw_frame_follows_call(raw)) {
        check_return(validation, index);
    }
}

/* A copy or a checkout of a folder writes a log and its ./app in either order, a moment apart. */
static void check_age(struct validation *validation)
{
    struct timespec ran_by = validation->parsed->ran_by;
    if (ran_by.tv_sec == 0) {
        return;
    }
    if (validation->module->path[0] != '/') {
        ran_by.tv_nsec += COPY_SLACK_NS;
        ran_by.tv_sec += ran_by.tv_nsec / (long)ST_NS_PER_SECOND;
        ran_by.tv_nsec %= (long)ST_NS_PER_SECOND;
    }
    st_check_age(&validation->check, ran_by);
}

static enum st_fit fit_of(struct st_parsed_crash *parsed, const struct st_crash_file *file,
                          const struct st_library_candidate *candidate, size_t first,
                          struct st_error *why)
{
    struct validation validation = {.parsed = parsed, .file = file, .module = candidate->module};
    struct st_build_check *check = &validation.check;
    st_build_check_begin(check, candidate->module);
    if (!file->last_frame && file->last_mapping) {
        check_mapping(&validation, file->last_mapping);
    }
    for (uint32_t number = file->last_frame; number > first && !check->is_refuted;
         number = parsed->raw_frames.items[number - 1].previous) {
        check_frame(&validation, number - 1);
    }
    if (candidate->is_at_recorded_path) {
        check_age(&validation);
    }

    if (validation.unexplained > 1 && 2 * validation.unexplained > validation.frames) {
        st_check_refute(check, "%u of %u frames fit none of its functions", validation.unexplained,
                        validation.frames);
    }
    /* All small programs have segments of the same sizes. */
    if (validation.has_sizes && (!candidate->is_renamed || check->returns > 0)) {
        st_check_confirm(check);
    }

    return st_build_verdict(check, why);
}

bool st_frames_refute(struct st_parsed_crash *parsed, const struct st_crash_file *file,
                      struct st_module *module, size_t first)
{
    struct st_error ignored;
    struct st_library_candidate candidate = {.module = module};
    return fit_of(parsed, file, &candidate, first, &ignored) == ST_FIT_REFUTED;
}

/* Another loaded file of the same name, which the module could be just as well. */
static const struct st_crash_file *find_lookalike(struct st_parsed_crash *parsed,
                                                  const struct st_crash_file *file,
                                                  struct st_module *module)
{
    struct st_slice path = st_text_slice(file->path);
    struct st_slice found = st_slice_of(module->path);
    unsigned closeness = st_path_shared_tail(path, found);
    if (st_slice_equal(path, found)) {
        return NULL;
    }

    ST_VEC_EACH (each, &parsed->files) {
        const struct st_crash_file *other = *each;
        if (other != file && (other->last_frame || other->last_mapping) &&
            st_slice_equal(st_base_name(st_text_slice(other->path)), st_base_name(path)) &&
            st_path_shared_tail(st_text_slice(other->path), found) >= closeness &&
            !st_frames_refute(parsed, other, module, 0)) {
            return other;
        }
    }
    return NULL;
}

bool st_validate(struct st_parsed_crash *parsed, const struct st_crash_file *file,
                 const struct st_library_candidate *candidate, struct st_error *why)
{
    const char *path = candidate->module->path;
    enum st_fit fit = fit_of(parsed, file, candidate, 0, why);
    if (fit == ST_FIT_REFUTED) {
        return false;
    }

    const struct st_crash_file *lookalike = find_lookalike(parsed, file, candidate->module);
    if (lookalike) {
        return st_fail_as(why, ESTALE,
                          "%s could as well be %s; put each in a folder named like its own", path,
                          lookalike->path->chars);
    }
    return fit == ST_FIT_CONFIRMED || !candidate->needs_proof ||
           st_fail_as(why, ENOENT, "nothing in the log shows that %s is this file", path);
}
