/*
 * The C++ exception that has ended the program, by the Itanium C++ ABI: chapter 2 of its part on
 * exceptions, and 2.9.5 for the types. libstdc++ and libc++abi agree on all that is used here.
 */
#include <inttypes.h>

#include "arch/effects.h"
#include "arch/linux.h"
#include "base/scan.h"
#include "demangle/demangle.h"
#include "tools/crash/cause/death.h"

#define WORD ((uint64_t)8)
#define GNU_CLASS 0x474e5543432b2b00ULL  /* "GNUCC++" */
#define LLVM_CLASS 0x434c4e47432b2b00ULL /* "CLNGC++" */
#define DEPENDENT 1                      /* in the class: it only points at the thrown object */

#define MOST_BLOCKS 256 /* in the DTV, the vector of a thread's blocks of local storage */
#define LARGEST_BLOCK (64 * ST_KIB)
#define MOST_BASES 64
#define MOST_INSTRUCTIONS 16

/* From the `_Unwind_Exception` in an exception's header. */
enum {
    TO_TYPE = -80,
    TO_LLVM_PRIMARY = -88,
    TO_OBJECT = 32,
    FROM_GNU_HEADER = 80,
    FROM_LLVM_HEADER = 96,
};

struct thrown_object {
    uint64_t addr;
    uint64_t type; /* its std::type_info */
};

static bool read_header(const struct st_death *death, uint64_t header, struct thrown_object *out)
{
    uint64_t unwind = header + FROM_GNU_HEADER;
    uint64_t class = st_death_word(death, unwind);
    uint64_t primary = unwind + (uint64_t)TO_TYPE;
    if ((class & ~(uint64_t)DEPENDENT) != GNU_CLASS) {
        unwind = header + FROM_LLVM_HEADER;
        class = st_death_word(death, unwind);
        primary = unwind + (uint64_t)TO_LLVM_PRIMARY;
        if ((class & ~(uint64_t)DEPENDENT) != LLVM_CLASS) {
            return false;
        }
    }

    out->addr = class & DEPENDENT ? st_death_word(death, primary) : unwind + TO_OBJECT;
    out->type = st_death_word(death, out->addr - TO_OBJECT + (uint64_t)TO_TYPE);
    return true;
}

static uint64_t local_storage_size(const struct st_module *module)
{
    for (size_t i = 0; module && module->elf && i < module->elf->segment_count; i++) {
        if (module->elf->segments[i].type == PT_TLS) {
            return st_min(module->elf->segments[i].memory_size, LARGEST_BLOCK);
        }
    }
    return 0;
}

/*
 * `terminate` is called as a handler of the exception, so the runtime's `__cxa_eh_globals` points
 * at that. It has no symbol, but is in the runtime's block of the thread's local storage, and
 * nothing else there points at an exception's header.
 */
static bool find_in_local_storage(const struct st_death *death, const struct st_module *runtime,
                                  struct thrown_object *out)
{
    uint64_t thread_pointer = death->core->thread_extras.items[0].thread_pointer;
    int64_t place = st_linux_abi_of(death->core->arch)->thread_vector;
    uint64_t vector = st_death_word(death, thread_pointer + (uint64_t)place * WORD);
    uint64_t size = local_storage_size(runtime);
    uint64_t count = st_min(st_death_word(death, vector - 2 * WORD), MOST_BLOCKS);
    for (uint64_t i = 1; thread_pointer && vector && i <= count; i++) {
        uint64_t block = st_death_word(death, vector + 2 * i * WORD);
        for (uint64_t at = 0; block && at < size; at += WORD) {
            uint64_t header = st_death_word(death, block + at);
            if (header && read_header(death, header, out)) {
                return true;
            }
        }
    }
    return false;
}

