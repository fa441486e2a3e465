#include "tools/async/tracing/uprobes.h"

#include <inttypes.h>
#include <linux/perf_event.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/utsname.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/must.h"
#include "base/path.h"
#include "base/scan.h"
#include "base/sort.h"
#include "target/libbpf.h"
#include "tools/async/tracing/bpf/protocol.h"

#define LONGEST_HOLD_NS (5 * ST_NS_PER_SECOND)
#define ENOUGH (-EAGAIN)
#define ATTACH_UPROBE_MULTI 48 /* it is newer than the headers that we may be built with */
#define UPROBE_TYPE_FILE "/sys/bus/event_source/devices/uprobe/type"

ST_BPF_PROGRAM(poller_object)

/* What an index of the map "probes" stands for. A trigger has no probe. */
struct uprobe_entry {
    const struct st_traced_program *program;
    const struct st_probe *probe;
    uint64_t elf_addr;
};

/* A link is set and taken out as a whole, so the addresses are split among them. */
enum link_group {
    LASTING,
    ENDINGS,     /* only leaves and drops, of functions that may yet be thinned */
    THIN_LEAVES, /* only those of thin functions */
    THIN_DROPS,  /* these are never set again */
    GROUP_COUNT,
};

typedef ST_VEC(int) link_list;

struct st_uprobes {
    struct st_tracer *tracer;
    struct st_libbpf lib;
    struct bpf_object *object;
    struct ring_buffer *ring;
    size_t ring_size;
    struct st_poller_state *state;
    bool has_multi;
    bool holds; /* threads at triggers */
    ST_VEC(struct uprobe_entry) entries;
    struct st_poller_probe *table; /* the map "probes" */
    link_list links[GROUP_COUNT];
    uint32_t pid;
    bool can_thin;
    bool watches_returns;
    uint32_t lost; /* as far as the instances have been told */

    /* During a read. */
    struct st_uprobe_counts *counts;
    size_t events_left;
};

/* One link takes all probes at once. Before Linux 6.10 it saw only the first thread. */
static bool has_multi_links(void)
{
    struct utsname system;
    const char *choice = getenv("SYMTRAIL_UPROBE_LINKS");
    struct st_slice release = st_slice_of(uname(&system) == 0 ? system.release : "");
    uint64_t major = 0;
    uint64_t minor = 0;
    return !(choice && strcmp(choice, "single") == 0) && st_scan_decimal(&release, &major) &&
           st_scan_literal(&release, ".") && st_scan_decimal(&release, &minor) &&
           (major > 6 || (major == 6 && minor >= 10));
}

static void list_entries(struct st_uprobes *uprobes, const struct st_traced_program *program)
{
    const struct st_map *triggers = &program->triggers;
    ST_AUTO_FREE st_u64s elf_addrs = {0};
    st_plan_discover_all(program->plan);
    ST_VEC_EACH (probe, &program->plan->probes) {
        st_vec_add(&elf_addrs, probe->elf_addr);
    }
    for (size_t i = 0; triggers->entries && i <= triggers->mask; i++) {
        if (triggers->entries[i].value) {
            st_vec_add(&elf_addrs, triggers->entries[i].key);
        }
    }
    st_sort_unique(&elf_addrs);

    ST_VEC_EACH (elf_addr, &elf_addrs) {
        for (const struct st_probe *probe = st_plan_probe_at(program->plan, *elf_addr); probe;
             probe = st_plan_next_probe(program->plan, probe)) {
            st_vec_add(&uprobes->entries, (struct uprobe_entry){program, probe, *elf_addr});
        }
        if (st_map_get(triggers, *elf_addr)) {
            st_vec_add(&uprobes->entries, (struct uprobe_entry){program, NULL, *elf_addr});
        }
    }
}

static bool is_followed(const struct st_uprobes *uprobes, const struct uprobe_entry *entry)
{
    return entry < st_vec_last(&uprobes->entries) && entry[1].program == entry->program &&
           entry[1].elf_addr == entry->elf_addr;
}

/* The kernel's struct pt_regs begins as a core's registers do. */
static uint8_t slot_of(unsigned dwarf_number)
{
    return (uint8_t)st_layout_slot_of(st_host_arch()->status_layout, dwarf_number);
}

