/* What GDB is told of a trace: GDB's manual, appendices G.5.14 (RISC-V) and E.14 (libraries). */
#include "arch/riscv/registers.h"
#include "base/must.h"
#include "io/markup.h"
#include "tools/trace/lib/program/file.h"
#include "tools/trace/replay/image.h"
#include "tools/trace/replay/stub.h"

/* The registers in their order: x0 to x31, pc, f0 to f31, the CSRs, and the privilege. */
enum {
    PC_NUMBER = 32,
    FIRST_FLOAT_NUMBER,
    FIRST_CSR_NUMBER = FIRST_FLOAT_NUMBER + 32,
};

unsigned st_described_registers(void)
{
    unsigned count = FIRST_CSR_NUMBER;
    for (const char *const *name = st_history_csrs; *name; name++) {
        count++;
    }
    return count + 1;
}

static void describe(struct st_buffer *out, const char *name, unsigned bits, const char *type)
{
    st_put_format(out, "<reg name=\"%s\" bitsize=\"%u\" type=\"%s\"/>", name, bits, type);
}

/* Under Linux's OS ABI, GDB steps by guessing each branch from registers that may be unknown. */
void st_put_target_description(struct st_buffer *out, const struct st_history *history)
{
    unsigned xlen = history->state->isa.xlen;
    st_put_format(out,
                  "<?xml version=\"1.0\"?><target><architecture>riscv:rv%u</architecture>"
                  "<osabi>none</osabi><feature name=\"org.gnu.gdb.riscv.cpu\">",
                  xlen);
    for (unsigned reg = 0; reg < ST_RV_FIRST_FLOAT; reg++) {
        describe(out, st_rv_register_name(reg), xlen, "int");
    }
    describe(out, "pc", xlen, "code_ptr");

    st_put(out, "</feature><feature name=\"org.gnu.gdb.riscv.fpu\">");
    for (unsigned reg = ST_RV_FIRST_FLOAT; reg < ST_RV_REGISTERS; reg++) {
        describe(out, st_rv_register_name(reg), 64, "ieee_double");
    }
    describe(out, st_history_csrs[0], xlen, "int");

    st_put(out, "</feature><feature name=\"org.gnu.gdb.riscv.csr\">");
    for (const char *const *name = st_history_csrs + 1; *name; name++) {
        describe(out, *name, xlen, "int");
    }
    st_put(out, "</feature><feature name=\"org.gnu.gdb.riscv.virtual\">");
    describe(out, "priv", xlen, "int");
    st_put(out, "</feature></target>");
}

static struct st_partial read_register(const struct st_iss *state, unsigned number)
{
    if (number == PC_NUMBER) {
        return (struct st_partial){state->pc, UINT64_MAX};
    }
    if (number < FIRST_CSR_NUMBER) {
        unsigned reg = number - (number > PC_NUMBER);
        return (struct st_partial){state->registers[reg],
                                   st_iss_knows(state, reg) ? UINT64_MAX : 0};
    }

    const char *name = st_history_csrs[number - FIRST_CSR_NUMBER];
    return name ? st_iss_read_csr(state, (unsigned)st_rv_find_csr(st_slice_of(name)))
                : (struct st_partial){state->privilege,
                                      state->is_privilege_unknown ? 0 : UINT64_MAX};
}

void st_put_described_register(struct st_buffer *out, const struct st_history *history,
                               unsigned number)
{
    bool is_float = number >= FIRST_FLOAT_NUMBER && number < FIRST_CSR_NUMBER;
    unsigned size = is_float ? sizeof(double) : history->state->isa.xlen / 8;
    struct st_partial value = read_register(history->state, number);
    for (unsigned i = 0; i < size; i++) {
        if (~value.known & st_byte_mask(size)) {
            st_put(out, "xx");
        } else {
            st_put_hex(out, value.value >> 8 * i & UINT8_MAX, 2);
        }
    }
}

void st_put_executable_path(struct st_buffer *out, const struct st_history *history)
{
    const struct st_trace_file *file = st_image_executable(history->replay->program);
    ST_AUTO_FREE char *path = file ? realpath(file->path->chars, NULL) : NULL;
    st_put(out, path ?: "");
}

static uint64_t first_segment_of(const struct st_trace_file *file)
{
    for (size_t i = 0; i < file->elf->segment_count; i++) {
        if (file->elf->segments[i].type == PT_LOAD) {
            return file->elf->segments[i].elf_addr + file->bias;
        }
    }
    return 0;
}

/* GDB has one address space, so of programs that take turns at an address it is given none. */
static bool shares_its_place(const struct st_trace_program *program,
                             const struct st_trace_file *file)
{
    ST_VEC_EACH (other, &program->files) {
        if (*other != file && (*other)->elf && !(*other)->validation.is_refused &&
            first_segment_of(*other) == first_segment_of(file)) {
            return true;
        }
    }
    return false;
}

void st_put_library_list(struct st_buffer *out, const struct st_history *history)
{
    const struct st_trace_program *program = history->replay->program;
    const struct st_trace_file *executable = st_image_executable(program);
    st_put(out, "<library-list version=\"1.0\">");
    ST_VEC_EACH (each, &program->files) {
        const struct st_trace_file *file = *each;
        if (!file->elf || (executable && !strcmp(file->path->chars, executable->path->chars)) ||
            file->validation.is_refused || shares_its_place(program, file)) {
            continue;
        }

        ST_AUTO_FREE char *path = realpath(file->path->chars, NULL);
        st_put(out, "<library name=\"");
        st_put_markup(out, st_slice_of(path ?: file->path->chars));
        st_put(out, "\"><segment address=\"");
        st_put_address(out, first_segment_of(file));
        st_put(out, "\"/></library>");
    }
    st_put(out, "</library-list>");
}
