#include "profile/frames.h"

#include "unwind/unwind.h"

#define RECORD_SIZE (2 * sizeof(uint64_t))

static bool find_code(void *context, uint64_t runtime_addr, struct st_code_range *range)
{
    const struct st_code_mapping *code = st_task_code_at(context, runtime_addr);
    if (code) {
        struct st_query query = st_segment_query(code->segment, runtime_addr + code->shift);
        *range = (struct st_code_range){code->start, code->end - code->start, query.module,
                                        runtime_addr - query.elf_addr};
    }
    return code != NULL;
}

/* Appends the kernel's chain of return addresses from `first`, as far as they lead to code. */
static bool take_chain(const struct st_sample *sample, size_t first, const struct st_task *process,
                       struct st_user_frames *out)
{
    for (size_t i = first; i < sample->user_depth && st_task_code_at(process, sample->user[i] - 1);
         i++) {
        if (!st_vec_push(&out->sites, sample->user[i] - 1)) {
            return false;
        }
    }
    return true;
}

/* Where the kernel's chain has this frame's return address; `user_depth` if it does not. */
static size_t place_in_chain(const struct st_sample *sample, const struct st_unwind_target *target,
                             const struct st_frame *frame)
{
    const struct st_arch *arch = target->arch;
    uint64_t offset = (uint64_t)(int64_t)arch->record_offset;
    uint64_t own = frame->registers.values[arch->fp];
    bool has_record =
        st_register_is_known(&frame->registers, arch->fp) &&
        (!frame->cfa || !arch->record_ends_frame || frame->cfa == own + offset + RECORD_SIZE);

    uint64_t pointer = sample->registers->values[arch->fp];
    for (size_t place = 1; has_record && place < sample->user_depth; place++) {
        if (pointer == own) {
            return place;
        }
        has_record = st_memory_word(&target->memory, pointer + offset, &pointer) == ST_MEMORY_READ;
    }
    return sample->user_depth;
}

static bool unwind(const struct st_sample *sample, const struct st_task *process,
                   uint32_t stack_bytes, struct st_user_frames *out)
{
    const struct st_arch *arch = st_arch_of(ST_HOST_MACHINE);
    struct st_unwind_target target = {
        .arch = arch,
        .memory = {sample->registers->values[arch->sp], sample->stack_size, sample->stack},
        .find_code = find_code,
        .context = (void *)process,
    };
    struct st_walk walk;
    struct st_frame last = {0};
    for (st_walk_start(&walk, &target, sample->registers); st_walk_next(&walk);) {
        last = walk.frame;
        if (!st_vec_push(&out->sites, st_frame_site(&last))) {
            return false;
        }
    }
    if (walk.stop.reason == ST_STOP_OUTERMOST) {
        return true;
    }

    size_t place = place_in_chain(sample, &target, &last);
    out->is_cut_short = place == sample->user_depth && walk.stop.reason == ST_STOP_NOT_SAVED &&
                        sample->stack_size > stack_bytes / 2;
    return walk.stop.reason != ST_STOP_OUT_OF_MEMORY && take_chain(sample, place, process, out);
}

bool st_find_user_frames(const struct st_sample *sample, const struct st_task *process,
                         uint32_t stack_bytes, struct st_user_frames *out)
{
    out->sites.count = 0;
    out->is_cut_short = false;

    /* Late in an exec, the registers are still those of a program that is gone. */
    if (sample->user_depth == 0 ||
        (sample->kernel_depth > 0 && !st_task_code_at(process, sample->user[0]))) {
        return true;
    }

    /* A stack this low is a 32-bit program's, whose registers the unwinder does not know. */
    if (sample->registers &&
        sample->registers->values[st_arch_of(ST_HOST_MACHINE)->sp] > UINT32_MAX) {
        return unwind(sample, process, stack_bytes, out);
    }

    /* A sound chain too may end in garbage, in the C library; but not before its first caller. */
    bool ok = st_vec_push(&out->sites, sample->user[0]) && take_chain(sample, 1, process, out);
    out->is_cut_short = out->sites.count == 1;
    return ok;
}
