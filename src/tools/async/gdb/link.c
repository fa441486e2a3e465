#include "tools/async/gdb/link.h"

#include <inttypes.h>
#include <stdio.h>
#include <unistd.h>

#include "arch/arm/cortex_m.h"
#include "base/must.h"
#include "base/scan.h"

#define MOST_WORDS ST_MIB
#define LONGEST_WORD (16 * ST_MIB)
#define READ_SIZE (64 * ST_KIB)

void st_gdb_message_free(struct st_gdb_message *message)
{
    st_vec_free(&message->words);
    st_buffer_free(&message->bytes);
}

void st_script_link_free(struct st_script_link *link)
{
    st_vec_free(&link->target.threads);
    st_buffer_free(&link->out);
    st_buffer_free(&link->in);
    st_gdb_message_free(&link->answer);
}

static bool break_link(struct st_script_link *link, int code, const char *cause)
{
    link->is_broken = true;
    return st_fail_as(&link->broken, code, "the link to GDB: %s", cause);
}

/* The next `size` bytes, which last until the next call; or NULL. */
static const char *take(struct st_script_link *link, size_t size)
{
    struct st_buffer *in = &link->in;
    if (link->in_taken == in->bytes.count) {
        link->in_taken = in->bytes.count = 0;
    }
    while (!in->bytes.items || in->bytes.count - link->in_taken < size) {
        char *room = st_must(st_buffer_room(in, READ_SIZE));
        ssize_t got = read(link->fd, room, READ_SIZE);
        if (got > 0) {
            st_buffer_keep(in, room + got);
        } else if (got == 0 || errno != EINTR) {
            break_link(link, got ? errno : EPIPE, got ? strerror(errno) : "it is closed");
            return NULL;
        }
    }
    link->in_taken += size;
    return in->bytes.items + link->in_taken - size;
}

static bool take_size(struct st_script_link *link, size_t limit, size_t *size)
{
    const char *bytes = take(link, sizeof(uint32_t));
    *size = bytes ? st_load32((const uint8_t *)bytes, false) : 0;
    return bytes && (*size <= limit || break_link(link, EINVAL, "a message is too large"));
}

bool st_gdb_receive(struct st_script_link *link, struct st_gdb_message *message)
{
    size_t count;
    message->words.count = 0;
    st_buffer_clear(&message->bytes);
    if (link->is_broken || !take_size(link, MOST_WORDS, &count)) {
        return false;
    }

    for (size_t i = 0; i < count; i++) {
        size_t size;
        const char *bytes = take_size(link, LONGEST_WORD, &size) ? take(link, size) : NULL;
        if (!bytes) {
            return false;
        }
        st_put_bytes(&message->bytes, bytes, size);
        st_put_char(&message->bytes, '\0');
        st_vec_add(&message->words, (struct st_slice){"", size});
    }

    const char *at = st_must(st_buffer_string(&message->bytes));
    ST_VEC_EACH (word, &message->words) {
        word->text = at;
        at += word->length + 1;
    }
    return true;
}

static void put_size(struct st_buffer *out, size_t size)
{
    uint32_t bytes = htole32((uint32_t)size);
    st_put_bytes(out, &bytes, sizeof bytes);
}

bool st_gdb_send(struct st_script_link *link, const char *const *words, size_t count)
{
    put_size(&link->out, count);
    for (size_t i = 0; i < count; i++) {
        put_size(&link->out, strlen(words[i]));
        st_put(&link->out, words[i]);
    }
    link->is_broken = link->is_broken || !st_buffer_flush(&link->out, link->fd, &link->broken);
    return !link->is_broken;
}

uint64_t st_gdb_number(const struct st_gdb_message *message, size_t word)
{
    uint64_t value = 0;
    struct st_slice in = word < message->words.count ? message->words.items[word] : st_slice_of("");
    return st_scan_hex(&in, &value) ? value : 0;
}

/* A question has a name, a text, and a thread, an address and a size. False for "cannot". */
static bool ask(struct st_script_link *link, const char *question, const char *text,
                const uint64_t numbers[static 3])
{
    char digits[3][17];
    for (size_t i = 0; i < 3; i++) {
        (void)snprintf(digits[i], sizeof digits[i], "%" PRIx64, numbers[i]);
    }
    const char *words[] = {question, text, digits[0], digits[1], digits[2]};
    return link->has_target && st_gdb_send(link, words, ST_COUNT(words)) &&
           st_gdb_receive(link, &link->answer) && link->answer.words.count > 0;
}

static struct st_script_link *link_of(struct st_target *target)
{
    return (struct st_script_link *)target;
}

static bool list_threads(struct st_target *target, st_u64s *ids)
{
    struct st_script_link *link = link_of(target);
    if (!ask(link, "threads", "", (uint64_t[3]){0})) {
        return false;
    }
    st_must(st_vec_resize(ids, link->answer.words.count));
    for (size_t i = 0; i < ids->count; i++) {
        ids->items[i] = st_gdb_number(&link->answer, i);
    }
    return true;
}

/* The words of the answer about a hart; "-" in a question stands for a register that none has. */
enum {
    HART_NAME,
    HART_PC,
    HART_PRIVILEGE,
    HART_SATP, /* or a Cortex-M's psp */
    HART_DWARF_0
};