/* libc++abi may keep the same under a key of pthread's, whose values are in the thread's record. */
static bool find_under_key(const struct st_death *death, struct thrown_object *out)
{
    uint64_t thread_pointer = death->core->thread_extras.items[0].thread_pointer;
    for (uint64_t at = 0; thread_pointer && at < 2 * (uint64_t)ST_THREAD_RECORD_SIZE; at += WORD) {
        uint64_t globals = st_death_word(death, thread_pointer - ST_THREAD_RECORD_SIZE + at);
        uint64_t header = globals ? st_death_word(death, globals) : 0;
        uint64_t class = header ? st_death_word(death, header + FROM_LLVM_HEADER) : 0;
        if ((class & ~(uint64_t)DEPENDENT) == LLVM_CLASS) {
            return read_header(death, header, out);
        }
    }
    return false;
}

/* As it is mangled. gcc marks that of a local type with a star. */
static struct st_slice name_of(struct st_death *death, uint64_t type)
{
    struct st_slice name = st_slice_of(st_death_c_string(death, st_death_word(death, type + WORD)));
    st_scan_literal(&name, "*");
    return name;
}

/* Moves *object to its base class of this name. A virtual base's offset is in the vtable. */
static bool find_base(struct st_death *death, const char *name, struct thrown_object *object,
                      unsigned *steps_left)
{
    if (st_slice_is(name_of(death, object->type), name)) {
        return true;
    }

    uint64_t own_type = st_death_word(death, st_death_word(death, object->type) - WORD);
    struct st_slice kind = name_of(death, own_type);
    bool is_single = st_slice_is(kind, "N10__cxxabiv120__si_class_type_infoE") ||
                     st_slice_is(kind, "St19__iosfail_type_info");
    bool is_multiple = st_slice_is(kind, "N10__cxxabiv121__vmi_class_type_infoE");
    uint64_t count = is_multiple ? st_death_word(death, object->type + 2 * WORD) >> 32 : is_single;
    for (uint64_t i = 0; *steps_left > 0 && i < count; i++) {
        uint64_t entry = object->type + (is_single ? 2 : 3 + 2 * i) * WORD;
        int64_t flags = is_single ? 0 : (int64_t)st_death_word(death, entry + WORD);
        uint64_t offset = (uint64_t)(flags >> 8);
        offset =
            flags & 1 ? st_death_word(death, st_death_word(death, object->addr) + offset) : offset;

        struct thrown_object base = {object->addr + offset, st_death_word(death, entry)};
        --*steps_left;
        if (find_base(death, name, &base, steps_left)) {
            *object = base;
            return true;
        }
    }
    return false;
}

static bool as_base(struct st_death *death, const char *name, struct thrown_object *object)
{
    unsigned steps_left = MOST_BASES;
    return find_base(death, name, object, &steps_left);
}

struct getter_run {
    uint64_t values[ST_REGISTER_COUNT + 1];
    uint64_t known;
};

static void apply(const struct st_death *death, const struct st_effect *effect,
                  struct getter_run *run)
{
    if (effect->action == ST_DO_STORE || effect->rd == ST_ZERO_REGISTER) {
        return;
    }
    uint64_t value = (uint64_t)effect->immediate;
    bool is_known = effect->action == ST_DO_POINT;
    if (effect->action == ST_DO_ADD || effect->action == ST_DO_LOAD) {
        is_known = (run->known >> effect->rs1 & run->known >> effect->rs2 & 1) != 0;
        value += run->values[effect->rs1] + run->values[effect->rs2];
        value = effect->action == ST_DO_LOAD ? st_death_word(death, value) : value;
    }
    run->values[effect->rd] = value;
    run->known = (run->known & ~(1ULL << effect->rd)) | (uint64_t)is_known << effect->rd;
}

