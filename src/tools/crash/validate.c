#include "tools/crash/validate.h"

#include <inttypes.h>

#include "base/scan.h"
#include "formats/elf/code.h"
#include "tools/crash/formats/pattern.h"
#include "tools/crash/raw_frames.h"
#include "tools/crash/signal_frames.h"

#define MOST_NAMES_CHECKED 32 /* one that the file lacks costs a pass over all its symbols */
#define MOST_CALLEES_SEEN 64
#define COPY_SLACK_NS 500000000
#define NS_IN_SECOND 1000000000

struct validation {
    struct st_parsed_crash *evidence;
    const struct st_crash_file *image;
    struct st_module *module;
    struct st_build_check check;
    struct st_code_span recent;

    unsigned frames;
    unsigned astray; /* frames that one damaged or generated function can explain */
    unsigned names;
    bool has_ranges;
    bool has_sizes;       /* the mappings are as large as the file's segments */
    uint64_t last_return; /* so that a recursion counts once */
};

static void check_range(struct validation *validation, uint32_t range)
{
    uint64_t bias;
    if (!validation->module->elf || validation->has_ranges) {
        return;
    }

    enum st_fit fit = st_place_range(validation->evidence, range, validation->module->elf, &bias);
    validation->has_ranges = true;
    validation->has_sizes |= fit == ST_FIT_CONFIRMED;
    if (fit == ST_FIT_REFUTED) {
        st_check_refute(&validation->check, "its segments do not match the memory map");
    }
}

/* The lines of two crashes at one instant can mix, so one sample that fits is enough. */
static void check_code(struct validation *validation, const struct st_raw_frame *clue)
{
    struct st_build_check before = validation->check;
    for (const struct st_code_sample *code = clue->code; code; code = code->other) {
        validation->check = before;
        st_check_code(&validation->check, clue->elf_addr - code->pc_index, code->bytes, code->size);
        if (!validation->check.is_refuted) {
            break;
        }
    }
}

static void check_code_range(struct validation *validation, const struct st_raw_frame *clue)
{
    if (clue->outcome == ST_RAW_PLACED) {
        check_code(validation, clue);
    }
    validation->has_sizes |= st_check_code_mapping(&validation->check, clue->size);
    if (clue->outcome != ST_RAW_PLACED) {
        st_check_refute(&validation->check, "its code does not reach the place in the log");
    }
}

static void refute_by_name(struct validation *validation, const struct st_raw_frame *clue)
{
    st_check_refute(&validation->check, "it does not have %s %s", clue->symbol,
                    clue->kind == ST_RAW_KERNEL_SYMBOL ? "in the size that the log gives"
                                                       : "where the log has it");
}

/* The frame is given as a function and an offset. */
static void check_symbol(struct validation *validation, const struct st_raw_frame *clue)
{
    /* A file of symbols alone has just one of a function's names, and no padding. */
    bool has_all_names = validation->module->elf;
    bool is_kernel = clue->kind == ST_RAW_KERNEL_SYMBOL;
    if (clue->outcome == ST_RAW_PLACED || clue->outcome == ST_RAW_AMBIGUOUS) {
        st_check_confirm(&validation->check);
    } else if (clue->outcome == ST_RAW_UNNAMED && clue->is_symbol_loose) {
        validation->frames--; /* it is another file's */
    } else if (clue->outcome == ST_RAW_MISFIT ? has_all_names || !is_kernel
                                              : has_all_names && !is_kernel) {
        refute_by_name(validation, clue);
    } else {
        validation->astray++;
    }
}

/* The frame is given as an address, and the text also says which function that is in. */
static void check_name(struct validation *validation, const struct st_raw_frame *clue)
{
    struct st_holder holder;
    if (!clue->symbol || clue->is_symbol_loose || validation->names++ >= MOST_NAMES_CHECKED ||
        !st_find_holder(validation->module, clue->elf_addr - clue->is_return, &holder) ||
        holder.size == 0) {
        return;
    }

    if (clue->has_symbol_offset) {
        if ((holder.start | 1) == ((clue->elf_addr - clue->symbol_offset) | 1)) { /* Thumb */
            st_check_confirm(&validation->check);
        } else {
            refute_by_name(validation, clue);
        }
        return;
    }

    /* systemd takes a name from the debug data, so it may be of a function inlined here. */
    bool is_holder = st_scan_literal(&holder.name, clue->symbol) &&
                     (holder.name.length == 0 || strchr("@.", holder.name.text[0]));
    enum st_raw_frame_outcome outcome = is_holder ? ST_RAW_PLACED : st_place_name(clue);
    if (outcome == ST_RAW_PLACED || outcome == ST_RAW_AMBIGUOUS) {
        st_check_confirm(&validation->check);
    }
    validation->astray += outcome == ST_RAW_MISFIT;
}