static struct st_poller_probe describe(const struct uprobe_entry *entry)
{
    const struct st_probe *probe = entry->probe;
    if (!probe) {
        return (struct st_poller_probe){.action = ST_POLLER_HOLD};
    }
    const struct st_function *function = probe->function;
    struct st_poller_probe described = {
        .function = (uint32_t)((uintptr_t)function / sizeof *function),
        .future_offset = probe->future.offset,
        .future_slot = slot_of(probe->future.base),
        .result_slot = slot_of(probe->result_register),
        .action = probe->role == ST_PROBE_ENTER   ? ST_POLLER_ENTER
                  : probe->role == ST_PROBE_LEAVE ? ST_POLLER_LEAVE
                                                  : ST_POLLER_NOTE,
        .is_inlined = probe->is_inlined,
        .wants_caller = probe->wants_caller,
        .is_left = st_plan_coverage(entry->program->plan, function).leaves,
    };
    bool is_thin = st_plan_coverage(entry->program->plan, function).is_thin;
    if (probe->role == ST_PROBE_START || (is_thin && st_is_ending(probe))) {
        described.action = ST_POLLER_NOTE;
        return described;
    }
    if (probe->holder) {
        described.has_holder = true;
        described.holder_offset = (int32_t)(probe->holder->state_offset - probe->held_at);
    }
    if (function->kind == ST_FUNCTION_ASYNC) {
        described.reading = ST_POLLER_STATE;
        described.read_offset = function->state_offset;
    } else if (function->kind == ST_FUNCTION_FUTURE && probe->role == ST_PROBE_LEAVE) {
        bool is_in_memory = function->result.passing == ST_PASSED_IN_MEMORY;
        described.reading = is_in_memory ? ST_POLLER_TAG_IN_MEMORY : ST_POLLER_TAG_IN_REGISTER;
        described.read_offset = function->result.tag_offset;
        described.tag_size = function->result.tag_size;
        described.tag_mask = function->result.tag_mask;
        described.pending = function->result.pending;
    }
    return described;
}

static struct bpf_map *map_named(const struct st_uprobes *uprobes, const char *name)
{
    return uprobes->lib.bpf_object__find_map_by_name(uprobes->object, name);
}

static struct bpf_program *program_of(const struct st_uprobes *uprobes, bool holds)
{
    return uprobes->lib.bpf_object__find_program_by_name(uprobes->object,
                                                         holds ? "hit_and_hold" : "hit");
}

static bool fail_to(const char *what, struct st_error *err)
{
    if (errno == EPERM || errno == EACCES) {
        return st_fail_as(
            err, EPERM,
            "tracing is not permitted: it needs root, or CAP_BPF and CAP_PERFMON "
            "(before Linux 6.10, CAP_SYS_ADMIN). `symtrail async tree` needs neither");
    }
    return st_fail_errno(
        err, "tracing needs Linux 5.17 (6.0 for --at) with BTF and uprobes, and could not %s",
        what);
}

static bool load(struct st_uprobes *uprobes, struct st_error *err)
{
    const struct st_libbpf *lib = &uprobes->lib;
    uint32_t count = (uint32_t)st_max(uprobes->entries.count, 1);
    uprobes->object = lib->bpf_object__open_mem(poller_object().text, poller_object().length, NULL);
    bool ok = uprobes->object &&
              lib->bpf_map__set_max_entries(map_named(uprobes, "probes"), count) == 0 &&
              lib->bpf_map__set_max_entries(map_named(uprobes, "events"),
                                            (uint32_t)uprobes->ring_size) == 0 &&
              lib->bpf_program__set_autoload(program_of(uprobes, !uprobes->holds), false) == 0 &&
              (!uprobes->has_multi ||
               lib->bpf_program__set_expected_attach_type(program_of(uprobes, uprobes->holds),
                                                          ATTACH_UPROBE_MULTI) == 0) &&
              lib->bpf_object__load(uprobes->object) == 0;
    return ok || fail_to("load its BPF program", err);
}

static void *share(const struct st_uprobes *uprobes, const char *name, size_t size)
{
    void *memory = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED,
                        uprobes->lib.bpf_map__fd(map_named(uprobes, name)), 0);
    return memory == MAP_FAILED ? NULL : memory;
}

static size_t table_size(const struct st_uprobes *uprobes)
{
    return st_max(uprobes->entries.count, 1) * sizeof *uprobes->table;
}

