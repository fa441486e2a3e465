#include "tools/async/guest/threads.h"

#include "base/must.h"

struct hart_reader {
    struct st_target *target;
    uint64_t hart;
};

void st_guest_stop_free(struct st_guest_stop *stop)
{
    st_vec_free(&stop->harts);
    st_vec_free(&stop->phases);
    st_vec_free(&stop->tasks);
}

static bool read_register(void *context, const char *name, uint64_t *value)
{
    const struct hart_reader *reader = context;
    return st_target_read_register(reader->target, reader->hart, name, value);
}

static enum st_trap_phase undo_trap(struct st_guest *guest, struct st_hart *hart)
{
    if ((hart->privilege != ST_PRIVILEGE_SUPERVISOR && hart->privilege != ST_PRIVILEGE_MACHINE) ||
        !st_guest_tables(&guest->memory, hart->satp).levels) {
        return ST_TRAP_NONE;
    }
    uint64_t pc = hart->thread.registers.pc;
    struct st_view view = st_view_in_bulk(st_view_of_hart(&guest->memory, hart));
    struct st_trap_query query = {
        .arch = guest->memory.arch,
        .is_firmware = hart->privilege == ST_PRIVILEGE_MACHINE,
        .memory = st_view_memory(&view),
        .read_register = read_register,
        .context = &(struct hart_reader){guest->memory.target, hart->thread.tid},
    };
    for (size_t i = 0; i < guest->program_count && !query.is_in_program; i++) {
        query.is_in_program = st_guest_elf_has_code(&guest->programs[i], pc);
        query.is_in_function =
            query.is_in_program && st_guest_elf_function_at(&guest->programs[i], pc).end;
    }
    return guest->memory.system->undo_trap(&query, &hart->thread.registers);
}

void st_stop_read_harts(struct st_guest_stop *stop)
{
    st_read_harts(stop->guest->memory.target, &stop->harts);
    ST_VEC_EACH (hart, &stop->harts) {
        enum st_trap_phase phase = undo_trap(stop->guest, hart);
        hart->privilege = phase == ST_TRAP_NONE ? hart->privilege : ST_PRIVILEGE_USER;
        st_vec_add(&stop->phases, phase);
    }
}

static bool is_in_tables(const struct st_guest_stop *stop, const struct st_hart *hart,
                         uint64_t root)
{
    struct st_view view = st_view_of_hart(&stop->guest->memory, hart);
    return view.is_user && view.tables.root == root;
}

bool st_stop_is_current(const struct st_guest_stop *stop, uint64_t root)
{
    ST_VEC_EACH (hart, &stop->harts) {
        if (is_in_tables(stop, hart, root)) {
            return true;
        }
    }
    return false;
}

size_t st_stop_count_tasks(const struct st_guest_stop *stop, uint64_t root)
{
    size_t count = 0;
    ST_VEC_EACH (task, &stop->tasks) {
        count += task->tables.root == root;
    }
    return count;
}

/* Of a process's threads with the hart's thread pointer, it is that with the nearest sp. */
struct st_kernel_task *st_stop_task_on(const struct st_guest_stop *stop, const struct st_hart *hart)
{
    const struct st_registers *now = &hart->thread.registers;
    struct st_kernel_task *best = NULL;
    uint64_t least = UINT64_MAX;
    ST_VEC_EACH (task, &stop->tasks) {
        if (!is_in_tables(stop, hart, task->tables.root) || task->hart) {
            continue;
        }
        if (st_stop_count_tasks(stop, task->tables.root) == 1) {
            return task;
        }
        unsigned sp = stop->guest->memory.arch->sp;
        unsigned tp = stop->guest->memory.system->thread_pointer;
        const uint64_t *saved = task->registers.values;
        uint64_t distance = st_max(now->values[sp], saved[sp]) - st_min(now->values[sp], saved[sp]);
        if (st_register_is_known(now, sp) && st_register_is_known(now, tp) &&
            saved[tp] == now->values[tp] && distance < least) {
            best = task;
            least = distance;
        }
    }
    return best;
}

/* A trap keeps the page tables, and assembly that we could not follow may be saving the registers.
 */
static bool may_be_saving(struct st_guest *guest, const struct st_hart *hart, uint64_t root)
{
    struct st_view view = st_view_of_hart(&guest->memory, hart);
    uint64_t pc = hart->thread.registers.pc;
    if (view.is_user || !view.tables.levels || view.tables.root != root) {
        return false;
    }
    const struct st_guest_elf *program = st_guest_program_at(guest, &guest->kernel, pc);
    return !program || !st_guest_elf_function_at(program, pc).end;
}

/* A hart in a trap has left in the trap frame what it no longer has. */
static struct st_user_thread thread_on(const struct st_guest_stop *stop, const struct st_hart *hart)
{
    struct st_user_thread thread = {hart->thread.registers};
    ST_VEC_EACH (task, &stop->tasks) {
        thread.task = task->hart == hart ? task : thread.task;
    }
    if (!thread.task || !thread.task->frame_addr) {
        return thread;
    }

    enum st_trap_phase phase = stop->phases.items[hart - stop->harts.items];
    if (phase == ST_TRAP_RETURN) {
        thread.registers = thread.task->registers;
    }
    for (unsigned i = 0; phase == ST_TRAP_ENTRY && i < ST_REGISTER_COUNT; i++) {
        if (!st_register_is_known(&thread.registers, i)) {
            st_register_set(&thread.registers, i, thread.task->registers.values[i]);
        }
    }
    return thread;
}

/* The trap frame of a thread that is on a hart is stale. */
void st_stop_list_threads(const struct st_guest_stop *stop, const struct st_guest_space *space,
                          st_user_threads *threads)
{
    uint64_t root = space->view.tables.root;
    bool are_frames_current = true;
    threads->count = 0;
    ST_VEC_EACH (hart, &stop->harts) {
        if (!is_in_tables(stop, hart, root)) {
            are_frames_current &= !may_be_saving(stop->guest, hart, root);
            continue;
        }
        struct st_user_thread thread = thread_on(stop, hart);
        if (st_register_is_known(&thread.registers, stop->guest->memory.arch->sp)) {
            st_vec_add(threads, thread);
        }
        are_frames_current &= thread.task != NULL;
    }
    ST_VEC_EACH (task, &stop->tasks) {
        if (task->space == space && task->frame_addr && !task->hart && are_frames_current) {
            st_vec_add(threads, (struct st_user_thread){task->registers, task});
        }
    }
}