/* makecontext and its like put an address of their own on a new stack, and Go fakes calls at will.
 */
static bool is_made_up(struct st_module *module, uint64_t elf_addr)
{
    struct st_holder holder;
    return (st_find_holder(module, elf_addr, &holder) &&
            (holder.start == elf_addr || st_find(holder.name, "context"))) ||
           st_elf_section_named(module->elf, ".go.buildinfo") ||
           st_elf_section_named(module->elf, ".gopclntab");
}

/* A damaged stack ends in junk, but not after a frame of libc's start-up code. */
static bool is_loose(const struct validation *validation, size_t index)
{
    const struct st_raw_frame *clue = &validation->evidence->clues.items[index];
    if (!clue->has_caller) {
        return !(validation->image->is_libc && clue->has_callee && clue[-1].image == clue->image);
    }
    const struct st_crash_file *caller = st_image_of(validation->evidence, clue + 1);
    return !caller || caller->reason == SYMTRAIL_ANONYMOUS;
}

/* A handler may put the interrupted pc in the trampoline's place, and so print it twice. */
static bool is_repeated(const struct st_parsed_crash *evidence, size_t index)
{
    const struct st_raw_frame *clue = &evidence->clues.items[index];
    const struct st_crash_frame *frame = &evidence->crash.frames.items[index];
    return (clue->has_callee && frame[-1].address == frame->address) ||
           (clue->has_caller && frame[1].address == frame->address);
}

