/* Which user thread each hart runs or serves, and where the registers of each are. */
#include "tools/async/guest/state.h"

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
        .read_register = st_read_hart_register,
        .context = &(struct st_hart_reader){guest->memory.target, hart->thread.tid},
    };
    for (size_t i = 0; i < guest->program_count && !query.is_in_program; i++) {
        struct st_guest_elf *program = &guest->programs[i];
        struct st_guest_image image = {program, program->given.bias};
        query.is_in_program = st_image_has_code(image, pc);
        query.is_in_function = query.is_in_program && st_image_function_at(image, pc).end;
    }
    return guest->memory.system->undo_trap(&query, &hart->thread.registers);
}

void st_take_harts(struct st_guest_snapshot *self)
{
    st_read_harts(self->guest->memory.target, &self->harts);
    ST_VEC_EACH (hart, &self->harts) {
        st_vec_add(&self->stopped, *hart);
        enum st_trap_phase phase = undo_trap(self->guest, hart);
        hart->privilege = phase == ST_TRAP_NONE ? hart->privilege : ST_PRIVILEGE_USER;
        st_vec_add(&self->phases, phase);
    }
}

static bool is_in_tables(const struct st_guest_snapshot *self, const struct st_hart *hart,
                         uint64_t root)
{
    struct st_view view = st_view_of_hart(&self->guest->memory, hart);
    return view.is_user && view.tables.root == root;
}

bool st_has_hart_in(const struct st_guest_snapshot *self, uint64_t root)
{
    ST_VEC_EACH (hart, &self->harts) {
        if (is_in_tables(self, hart, root)) {
            return true;
        }
    }
    return false;
}

size_t st_count_tasks(const struct st_guest_snapshot *self, uint64_t root)
{
    size_t count = 0;
    ST_VEC_EACH (task, &self->tasks) {
        count += task->user.tables.root == root;
    }
    return count;
}

struct st_kernel_task *st_match_task(const struct st_guest_snapshot *self,
                                     const struct st_hart *hart)
{
    const struct st_registers *now = &hart->thread.registers;
    struct st_kernel_task *best = NULL;
    uint64_t least = UINT64_MAX;
    ST_VEC_EACH (task, &self->tasks) {
        if (!is_in_tables(self, hart, task->user.tables.root) || task->hart) {
            continue;
        }
        if (st_count_tasks(self, task->user.tables.root) == 1) {
            return task;
        }
        unsigned sp = self->guest->memory.arch->sp;
        unsigned tp = self->guest->memory.system->thread_pointer;
        const uint64_t *saved = task->user.registers.values;
        uint64_t distance = st_max(now->values[sp], saved[sp]) - st_min(now->values[sp], saved[sp]);
        if (st_register_is_known(now, sp) && st_register_is_known(now, tp) &&
            saved[tp] == now->values[tp] && distance < least) {
            best = task;
            least = distance;
        }
    }
    return best;
}

/* A trap keeps the page tables, and assembly that we could not follow may be saving registers. */
static bool may_be_saving(struct st_guest *guest, const struct st_hart *hart, uint64_t root)
{
    struct st_view view = st_view_of_hart(&guest->memory, hart);
    uint64_t pc = hart->thread.registers.pc;
    if (view.is_user || !view.tables.levels || view.tables.root != root) {
        return false;
    }
    struct st_guest_image image = st_guest_image_at(&guest->kernel, pc);
    struct st_trap_query query = {
        .read_register = st_read_hart_register,
        .context = &(struct st_hart_reader){guest->memory.target, hart->thread.tid},
    };
    return (!image.program || !st_image_function_at(image, pc).end) &&
           (hart->privilege != ST_PRIVILEGE_SUPERVISOR ||
            guest->memory.system->is_user_trap(&query));
}

static void add_user_thread(struct st_guest_snapshot *self, struct st_registers registers,
                            const struct st_kernel_task *task)
{
    st_vec_add(&self->threads, (struct st_async_thread){.registers = registers});
    st_vec_add(&self->thread_tasks, task);
}

