#include "tools/async/tracing/probes.h"

#include "arch/arch.h"
#include "base/must.h"
#include "rust/inlined_calls.h"
#include "rust/inlined_polls.h"
#include "rust/merged_polls.h"

struct probe_search {
    const struct st_functions *functions;
    const struct st_function *function;
    const struct st_calling_convention *convention;
    st_instructions code;
    st_probes *found;
    struct st_coverage coverage;
};

static void add(struct probe_search *search, enum st_probe_role role, uint64_t elf_addr,
                struct st_probe probe)
{
    probe.elf_addr = elf_addr;
    probe.function = search->function;
    probe.role = (uint8_t)role;
    st_vec_add(search->found, probe);
}

static bool find_self_at(const struct probe_search *search, const struct st_body *body,
                         uint64_t elf_addr, struct st_place *place)
{
    for (uint32_t i = 0; i < body->location_count; i++) {
        const struct st_location_range *location =
            &search->functions->locations.items[body->first_location + i];
        if (location->start <= elf_addr && elf_addr < location->end &&
            !location->place.is_in_memory) {
            *place = location->place;
            return true;
        }
    }
    return false;
}

/*
 * Unoptimized code describes only the slot that the argument is copied to later. Optimized code
 * that describes nothing may not be given the argument at all, unless it must use it.
 */
static bool find_self(const struct probe_search *search, const struct st_body *body,
                      enum st_passing passing, bool is_used, struct st_place *place)
{
    const struct st_calling_convention *convention = search->convention;
    if (find_self_at(search, body, body->host.start, place)) {
        return true;
    }
    bool is_known = body->location_count > 0;
    bool is_shared = convention->result_address == convention->arguments[0];
    *place = (struct st_place){convention->arguments[is_shared && passing == ST_PASSED_IN_MEMORY]};
    return (is_known || is_used) && !body->has_own_convention &&
           (!is_shared || passing != ST_PASSED_SOMEHOW);
}

static void add_returns(struct probe_search *search, const struct st_body *body)
{
    const struct st_poll_layout *result = &search->function->result;
    struct st_probe probe = {.result_register = search->convention->results[result->tag_register]};
    search->coverage.leaves &= search->code.count > 0;
    ST_VEC_EACH (at, &search->code) {
        bool jumps = at->flow == ST_FLOW_JUMP || at->flow == ST_FLOW_BRANCH;
        if (at->flow == ST_FLOW_RETURN) {
            add(search, ST_PROBE_LEAVE, at->elf_addr, probe);
        } else if (jumps && at->target == body->host.start) {
            search->coverage.counts = false; /* a loop would be counted as calls */
        } else if ((jumps && (at->target < body->host.start || at->target >= body->host.end)) ||
                   (at->flow == ST_FLOW_ONWARDS && search->function->kind != ST_FUNCTION_ASYNC)) {
            search->coverage.leaves = false; /* a tail call, which no async function ends in */
        }
    }
}

static void add_own(struct probe_search *search, const struct st_body *body)
{
    const struct st_function *function = search->function;
    const struct st_calling_convention *convention = search->convention;
    struct st_probe probe = {.result_register = convention->result_address};
    if (function->kind != ST_FUNCTION_SYNC) {
        search->coverage.counts &= find_self(search, body, function->result.passing,
                                             function->kind == ST_FUNCTION_ASYNC, &probe.future);
    }
    if (function->kind == ST_FUNCTION_FUTURE &&
        convention->result_address == convention->arguments[0]) {
        bool is_displaced = probe.future.base == convention->arguments[1];
        search->coverage.counts &=
            is_displaced == (function->result.passing == ST_PASSED_IN_MEMORY);
    }
    probe.wants_caller = st_merged_may_share(search->functions, function);
    add(search, ST_PROBE_ENTER, body->host.start, probe);
    add_returns(search, body);
}

static void add_inlined(struct probe_search *search, const struct st_body *body)
{
    struct st_inlined_poll poll;
    st_inlined_poll_find(search->functions, search->function, body, &search->code, &poll);
    search->coverage.counts &= poll.loads.count > 0;
    struct st_probe probe = {.is_inlined = true};
    ST_VEC_EACH (index, &poll.loads) {
        const struct st_instruction *load = &search->code.items[*index];
        int64_t offset = (int64_t)load->offset - search->function->state_offset;
        probe.future = (struct st_place){.base = load->base, .offset = (int32_t)offset};
        add(search, ST_PROBE_ENTER, load->elf_addr, probe);
    }
    ST_VEC_EACH (exit, &poll.exits) {
        add(search, ST_PROBE_LEAVE, *exit, probe);
    }
    st_vec_free(&poll.loads);
    st_vec_free(&poll.exits);
}

/* Optimized drop glue begins by testing the state. A probe costs less on the branch after that. */
static uint64_t cheapest_drop(struct probe_search *search, const struct st_body *body,
                              struct st_place *future)
{
    if (search->function->kind != ST_FUNCTION_ASYNC) {
        return body->host.start;
    }
    st_machine_code_decode(search->functions->code, body->host, &search->code);
    ST_VEC_EACH (at, &search->code) {
        if (at->flow == ST_FLOW_BRANCH && find_self_at(search, body, at->elf_addr, future)) {
            return at->elf_addr;
        }
        if (at->flow != ST_FLOW_NEXT || at->stores_byte) {
            break;
        }
    }
    return body->host.start;
}