static bool fill_probes(struct st_uprobes *uprobes, struct st_error *err)
{
    struct st_poller_probe *probes = share(uprobes, "probes", table_size(uprobes));
    uprobes->table = probes;
    if (!probes) {
        return fail_to("map its table of probes", err);
    }
    size_t run = 0;
    const struct uprobe_entry *entry = uprobes->entries.items;
    for (size_t i = 0; i < uprobes->entries.count && run < ST_POLLER_MOST_AT_ONE_ADDRESS; i++) {
        entry = &uprobes->entries.items[i];
        probes[i] = describe(entry);
        probes[i].is_followed = is_followed(uprobes, entry);
        run = probes[i].is_followed ? run + 1 : 0;
    }
    return run == 0 ||
           st_fail(err, "%s: more than %d probes meet at 0x%" PRIx64 "; trace less",
                   entry->program->module->path, ST_POLLER_MOST_AT_ONE_ADDRESS, entry->elf_addr);
}

static int deliver(void *context, void *bytes, size_t size)
{
    struct st_uprobes *uprobes = context;
    const struct st_poller_event *raw = bytes;
    const struct uprobe_entry *entry = &uprobes->entries.items[raw->probe];
    (void)size;
    if ((int32_t)(raw->lost - uprobes->lost) > 0) {
        uprobes->lost = raw->lost;
        st_instances_note_gap(uprobes->tracer->instances);
    }
    if (!entry->probe) {
        uint64_t *since = &uprobes->counts->held_since_ns;
        *since = *since ? *since : raw->time_ns;
        uprobes->tracer->fired |= st_map_get(&entry->program->triggers, entry->elf_addr);
        return 0;
    }
    bool is_call =
        entry->probe->function->kind == ST_FUNCTION_SYNC && entry->probe->role < ST_PROBE_WAKE;
    struct st_event event = {
        .moment = {.thread = raw->tid, .time_ns = raw->time_ns},
        .probe = entry->probe,
        .sp = raw->sp,
        .runtime_addr = is_call ? 0 : raw->runtime_addr,
        .reading = raw->reading,
        .holder_reading = raw->holder_reading,
        .caller = raw->caller,
    };
    st_instances_feed(uprobes->tracer->instances, entry->program->plan, event);
    return --uprobes->events_left ? 0 : ENOUGH;
}

static bool open_ring(struct st_uprobes *uprobes, struct st_error *err)
{
    const struct st_arch *arch = st_host_arch();
    uprobes->state = share(uprobes, "state", sizeof *uprobes->state);
    if (!uprobes->state) {
        return fail_to("map its state", err);
    }
    *uprobes->state = (struct st_poller_state){
        .wake_at = uprobes->ring_size / 4,
        .hold_ns = LONGEST_HOLD_NS,
        .sp_slot = slot_of(arch->sp),
        .pc_slot = slot_of(ST_SLOT_PC),
        .link_slot = slot_of(arch->call_pushes ? arch->sp : arch->link),
    };
    uprobes->ring = uprobes->lib.ring_buffer__new(st_uprobes_fd(uprobes), deliver, uprobes, NULL);
    return uprobes->ring || fail_to("map its ring buffer", err);
}

/* The part of union bpf_attr for BPF_LINK_CREATE. */
struct link_request {
    uint32_t program_fd;
    uint32_t target_fd;
    uint32_t attach_type;
    uint32_t flags;
    uint64_t cookie_or_path;
    uint64_t offsets;
    uint64_t counter_offsets;
    uint64_t cookies;
    uint32_t count;
    uint32_t multi_flags;
    uint32_t pid;
    uint32_t unused;
};

static bool add_link(struct st_uprobes *uprobes, enum link_group group,
                     struct link_request *request)
{
    request->program_fd =
        (uint32_t)uprobes->lib.bpf_program__fd(program_of(uprobes, uprobes->holds));
    int fd = (int)syscall(SYS_bpf, BPF_LINK_CREATE, request, sizeof *request);
    if (fd >= 0) {
        st_vec_add(&uprobes->links[group], fd);
    }
    return fd >= 0;
}

static bool link_singly(struct st_uprobes *uprobes, uint32_t pid, const char *path,
                        const st_u64s *offsets, const st_u64s *cookies)
{
    struct st_error ignored;
    ST_AUTO_FREE st_bytes text = {0};
    bool ok = st_read_whole(UPROBE_TYPE_FILE, ST_KIB, &text, &ignored);
    st_vec_add(&text, 0);
    struct perf_event_attr attr = {
        .size = sizeof attr,
        .type = ok ? (uint32_t)strtoul((const char *)text.items, NULL, 10) : 0,
        .uprobe_path = (uintptr_t)path,
    };

    for (size_t i = 0; ok && i < offsets->count; i++) {
        attr.probe_offset = offsets->items[i];
        int event = (int)syscall(SYS_perf_event_open, &attr, pid, -1, -1, PERF_FLAG_FD_CLOEXEC);
        struct link_request request = {.target_fd = (uint32_t)event,
                                       .attach_type = BPF_PERF_EVENT,
                                       .cookie_or_path = cookies->items[i]};
        ok = event >= 0 && add_link(uprobes, LASTING, &request);
        if (event >= 0) {
            close(event); /* the link holds it */
        }
    }
    return ok;
}