static const char *register_names(const struct st_arch *arch, struct st_buffer *names)
{
    bool is_riscv = arch && st_arch_is_riscv(arch);
    st_put(names, is_riscv ? "pc priv satp" : arch == &st_arch_arm ? "pc - psp" : "pc - -");
    for (size_t i = 0; arch && i < arch->register_count; i++) {
        st_put_char(names, ' ');
        st_put(names, arch->register_names[i]);
    }
    return st_must(st_buffer_string(names));
}

static bool read_hart(struct st_target *target, uint64_t id, struct st_hart *hart)
{
    struct st_script_link *link = link_of(target);
    const struct st_gdb_message *answer = &link->answer;
    struct st_buffer names ST_CLEANUP(st_buffer_free) = {0};
    if (!ask(link, "hart", register_names(target->arch, &names), (uint64_t[3]){id}) ||
        answer->words.count < HART_DWARF_0) {
        return false;
    }

    const struct st_slice *words = answer->words.items;
    *hart = (struct st_hart){
        .thread = {.tid = id, .registers.pc = st_gdb_number(answer, HART_PC)},
        .privilege = words[HART_PRIVILEGE].length > 0
                         ? (enum st_privilege)(st_gdb_number(answer, HART_PRIVILEGE) & 3)
                         : ST_PRIVILEGE_NONE,
    };
    if (target->arch != &st_arch_arm) {
        hart->satp = st_gdb_number(answer, HART_SATP);
    } else if (words[HART_SATP].length > 0) {
        st_register_set(&hart->thread.registers, ST_ARM_PSP, st_gdb_number(answer, HART_SATP));
    }
    hart->thread.registers.mode = target->arch ? target->arch->mode_bit : 0;
    (void)snprintf(hart->thread.name, sizeof hart->thread.name, "%s", words[HART_NAME].text);
    for (unsigned i = 0; i < st_min(answer->words.count - HART_DWARF_0, ST_REGISTER_COUNT); i++) {
        if (words[HART_DWARF_0 + i].length > 0) {
            st_register_set(&hart->thread.registers, i, st_gdb_number(answer, HART_DWARF_0 + i));
        }
    }
    return true;
}

static bool read_register(struct st_target *target, uint64_t id, const char *name, uint64_t *value)
{
    struct st_script_link *link = link_of(target);
    bool is_known = ask(link, "hart", name, (uint64_t[3]){id}) &&
                    link->answer.words.count > HART_NAME + 1 &&
                    link->answer.words.items[HART_NAME + 1].length > 0;
    *value = st_gdb_number(&link->answer, HART_NAME + 1);
    return is_known;
}

static enum st_memory_status read_by(struct st_script_link *link, const char *question, uint64_t id,
                                     uint64_t address, char *to, size_t size)
{
    for (size_t done = 0, part; done < size; done += part) {
        part = st_min(size - done, LONGEST_WORD);
        if (!ask(link, question, "", (uint64_t[3]){id, address + done, part}) ||
            link->answer.words.items[0].length != part) {
            return ST_MEMORY_UNMAPPED;
        }
        memcpy(to + done, link->answer.words.items[0].text, part);
    }
    return ST_MEMORY_READ;
}

static enum st_memory_status read_virtual(struct st_target *target, uint64_t id,
                                          uint64_t runtime_addr, void *to, size_t size)
{
    return read_by(link_of(target), "read", id, runtime_addr, to, size);
}

static enum st_memory_status read_physical(struct st_target *target, uint64_t physical_addr,
                                           void *to, size_t size)
{
    return read_by(link_of(target), "read-physical", 0, physical_addr, to, size);
}

static bool set_breakpoint(struct st_target *target, uint64_t runtime_addr, unsigned size)
{
    return ask(link_of(target), "break", "", (uint64_t[3]){0, runtime_addr, size});
}

static bool clear_breakpoint(struct st_target *target, uint64_t runtime_addr, unsigned size)
{
    return ask(link_of(target), "clear", "", (uint64_t[3]){0, runtime_addr, size});
}

static bool ask_for_text(struct st_script_link *link, const char *question, const char *text,
                         struct st_buffer *out)
{
    if (!ask(link, question, text, (uint64_t[3]){0})) {
        return false;
    }
    st_put_bytes(out, link->answer.words.items[0].text, link->answer.words.items[0].length);
    return true;
}

static bool monitor(struct st_target *target, const char *command, struct st_buffer *out)
{
    return ask_for_text(link_of(target), "monitor", command, out);
}

static bool read_maps(struct st_target *target, struct st_buffer *out)
{
    return ask_for_text(link_of(target), "maps", "", out);
}

static bool check(struct st_target *target, struct st_error *err)
{
    const struct st_script_link *link = link_of(target);
    if (link->is_broken) {
        *err = link->broken;
        return false;
    }
    return link->has_target || st_fail_as(err, ESRCH, "the program has ended");
}

static const struct st_target_ops ops = {
    .read = read_virtual,
    .check = check,
    .list_threads = list_threads,
    .read_hart = read_hart,
    .read_register = read_register,
    .set_breakpoint = set_breakpoint,
    .clear_breakpoint = clear_breakpoint,
    .read_physical = read_physical,
    .monitor = monitor,
    .read_maps = read_maps,
};

void st_script_link_set_target(struct st_script_link *link, const char *name,
                               const struct st_arch *arch)
{
    st_vec_free(&link->target.threads);
    link->target = (struct st_target){.ops = &ops, .name = name, .arch = arch};

    /* Elsewhere, a monitor command that failed during a hit would end GDB's `continue`. */
    link->target.has_physical_memory = ask(link, "is-qemu", "", (uint64_t[3]){0});
}