static void add_drops(struct probe_search *search)
{
    const struct st_body *bodies = search->functions->bodies.items;
    search->coverage.drops = search->function->first_drop != ST_NO_BODY;
    for (uint32_t at = search->function->first_drop; at != ST_NO_BODY; at = bodies[at].next) {
        struct st_probe probe = {0};
        if (!bodies[at].is_inlined &&
            find_self(search, &bodies[at], ST_PASSED_IN_REGISTERS,
                      search->function->kind == ST_FUNCTION_ASYNC, &probe.future)) {
            uint64_t elf_addr = cheapest_drop(search, &bodies[at], &probe.future);
            add(search, ST_PROBE_DROP, elf_addr, probe);
        } else {
            search->coverage.drops = false;
        }
    }
}

static bool may_count(const struct probe_search *search)
{
    const struct st_function *function = search->function;
    const struct st_body *bodies = search->functions->bodies.items;
    for (uint32_t at = function->first_body; at != ST_NO_BODY; at = bodies[at].next) {
        if (bodies[at].is_inlined && (bodies[at].range_count == 0 || function->await_count == 0)) {
            return false;
        }
    }
    return search->convention && function->first_body != ST_NO_BODY && !function->is_shared &&
           !function->is_erased && !function->folded_into &&
           (function->kind != ST_FUNCTION_ASYNC || function->has_state) &&
           (function->kind != ST_FUNCTION_FUTURE ||
            (function->result.tag_size > 0 && function->result.passing != ST_PASSED_SOMEHOW));
}

struct st_coverage st_probes_find(const struct st_functions *functions,
                                  const struct st_function *function, st_probes *probes)
{
    struct probe_search search = {functions, function, functions->module->elf->arch->convention,
                                  .found = probes};
    probes->count = 0;
    search.coverage = (struct st_coverage){.counts = may_count(&search), .leaves = true};
    for (uint32_t at = function->first_body; search.coverage.counts && at != ST_NO_BODY;) {
        const struct st_body *body = &functions->bodies.items[at];
        st_machine_code_decode(functions->code, body->host, &search.code);
        (body->is_inlined ? add_inlined : add_own)(&search, body);
        at = body->next;
    }

    /* Only its result tells a written future from the next one at its address. */
    search.coverage.counts &= search.coverage.leaves || function->kind != ST_FUNCTION_FUTURE;
    if (search.coverage.counts) {
        add_drops(&search);
    } else {
        search.coverage = (struct st_coverage){0};
        probes->count = 0;
    }
    st_vec_free(&search.code);
    return search.coverage;
}

static void add_entries(const struct st_functions *functions, const struct st_function *function,
                        st_u64s *elf_addrs, bool *is_complete)
{
    ST_AUTO_FREE st_probes found = {0};
    struct probe_search search = {functions, function, .found = &found};
    for (uint32_t at = function->first_body; at != ST_NO_BODY;) {
        const struct st_body *body = &functions->bodies.items[at];
        search.coverage.counts = true;
        if (body->is_inlined && function->kind == ST_FUNCTION_ASYNC) {
            st_machine_code_decode(functions->code, body->host, &search.code);
            add_inlined(&search, body);
        } else if (!body->is_inlined) {
            add(&search, ST_PROBE_ENTER, body->host.start, (struct st_probe){0});
        }
        *is_complete &= search.coverage.counts;
        at = body->next;
    }
    ST_VEC_EACH (probe, &found) {
        if (probe->role == ST_PROBE_ENTER) {
            st_vec_add(elf_addrs, probe->elf_addr);
        }
    }
    *is_complete &= function->first_body != ST_NO_BODY;
    st_vec_free(&search.code);
}

/* Those of an async function are its polls, which add_inlined finds. */
static bool has_inlined_calls(const struct st_functions *functions,
                              const struct st_function *function)
{
    const struct st_body *bodies = functions->bodies.items;
    bool is_inlined = false;
    for (uint32_t at = function->first_body; at != ST_NO_BODY; at = bodies[at].next) {
        is_inlined |= bodies[at].is_inlined;
    }
    return is_inlined && function->kind != ST_FUNCTION_ASYNC;
}

void st_probes_entries(const struct st_functions *functions, const char *name, st_u64s *elf_addrs,
                       bool *is_complete)
{
    const struct st_function *searched = NULL; /* one search serves all instantiations */
    ST_VEC_EACH (function, &functions->all) {
        if (!st_function_is_called(function, name)) {
            continue;
        }
        add_entries(functions, function, elf_addrs, is_complete);
        if (has_inlined_calls(functions, function) &&
            (!searched || searched->name != function->name || searched->line != function->line)) {
            size_t count = elf_addrs->count;
            st_inlined_call_entries(functions, function, elf_addrs);
            *is_complete &= elf_addrs->count > count;
            searched = function;
        }
    }
}
