/* symtrail_unwind: a walk over a copy of a stack, in a source's address space. */
#include "symbolize/address_space.h"
#include "unwind/unwind.h"

struct sampled_process {
    struct symtrail_source *source;
    struct st_address_space *space;
};

static void refresh(const struct sampled_process *process, uint64_t runtime_addr)
{
    if (process->source->ops->refresh) {
        process->source->ops->refresh(process->source, &runtime_addr, 1);
    }
}

static bool find_code(void *context, uint64_t runtime_addr, struct st_code_range *range)
{
    const struct sampled_process *process = context;
    struct st_location at;
    refresh(process, runtime_addr);
    bool has_module = st_address_space_locate(process->space, runtime_addr, &at);
    *range = (struct st_code_range){
        .start = at.vma.start,
        .size = at.vma.end - at.vma.start,
        .module = has_module ? at.query.module : NULL,
        .bias = runtime_addr - at.query.elf_addr,
    };
    return at.vma.flags & ST_MAPPING_EXECUTE;
}

/* The sample may be from another machine, so its own code says which. */
static const struct st_arch *arch_at(struct sampled_process *process, uint64_t pc)
{
    struct st_code_range code;
    return find_code(process, pc, &code) && code.module && code.module->elf
               ? st_arch_of_elf(code.module->elf)
               : st_host_arch();
}

int symtrail_unwind(struct symtrail_source *source, const struct symtrail_sample *sample,
                    uint64_t *addresses, size_t *count)
{
    size_t capacity = *count;
    *count = 0;
    if (!source->ops->address_space) {
        return -ENOTSUP;
    }

    unsigned failures = st_memory_failures();
    struct sampled_process process = {source, source->ops->address_space(source)};
    struct st_unwind_target target = {
        .arch = arch_at(&process, sample->pc),
        .memory = {.copy_addr = sample->sp, .copy_size = sample->stack_size, .copy = sample->stack},
        .find_code = find_code,
        .context = &process,
    };
    if (!target.arch) {
        return -ENOTSUP;
    }

    struct st_registers registers = {.pc = sample->pc};
    st_register_set(&registers, target.arch->sp, sample->sp);
    st_register_set(&registers, target.arch->fp, sample->fp);
    if (!target.arch->call_pushes) {
        st_register_set(&registers, target.arch->link, sample->link);
    }

    struct st_walk walk;
    for (st_walk_start(&walk, &target, &registers); st_walk_next(&walk);) {
        if (*count == capacity) {
            return -ENOBUFS;
        }
        addresses[(*count)++] = st_frame_lookup_pc(&walk.frame);
    }
    if (st_memory_failures() != failures) {
        return -ENOMEM;
    }
    return walk.stop.reason == ST_STOP_OUTERMOST ? 0 : -ENODATA;
}
