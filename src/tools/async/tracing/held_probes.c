/*
 * A server's handler is inlined into the async block of the framework that boxes it, and the
 * optimizer leaves no instruction that is the start of its poll. But that holder is polled through
 * a vtable, and its state says at each entry and return whether the handler is pending in it.
 */
#include "base/must.h"
#include "rust/inlined_polls.h"
#include "tools/async/tracing/probes.h"

/* With a single .await, these come to it without a condition. Its future need have no code. */
static const char *const adapters[] = {"<F as axum::handler::Handler>::call::"};

struct held_search {
    const struct st_functions *functions;
    const struct st_function *function;
    st_probes *found;
    struct st_coverage coverage;
    size_t body_count; /* of the function's, those that are in the holders so far */
};

static bool is_adapter(const struct st_function *holder)
{
    for (size_t i = 0; holder->await_count == 1 && i < ST_COUNT(adapters); i++) {
        if (st_slice_starts(st_slice_of(holder->name), adapters[i])) {
            return true;
        }
    }
    return false;
}

static const struct st_body *body_at(const struct st_functions *functions, uint32_t index)
{
    return index == ST_NO_BODY ? NULL : &functions->bodies.items[index];
}

/* The function's code in a holder's, or NULL. It adds how many copies are there to `count`. */
static const struct st_body *find_copy(const struct held_search *search, const struct st_body *host,
                                       size_t *count)
{
    const struct st_body *found = NULL;
    for (const struct st_body *body = body_at(search->functions, search->function->first_body);
         body; body = body_at(search->functions, body->next)) {
        if (body->is_inlined && body->host.start == host->host.start) {
            found = body;
            ++*count;
        }
    }
    return found;
}

static bool find_way_in(struct held_search *search, const struct st_function *holder,
                        struct st_held_poll *poll)
{
    const struct st_body *host = body_at(search->functions, holder->first_body);
    if (host->is_inlined || host->next != ST_NO_BODY) {
        return false;
    }
    size_t copy_count = 0;
    const struct st_body *copy = find_copy(search, host, &copy_count);
    search->body_count += copy_count;
    if (is_adapter(holder)) {
        return true;
    }
    if (copy_count != 1) {
        return false;
    }

    ST_AUTO_FREE st_instructions code = {0};
    st_machine_code_decode(search->functions->code, host->host, &code);
    st_held_poll_find(search->functions, copy, &code, poll);
    poll->is_avoidable |= holder->await_count > 1;
    return poll->is_known;
}

/* Drop glue that does nothing is not worth a probe, which costs most on a return. */
static bool is_return(const struct st_functions *functions, uint64_t elf_addr)
{
    ST_AUTO_FREE st_instructions code = {0};
    st_machine_code_decode(functions->code, (struct st_address_range){elf_addr, elf_addr + 1},
                           &code);
    return code.count > 0 && code.items[0].flow == ST_FLOW_RETURN;
}

/* False if the function's polls in this holder cannot all be seen. */
static bool add_holder(struct held_search *search, const struct st_await *await)
{
    const struct st_functions *functions = search->functions;
    const struct st_function *holder = &functions->all.items[await->awaiter];
    if (holder->first_body == ST_NO_BODY) {
        return !holder->is_erased && !holder->folded_into;
    }

    ST_AUTO_FREE st_probes own = {0};
    struct st_held_poll poll = {0};
    struct st_coverage coverage = st_probes_find(functions, holder, &own);
    size_t state =
        ST_COROUTINE_SUSPENDED + (size_t)(await - functions->awaits.items) - holder->first_await;
    bool ok = coverage.counts && coverage.leaves && state <= UINT8_MAX &&
              find_way_in(search, holder, &poll);
    search->coverage.drops &= coverage.drops;

    struct st_probe held = {.function = search->function,
                            .is_inlined = true,
                            .holder = holder,
                            .held_at = await->offset,
                            .holder_state = (uint8_t)state,
                            .has_starts = poll.is_avoidable};
    ST_VEC_EACH (probe, &own) {
        ok &= !probe->wants_caller; /* its code may be that of another holder too */
        if (probe->role == ST_PROBE_DROP && is_return(functions, probe->elf_addr)) {
            search->coverage.drops = false;
            continue;
        }
        held.elf_addr = probe->elf_addr;
        held.role = probe->role;
        held.future = probe->future;
        held.future.offset += (int32_t)await->offset;
        st_vec_add(search->found, held);
    }

    held.role = ST_PROBE_START;
    for (size_t i = 0; held.has_starts && i < poll.starts.count; i++) {
        held.elf_addr = poll.starts.items[i];
        st_vec_add(search->found, held);
    }
    st_vec_free(&poll.starts);
    return ok;
}

static const struct st_await *await_numbered(const struct st_functions *functions, uint32_t number)
{
    return number ? &functions->awaits.items[number - 1] : NULL;
}

struct st_coverage st_probes_find_held(const struct st_functions *functions,
                                       const struct st_function *function, st_probes *probes)
{
    struct held_search search = {functions, function, probes, {true, true, true}};
    bool has_library_holder = false;
    const struct st_await *first = await_numbered(functions, function->first_awaited_at);
    for (const struct st_await *at = first; at; at = await_numbered(functions, at->next)) {
        has_library_holder |= functions->all.items[at->awaiter].is_library;
    }

    probes->count = 0;
    bool ok = has_library_holder && !function->is_library && function->has_state &&
              !function->folded_into && !st_function_own_body(functions, function);
    for (const struct st_await *at = first; ok && at; at = await_numbered(functions, at->next)) {
        ok = add_holder(&search, at);
    }

    /* A copy anywhere else is polled by something other than an .await. */
    size_t body_count = 0;
    for (const struct st_body *body = body_at(functions, function->first_body); body;
         body = body_at(functions, body->next)) {
        body_count++;
    }
    if (!ok || body_count != search.body_count || probes->count == 0) {
        probes->count = 0;
        return (struct st_coverage){0};
    }
    return search.coverage;
}
