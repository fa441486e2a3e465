#include "target/target.h"

#include "base/must.h"
#include "unwind/space.h"

void st_target_close(struct st_target *target)
{
    if (target && target->ops->close) {
        target->ops->close(target);
    }
}

/* A debugger has stopped them already. Those whose registers it cannot read are left out. */
static bool read_held_threads(struct st_target *target, struct st_target *debugger,
                              struct st_error *err)
{
    st_u64s ids ST_AUTO_FREE = {0};
    target->threads.count = 0;
    bool is_listed = st_target_list_threads(debugger, &ids);
    for (size_t i = 0; is_listed && i < ids.count; i++) {
        struct st_hart hart;
        if (st_target_read_hart(debugger, ids.items[i], &hart)) {
            st_vec_add(&target->threads, hart.thread);
        }
    }

    if (target->threads.count == 0) {
        return st_fail(err, "%s: its threads cannot be read", target->name);
    }
    target->current_thread = target->threads.items[0].tid;
    return true;
}

bool st_target_stop(struct st_target *target, void (*work)(void *context), void *context,
                    struct st_error *err)
{
    if (target->is_running) {
        return target->ops->stop(target, work, context, err);
    }
    struct st_target *debugger = target->debugger ? target->debugger : target;
    if (debugger->ops->list_threads && !read_held_threads(target, debugger, err)) {
        return false;
    }
    if (work) {
        work(context);
    }
    return true;
}

enum st_memory_status st_target_read(struct st_target *target, uint64_t thread,
                                     uint64_t runtime_addr, void *to, size_t size)
{
    struct st_target *reader = target->debugger ? target->debugger : target;
    return reader->ops->read(reader, thread, runtime_addr, to, size);
}

static enum st_memory_status read_current(void *context, uint64_t runtime_addr, void *to,
                                          size_t size)
{
    struct st_target *target = context;
    return st_target_read(target, target->current_thread, runtime_addr, to, size);
}

struct st_memory st_target_memory(struct st_target *target)
{
    return (struct st_memory){.read = read_current, .context = target};
}

bool st_target_refresh(struct st_target *target, struct st_error *err)
{
    if (target->ops->refresh && !target->ops->refresh(target, err)) {
        return false;
    }
    st_u64s ids ST_AUTO_FREE = {0};
    if (target->debugger && st_target_list_threads(target->debugger, &ids)) {
        target->current_thread = ids.items[0];
    }
    return true;
}

/* Whether code of the same file follows. A core from GDB does not have all permissions. */
static bool has_code(const struct st_mapping *first, const struct st_mapping *end)
{
    for (const struct st_mapping *next = first;
         next < end && st_slice_equal(next->path, first->path); next++) {
        if ((next->flags & ST_MAPPING_EXECUTE) || !(next->flags & ST_MAPPING_READ)) {
            return true;
        }
    }
    return false;
}

static const struct st_mapped_file *file_of(const struct st_target *target,
                                            const struct st_mapping *mapping)
{
    struct st_vma vma = st_address_space_vma(target->space, mapping->start);
    return vma.has_file ? vma.file : NULL;
}

/* In a small file several segments begin in the first page, so offset 0 may come again. */
const struct st_mapping *st_target_next_module(const struct st_target *target,
                                               const struct st_mapping *previous)
{
    const struct st_mapped_file *previous_file = previous ? file_of(target, previous) : NULL;
    size_t first = previous ? (size_t)(previous + 1 - target->mappings.items) : 0;
    for (size_t i = first; i < target->mappings.count; i++) {
        const struct st_mapping *mapping = &target->mappings.items[i];
        const struct st_mapped_file *file = file_of(target, mapping);
        if (file && file != previous_file && mapping->file_offset == 0 &&
            has_code(mapping, target->mappings.items + target->mappings.count)) {
            return mapping;
        }
    }
    return NULL;
}

struct st_unwind_target st_target_unwind_view(struct st_target *target)
{
    return (struct st_unwind_target){
        .arch = target->arch,
        .memory = st_target_memory(target),
        .find_code = st_space_find_code,
        .context = target->space,
        .signature_mask = target->threads.count > 0 ? target->threads.items[0].signature_mask : 0,
        .checks_all_calls = true,
    };
}

bool st_target_visit_stacks(struct st_target *target, st_stack_visitor *visit, void *context,
                            struct st_error *err)
{
    if (target->is_running) {
        return target->ops->visit_stacks(target, visit, context, err);
    }
    if (!st_target_stop(target, NULL, NULL, err)) {
        return false;
    }
    struct st_thread_stack stack = {.view = st_target_unwind_view(target)};
    ST_VEC_EACH (thread, &target->threads) {
        stack.thread = thread;
        visit(context, &stack);
    }
    return true;
}