static const struct st_elf *elf_that_runs(const struct st_traced_program *program)
{
    struct st_error ignored;
    return (program->running ? st_cached_module(program->running, &ignored) : program->module)->elf;
}

/* For the first entry at an address. */
static enum link_group group_of(const struct st_uprobes *uprobes, const struct uprobe_entry *entry)
{
    enum link_group group = uprobes->can_thin ? THIN_DROPS : LASTING;
    for (bool has_more = true; has_more && group != LASTING;
         has_more = is_followed(uprobes, entry++)) {
        const struct st_probe *probe = entry->probe;
        enum link_group own = !probe || !st_is_ending(probe) ? LASTING
                              : !st_plan_coverage(entry->program->plan, probe->function).is_thin
                                  ? ENDINGS
                              : probe->role == ST_PROBE_LEAVE ? THIN_LEAVES
                                                              : THIN_DROPS;
        group = own < group ? own : group;
    }
    return group;
}

/* Lists the first entry at each of a group's addresses: its file offset, and its index. */
static bool list_offsets(const struct st_uprobes *uprobes, const struct st_traced_program *program,
                         enum link_group group, st_u64s *offsets, st_u64s *cookies,
                         struct st_error *err)
{
    const struct st_elf *elf = elf_that_runs(program);
    for (size_t i = 0; i < uprobes->entries.count; i++) {
        const struct uprobe_entry *entry = &uprobes->entries.items[i];
        uint64_t offset;
        if (entry->program != program || (i > 0 && is_followed(uprobes, entry - 1)) ||
            group_of(uprobes, entry) != group) {
            continue;
        }
        if (!st_elf_offset_of_addr(elf, entry->elf_addr, &offset)) {
            return st_fail(err, "%s: its code is not in the file", program->module->path);
        }
        st_vec_add(offsets, offset);
        st_vec_add(cookies, i);
    }
    return true;
}

static bool attach_program(struct st_uprobes *uprobes, const struct st_traced_program *program,
                           enum link_group group, struct st_error *err)
{
    uint32_t pid = uprobes->pid;
    ST_AUTO_FREE st_u64s offsets = {0};
    ST_AUTO_FREE st_u64s cookies = {0};
    bool ok = list_offsets(uprobes, program, group, &offsets, &cookies, err);

    /* The file that we have read, whatever has its name by now. */
    struct st_path path;
    int fd = ok ? st_file_dup(elf_that_runs(program)->file, err) : -1;
    ok = fd >= 0;
    st_path_format(&path, "/proc/self/fd/%d", fd);
    struct link_request request = {
        .attach_type = ATTACH_UPROBE_MULTI,
        .cookie_or_path = (uintptr_t)path.text,
        .offsets = (uintptr_t)offsets.items,
        .cookies = (uintptr_t)cookies.items,
        .count = (uint32_t)offsets.count,
        .pid = pid,
    };
    if (ok && offsets.count > 0) {
        ok = (uprobes->has_multi ? add_link(uprobes, group, &request)
                                 : link_singly(uprobes, pid, path.text, &offsets, &cookies)) ||
             (errno == ESRCH ? st_fail_errno(err, "process %u", pid)
                             : fail_to("set its probes", err));
    }
    if (fd >= 0) {
        close(fd);
    }
    return ok;
}

static bool attach(struct st_uprobes *uprobes, enum link_group group, struct st_error *err)
{
    ST_VEC_EACH (program, &uprobes->tracer->programs) {
        if (!attach_program(uprobes, program, group, err)) {
            return false;
        }
    }
    return true;
}

static void detach(link_list *links)
{
    ST_VEC_EACH (link, links) {
        close(*link);
    }
    st_vec_free(links);
}