/* A hart in a trap has left in the trap frame what it no longer has. */
static struct st_registers user_registers(const struct st_guest_snapshot *self,
                                          const struct st_hart *hart,
                                          const struct st_kernel_task *task)
{
    struct st_registers registers = hart->thread.registers;
    enum st_trap_phase phase =
        task && task->user.frame.addr ? self->phases.items[hart - self->harts.items] : ST_TRAP_NONE;
    for (unsigned i = 0; phase == ST_TRAP_ENTRY && i < ST_REGISTER_COUNT; i++) {
        if (!st_register_is_known(&registers, i)) {
            st_register_set(&registers, i, task->user.registers.values[i]);
        }
    }
    return phase == ST_TRAP_RETURN ? task->user.registers : registers;
}

struct st_kernel_task *st_task_with(const struct st_guest_snapshot *self,
                                    const struct st_hart *hart)
{
    ST_VEC_EACH (task, &self->tasks) {
        if (task->hart == hart) {
            return task;
        }
    }
    return NULL;
}

void st_list_user_threads(struct st_guest_snapshot *self, const struct st_guest_space *space)
{
    uint64_t root = space->view.tables.root;
    bool are_frames_current = true;
    ST_VEC_EACH (hart, &self->harts) {
        if (!is_in_tables(self, hart, root)) {
            are_frames_current &= !may_be_saving(self->guest, hart, root);
            continue;
        }
        const struct st_kernel_task *running = st_task_with(self, hart);
        struct st_registers registers = user_registers(self, hart, running);
        if (st_register_is_known(&registers, self->guest->memory.arch->sp)) {
            add_user_thread(self, registers, running);
        }
        are_frames_current &= running != NULL;
    }
    ST_VEC_EACH (task, &self->tasks) {
        if (task->user.space == space && task->user.frame.addr && !task->hart &&
            are_frames_current) {
            add_user_thread(self, task->user.registers, task);
        }
    }
}

/* A kernel with tables of its own keeps the top of a thread's stack beside its trap frame. */
static bool serves(const struct st_guest_snapshot *self, const struct st_kernel_thread *thread,
                   const struct st_kernel_task *task)
{
    if (task->node == ST_NO_NODE) {
        return task->kernel_place == thread->place ||
               (thread->stack.end > thread->stack.start &&
                st_trap_frame_has(self->guest, &task->user, thread->stack.end));
    }
    const struct st_async_node *nodes = self->tree->nodes.items;
    return !task->is_ambiguous && nodes[task->node].state == ST_STATE_RUNNING &&
           nodes[task->root].place == thread->place;
}

static void add_served(struct st_guest_snapshot *self, const struct st_hart *hart,
                       struct st_guest_space *space, struct st_registers registers)
{
    const struct st_hart *stopped = &self->stopped.items[hart - self->harts.items];
    if (space && st_register_is_known(&registers, self->guest->memory.arch->sp)) {
        st_vec_add(&self->guest->served,
                   (struct st_served_thread){stopped->thread, space, registers});
    }
}

void st_find_served_threads(struct st_guest_snapshot *self)
{
    ST_VEC_EACH (thread, &self->data.threads) {
        const struct st_kernel_task *served = NULL;
        size_t count = 0;
        ST_VEC_EACH (task, &self->tasks) {
            if (thread->hart && !task->hart && task->user.frame.addr &&
                serves(self, thread, task)) {
                served = task;
                count++;
            }
        }
        if (count == 1) {
            add_served(self, thread->hart, served->user.space, served->user.registers);
        }
    }

    ST_VEC_EACH (hart, &self->harts) {
        struct st_page_tables tables = st_guest_tables(&self->guest->memory, hart->satp);
        if (self->phases.items[hart - self->harts.items] != ST_TRAP_NONE) {
            add_served(self, hart, st_guest_user_space(self->guest, tables),
                       user_registers(self, hart, st_task_with(self, hart)));
        }
    }
}