/* What a method returns, if it only adds and loads, as most that are called `what` do; else 0. */
static uint64_t run_getter(const struct st_death *death, uint64_t pc, uint64_t object)
{
    const struct st_arch *arch = death->core->arch;
    unsigned result = arch->convention->results[0];
    struct getter_run run = {.known =
                                 1ULL << ST_ZERO_REGISTER | 1ULL << arch->convention->arguments[0]};
    run.values[arch->convention->arguments[0]] = object;
    for (int count = 0; count < MOST_INSTRUCTIONS; count++) {
        uint8_t code[ST_DECODER_REACH + ST_SLACK] = {0};
        struct st_cursor in = st_cursor_over(code, ST_DECODER_REACH, false);
        struct st_effects effects = {.via = ST_ZERO_REGISTER};
        if (st_memory_read(&death->memory, pc, code, ST_DECODER_REACH) != ST_MEMORY_READ ||
            !arch->decode(&in, pc, &effects)) {
            return 0;
        }
        for (size_t i = 0; i < effects.count; i++) {
            apply(death, &effects.items[i], &run);
        }

        bool is_jump = effects.control == ST_CONTROL_JUMP && effects.via == ST_ZERO_REGISTER;
        if (!is_jump && effects.control > ST_CONTROL_PADDING) {
            bool has_result = effects.control == ST_CONTROL_RETURN && (run.known >> result & 1);
            return has_result ? run.values[result] : 0;
        }
        pc = is_jump ? effects.target : pc + effects.size;
    }
    return 0;
}

/* A program's own `what` may return any text, whatever its base class has. */
static bool is_standard(const struct st_death *death, uint64_t function)
{
    struct symtrail_result result = {0};
    st_must(symtrail_lookup(death->crash->target->source, &function, 1, 0, &result) != -ENOMEM);
    struct st_slice name = st_slice_of(result.symbol);
    return st_slice_starts(name, "std::") || st_slice_starts(name, "_ZNKSt");
}

/* `what` follows the two destructors. The two common bases keep their text after the vtable. */
static const char *text_of(struct st_death *death, struct thrown_object object)
{
    struct st_slice type = name_of(death, object.type);
    if (st_slice_is(type, "i")) {
        return st_crash_printf(death->crash, "%d", (int)st_death_word(death, object.addr));
    }
    if (st_slice_is(type, "PKc") || st_slice_is(type, "Pc") ||
        st_slice_starts(type, "NSt7__cxx1112basic_stringIc")) {
        return st_death_c_string(death, st_death_word(death, object.addr));
    }

    struct thrown_object base = object;
    if (!as_base(death, "St9exception", &base)) {
        return NULL;
    }
    uint64_t what = st_death_word(death, st_death_word(death, base.addr) + 2 * WORD);
    uint64_t text = run_getter(death, what, base.addr);
    if (!text && is_standard(death, what) &&
        (as_base(death, "St13runtime_error", &object) ||
         as_base(death, "St11logic_error", &object))) {
        text = st_death_word(death, object.addr + WORD);
    }
    return text ? st_death_c_string(death, text) : NULL;
}

const char *st_describe_exception(struct st_death *death)
{
    static const char *const enders[] = {
        "std::terminate", "__cxxabiv1::__terminate", "std::__terminate",     "__cxa_throw",
        "__cxa_rethrow",  "__cxa_call_terminate",    "__gxx_personality_v0", NULL,
    };
    const struct st_death_frame *frame = st_death_find(death, enders);
    struct thrown_object object;
    if (!frame || death->core->arch->word_size != WORD ||
        !(find_in_local_storage(death, frame->named->module, &object) ||
          find_under_key(death, &object))) {
        return NULL;
    }

    struct st_slice name = name_of(death, object.type);
    struct st_demangling how = st_demangling_default();
    ST_CLEANUP(st_buffer_free) struct st_buffer symbol = {0};
    ST_CLEANUP(st_buffer_free) struct st_buffer demangled = {0};
    st_put(&symbol, "_ZTS");
    st_put_bytes(&symbol, name.text, name.length);
    if (st_demangle(&how, st_buffer_slice(&symbol), &demangled)) {
        name = st_buffer_slice(&demangled);
        st_scan_literal(&name, "typeinfo name for ");
    }
    if (name.length == 0) {
        return NULL;
    }

    const char *text = text_of(death, object);
    return st_crash_printf(death->crash, "uncaught exception %.*s%s%s", (int)name.length, name.text,
                           text ? ": " : "", text ?: "");
}