static bool start(struct st_uprobes *uprobes, struct st_error *err)
{
    const struct st_tracer *tracer = uprobes->tracer;
    ST_VEC_EACH (program, &tracer->programs) {
        const struct st_module *module = program->module;
        if (module->elf->arch != st_host_arch() || !module->elf->is_64) {
            return st_fail(err, "%s is for another machine; trace it with --remote", module->path);
        }
        list_entries(uprobes, program);
    }
    bool ok = st_libbpf_load(&uprobes->lib, err) && load(uprobes, err) &&
              fill_probes(uprobes, err) && open_ring(uprobes, err) &&
              attach(uprobes, LASTING, err) && attach(uprobes, ENDINGS, err);
    if (ok) {
        __atomic_store_n(&uprobes->state->is_on, 1, __ATOMIC_RELEASE); /* all probes at once */
    }
    return ok;
}

struct st_uprobes *st_uprobes_start(struct st_tracer *tracer, uint32_t pid, size_t ring_size,
                                    bool may_thin, struct st_error *err)
{
    struct st_uprobes *uprobes = st_xnew(struct st_uprobes);
    uprobes->tracer = tracer;
    uprobes->ring_size = ring_size;
    uprobes->has_multi = has_multi_links();
    uprobes->holds = tracer->triggers.count > 0;
    uprobes->pid = pid;
    uprobes->can_thin = may_thin && uprobes->has_multi;
    if (!start(uprobes, err)) {
        st_uprobes_close(uprobes);
        return NULL;
    }
    return uprobes;
}

void st_uprobes_close(struct st_uprobes *uprobes)
{
    if (!uprobes) {
        return;
    }
    if (uprobes->state) {
        __atomic_store_n(&uprobes->state->is_on, 0, __ATOMIC_RELEASE);
        st_uprobes_release(uprobes);
        munmap(uprobes->state, sizeof *uprobes->state);
    }
    for (size_t group = 0; group < GROUP_COUNT; group++) {
        detach(&uprobes->links[group]);
    }
    if (uprobes->table) {
        munmap(uprobes->table, table_size(uprobes));
    }
    if (uprobes->object) {
        uprobes->lib.ring_buffer__free(uprobes->ring);
        uprobes->lib.bpf_object__close(uprobes->object);
    }
    st_vec_free(&uprobes->entries);
    free(uprobes);
}

bool st_uprobes_can_thin(const struct st_uprobes *uprobes)
{
    return uprobes->can_thin;
}

/* For a moment both links are set. The second event of a leave or a drop then finds nothing to end.
 */
void st_uprobes_thin(struct st_uprobes *uprobes)
{
    for (size_t i = 0; i < uprobes->entries.count; i++) {
        struct st_poller_probe now = describe(&uprobes->entries.items[i]);
        uprobes->table[i].is_left = now.is_left;
        uprobes->table[i].action = now.action;
    }

    struct st_error ignored;
    link_list old = uprobes->links[ENDINGS];
    uprobes->links[ENDINGS] = (link_list){0};
    if (attach(uprobes, ENDINGS, &ignored)) {
        detach(&old);
    } else {
        detach(&uprobes->links[ENDINGS]);
        uprobes->links[ENDINGS] = old;
    }
    st_uprobes_watch_returns(uprobes, false);
}

void st_uprobes_watch_returns(struct st_uprobes *uprobes, bool watches)
{
    struct st_error ignored;
    if (watches && !uprobes->watches_returns) {
        attach(uprobes, THIN_LEAVES, &ignored);
    } else if (!watches) {
        detach(&uprobes->links[THIN_LEAVES]);
    }
    uprobes->watches_returns = watches;
}

int st_uprobes_fd(const struct st_uprobes *uprobes)
{
    return uprobes->lib.bpf_map__fd(map_named(uprobes, "events"));
}

/* One ring's worth is all that was there when this began, however fast the threads are. */
void st_uprobes_read(struct st_uprobes *uprobes, struct st_uprobe_counts *counts)
{
    uprobes->counts = counts;
    uprobes->events_left = uprobes->ring_size / sizeof(struct st_poller_event);
    int result = uprobes->lib.ring_buffer__consume(uprobes->ring);

    counts->lost = __atomic_load_n(&uprobes->state->lost, __ATOMIC_ACQUIRE);
    counts->late = __atomic_load_n(&uprobes->state->late, __ATOMIC_ACQUIRE);
    if (result != ENOUGH && (uint32_t)counts->lost != uprobes->lost) {
        uprobes->lost = (uint32_t)counts->lost;
        st_instances_note_gap(uprobes->tracer->instances);
    }
}

void st_uprobes_release(struct st_uprobes *uprobes)
{
    __atomic_fetch_add(&uprobes->state->releases, 1, __ATOMIC_RELEASE);
}