static bool has_frame_in(const struct validation *validation, size_t index,
                         const struct st_holder *function)
{
    const struct st_raw_frame *clue = &validation->evidence->clues.items[index];
    for (unsigned steps = 0; steps < MOST_CALLEES_SEEN && clue->previous; steps++) {
        size_t earlier = clue->previous - 1;
        clue = &validation->evidence->clues.items[earlier];
        if (st_locate_raw_frame(validation->evidence, earlier, validation->module) ==
                ST_RAW_PLACED &&
            clue->elf_addr - function->start <= function->size) {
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
                        const struct st_holder *seen, const struct st_holder *called)
{
    const struct st_elf *elf = validation->module->elf;
    uint64_t elf_addr = st_raw_frame_unmoved(callee);
    uint64_t ignored;
    if (st_elf_call_before(elf, elf_addr, &ignored) == ST_CALL_NONE) {
        /* libc's assembly falls from one function into the next. */
        return !validation->image->is_libc && st_elf_section_of_type(elf, SHT_DYNAMIC) &&
               !st_elf_is_signal_return(elf, elf_addr);
    }
    return validation->image->is_from_backtrace && called->size == seen->size &&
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
    const struct st_raw_frame *clue = &validation->evidence->clues.items[index];
    const struct st_raw_frame *callee = clue - 1;
    struct st_holder seen;
    struct st_holder called;
    if (!clue->has_callee || callee->image != clue->image ||
        st_locate_raw_frame(validation->evidence, index - 1, module) != ST_RAW_PLACED ||
        !st_find_holder(module, callee->elf_addr, &seen) || seen.start == target ||
        !st_find_holder(module, target, &called) || called.start != target ||
        callee->elf_addr - target <= called.size) {
        return;
    }

    if (is_unproven(validation, callee, &seen, &called) &&
        !st_elf_may_reach(module->elf, target, called.size, seen.start) &&
        !is_repeated(validation->evidence, index) && !has_frame_in(validation, index, &called)) {
        st_check_refute(&validation->check,
                        "its call before 0x%" PRIx64 " cannot lead to the frame at 0x%" PRIx64,
                        st_raw_frame_unmoved(clue), callee->elf_addr);
    }
}

static bool is_explained(const struct validation *validation, size_t index, uint64_t elf_addr)
{
    struct st_parsed_crash *evidence = validation->evidence;
    struct st_module *module = validation->module;
    return st_may_be_interrupted(evidence, index, module) || is_repeated(evidence, index) ||
           is_made_up(module, elf_addr) || st_elf_is_signal_return(module->elf, elf_addr) ||
           st_elf_is_signal_return(module->elf, evidence->clues.items[index].elf_addr);
}

static void check_return(struct validation *validation, size_t index)
{
    struct st_raw_frame *clue = &validation->evidence->clues.items[index];
    uint64_t elf_addr = st_raw_frame_unmoved(clue);
    uint64_t target;
    enum st_call_kind call =
        st_elf_call_in_span(validation->module->elf, &validation->recent, elf_addr, &target);
    clue->is_stray = call == ST_CALL_NONE;
    clue->is_junk = clue->is_stray && !is_explained(validation, index, elf_addr);
    if (clue->is_junk) {
        st_check_stray(&validation->check, elf_addr, is_loose(validation, index));
    } else if (call > ST_CALL_NONE && elf_addr != validation->last_return) {
        validation->last_return = elf_addr;
        st_check_call(&validation->check);
    }

    /* The other formats may come from frame pointers, which skip frames. */
    if (call == ST_CALL_DIRECT && (validation->image->is_from_backtrace || clue->is_moved)) {
        check_callee(validation, index, target);
    }
}

static void check_clue(struct validation *validation, size_t index)
{
    const struct st_raw_frame *clue = &validation->evidence->clues.items[index];
    enum st_raw_frame_outcome outcome =
        st_locate_raw_frame(validation->evidence, index, validation->module);
    if (clue->range) {
        check_range(validation, clue->range);
    }
    if (outcome == ST_RAW_UNBASED) {
        return;
    }

    uint32_t offset;
    validation->frames++;
    if (clue->kind == ST_RAW_CODE_RANGE) {
        check_code_range(validation, clue);
    } else if (clue->kind == ST_RAW_SYMBOL || clue->kind == ST_RAW_KERNEL_SYMBOL) {
        check_symbol(validation, clue);
    } else if (clue->kind != ST_RAW_RUNTIME) {
        validation->astray += !st_layout_find(&validation->module->code.layout,
                                              clue->elf_addr - clue->is_return, &offset);
        check_name(validation, clue);
    }
    if (outcome == ST_RAW_PLACED && st_raw_frame_follows_call(clue)) {
        check_return(validation, index);
    }
}

/* A copy or a checkout of a folder writes a log and its ./app in either order, a moment apart. */
static void check_age(struct validation *validation)
{
    struct timespec ran_by = validation->evidence->ran_by;
    if (ran_by.tv_sec == 0) {
        return;
    }
    if (validation->module->path[0] != '/') {
        ran_by.tv_nsec += COPY_SLACK_NS;
        ran_by.tv_sec += ran_by.tv_nsec / NS_IN_SECOND;
        ran_by.tv_nsec %= NS_IN_SECOND;
    }
    st_check_age(&validation->check, ran_by);
}

enum st_fit st_validate(struct st_parsed_crash *evidence, const struct st_crash_file *image,
                        const struct st_library_candidate *candidate, size_t first,
                        struct st_error *why)
{
    struct validation validation = {evidence, image, candidate->module};
    struct st_build_check *check = &validation.check;
    st_build_check_begin(check, candidate->module);
    if (!image->last_clue && image->last_range) {
        check_range(&validation, image->last_range);
    }
    for (uint32_t number = image->last_clue; number > first && !check->is_refuted;
         number = evidence->clues.items[number - 1].previous) {
        check_clue(&validation, number - 1);
    }
    if (candidate->is_at_recorded_path) {
        check_age(&validation);
    }

    if (validation.astray > 1 && 2 * validation.astray > validation.frames) {
        st_check_refute(check, "%u of %u frames fit none of its functions", validation.astray,
                        validation.frames);
    }
    /* All small programs have segments of the same sizes. */
    if (validation.has_sizes && (!candidate->is_renamed || check->returns > 0)) {
        st_check_confirm(check);
    }

    enum st_fit fit = st_build_verdict(check, why);
    if (fit == ST_FIT_POSSIBLE && candidate->needs_proof) {
        st_fail_as(why, ENOENT, "nothing in the log shows that %s is this file", check->path);
    }
    return fit;
}
