/* The functions in a runtime's vtables that wake and poll a task. Each takes its header first. */
#include "arch/arch.h"
#include "base/must.h"
#include "rust/machine_code.h"
#include "rust/scopes.h"
#include "tools/async/tracing/probes.h"

#define MOST_TAIL_CALLS 4

static const struct {
    const char *name;
    enum st_probe_role role;
} task_functions[] = {
    {"tokio::runtime::task::waker::wake_by_val", ST_PROBE_WAKE},
    {"tokio::runtime::task::waker::wake_by_ref", ST_PROBE_WAKE},
    {"tokio::runtime::task::raw::poll", ST_PROBE_TASK_ENTER},
    {"async_task::raw::RawTask::wake", ST_PROBE_WAKE},
    {"async_task::raw::RawTask::wake_by_ref", ST_PROBE_WAKE},
    {"async_task::raw::RawTask::run", ST_PROBE_TASK_ENTER},
};

/* Adds a probe for each return of a function, and of those that it ends by jumping to. */
static void add_returns(const struct st_functions *functions, struct st_address_range function,
                        struct st_probe probe, unsigned depth, st_probes *probes)
{
    ST_AUTO_FREE st_instructions code = {0};
    st_machine_code_decode(functions->code, function, &code);
    ST_VEC_EACH (at, &code) {
        uint64_t target =
            at->is_through_slot ? st_machine_code_pointer(functions->code, at->target) : at->target;
        bool jumps_out = (at->flow == ST_FLOW_JUMP || at->flow == ST_FLOW_ONWARDS) &&
                         (target < function.start || target >= function.end);
        struct st_die callee;
        if (at->flow == ST_FLOW_RETURN) {
            probe.elf_addr = at->elf_addr;
            st_vec_add(probes, probe);
        } else if (jumps_out && depth < MOST_TAIL_CALLS &&
                   st_rust_function_at(functions->index, target, &callee)) {
            const st_address_ranges *ranges = st_rust_ranges(functions->index, &callee);
            bool polls = st_slice_starts(st_die_name(&callee), "poll");
            if (polls && ranges->count > 0) {
                add_returns(functions, ranges->items[0], probe, depth + 1, probes);
            }
        }
    }
}

static void add_function(const struct st_functions *functions, const struct st_function *function,
                         enum st_probe_role role, st_probes *probes)
{
    const struct st_body *bodies = functions->bodies.items;
    for (uint32_t at = function->first_body; at != ST_NO_BODY; at = bodies[at].next) {
        if (bodies[at].is_inlined || bodies[at].has_own_convention) {
            continue;
        }
        struct st_probe probe = {
            .elf_addr = bodies[at].host.start,
            .function = function,
            .role = (uint8_t)role,
            .future = {functions->module->elf->arch->convention->arguments[0]},
        };
        st_vec_add(probes, probe);
        if (role == ST_PROBE_TASK_ENTER) {
            probe.role = ST_PROBE_TASK_LEAVE;
            add_returns(functions, bodies[at].host, probe, 0, probes);
        }
    }
}

void st_probes_find_wakes(const struct st_functions *functions, st_probes *probes)
{
    probes->count = 0;
    ST_VEC_EACH (function, &functions->all) {
        for (size_t i = 0; functions->module->elf->arch->convention && i < ST_COUNT(task_functions);
             i++) {
            if (strcmp(function->name, task_functions[i].name) == 0) {
                add_function(functions, function, task_functions[i].role, probes);
            }
        }
    }
}
