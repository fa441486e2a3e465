#include "tools/async/guest/program.h"

#include "base/must.h"
#include "base/scan.h"
#include "formats/elf/sections.h"
#include "rust/scopes.h"

/* A position-independent file that is linked higher up, as a kernel may be, likely runs there. */
#define LOWEST_LOAD_ADDR ST_MIB

#define CORE_PATH "library/core/src/"

/* Whether a loader changes it. Of an entry of either kind, the first word is the address. */
static bool is_relocated(struct st_elf *elf, const struct st_elf_section *target)
{
    size_t word_size = elf->is_64 ? sizeof(uint64_t) : sizeof(uint32_t);
    for (size_t i = 0; i < elf->section_count; i++) {
        const struct st_elf_section *section = &elf->sections[i];
        if ((section->type != SHT_RELA && section->type != SHT_REL) ||
            !(section->flags & SHF_ALLOC)) {
            continue;
        }
        size_t entry_size = (section->type == SHT_RELA ? 3 : 2) * word_size;
        struct st_cursor in = st_elf_section_content(elf, section->name);
        while (st_cursor_left(&in) >= entry_size) {
            if (st_read_sized(&in, (unsigned)word_size) - target->elf_addr < target->size) {
                return true;
            }
            st_skip(&in, entry_size - word_size);
        }
    }
    return false;
}

/* Some linker scripts make the main code writable, and that does not change. */
static bool is_data_with_code(const struct st_elf *elf, const struct st_elf_section *section)
{
    if (!(section->flags & SHF_WRITE) || elf->entry - section->elf_addr < section->size) {
        return false;
    }
    for (size_t i = 0; i < elf->section_count; i++) {
        const struct st_elf_section *other = &elf->sections[i];
        if ((other->flags & (SHF_EXECINSTR | SHF_WRITE)) == SHF_EXECINSTR && other->size) {
            return true;
        }
    }
    return false;
}

static bool read_sections(struct st_guest_elf *program, struct st_error *err)
{
    struct st_elf *elf = program->traced->module->elf;
    bool has_code = false;
    for (size_t i = 0; i < elf->section_count; i++) {
        const struct st_elf_section *section = &elf->sections[i];
        bool is_code = section->flags & SHF_EXECINSTR;
        if (!(section->flags & SHF_ALLOC) || ((section->flags & SHF_WRITE) && !is_code) ||
            (section->type != SHT_PROGBITS && section->type != SHT_NOTE) || section->size == 0 ||
            (!is_code && is_relocated(elf, section))) {
            continue;
        }
        struct st_lazy_section *content = st_elf_lazy_section(elf, section, err);
        if (!content) {
            return st_fail_in(err, "%s", program->given.path);
        }
        struct st_cursor in = st_lazy_section_block(content, 0, content->size);
        struct st_constant_section constant = {
            .elf_addr = section->elf_addr,
            .size = st_cursor_left(&in),
            .bytes = in.at,
            .is_code = is_code,
            .may_change = is_data_with_code(elf, section),
        };
        if (constant.size) {
            st_vec_add(&program->sections, constant);
            has_code |= is_code;
        }
    }
    return has_code ||
           st_fail(err, "%s: %s", program->given.path,
                   elf->section_count
                       ? "has no code; name the program itself, and not its debug file"
                       : "has no section headers; name the program as it was before stripping");
}

bool st_guest_elf_read(struct st_guest_elf *program, struct st_error *err)
{
    const struct st_session_program *given = &program->given;
    const struct st_elf *elf = program->traced->module->elf;
    if (elf->type != ET_EXEC && elf->type != ET_DYN) {
        return st_fail(err, "%s: is %s; name the linked program", given->path,
                       elf->type == ET_CORE ? "a core file" : "an object file");
    }
    if (!read_sections(program, err)) {
        return false;
    }

    const struct st_system_arch *system = st_system_arch_of(st_arch_of_elf(elf));
    ST_VEC_EACH (section, &program->sections) {
        st_must(!system || !section->is_code ||
                system->find_kernel_instructions(section->bytes, section->size, section->elf_addr,
                                                 &program->kernel_code));
    }
    program->is_movable = system && elf->type == ET_DYN && !given->has_bias && !given->bias;
    program->is_library =
        elf->type == ET_DYN && strstr(st_base_name(st_slice_of(given->path)).text, ".so");
    if (!program->is_movable || program->sections.items[0].elf_addr >= LOWEST_LOAD_ADDR) {
        st_guest_elf_place(program, given->bias);
    }
    return true;
}

void st_guest_elf_free(struct st_guest_elf *program)
{
    st_rust_index_close(program->index);
    st_vec_free(&program->sections);
    st_vec_free(&program->placements);
    st_vec_free(&program->signatures);
    st_vec_free(&program->kernel_code.trap_returns);
    st_vec_free(&program->kernel_code.fences);
}

bool st_guest_elf_is_rust(const struct st_guest_elf *program)
{
    struct st_cursor comment = st_elf_section_content(program->traced->module->elf, ".comment");
    if (comment.at && memmem(comment.at, st_cursor_left(&comment), "rustc ", strlen("rustc "))) {
        return true;
    }

    /* A linker script may discard the comment, but the paths in messages of panics stay. */
    ST_VEC_EACH (constant, &program->sections) {
        if (!constant->is_code &&
            memmem(constant->bytes, constant->size, CORE_PATH, strlen(CORE_PATH))) {
            return true;
        }
    }
    return false;
}

void st_guest_elf_place(struct st_guest_elf *program, uint64_t bias)
{
    ST_VEC_EACH (placement, &program->placements) {
        if (placement->bias == bias) {
            return;
        }
    }
    st_vec_add(&program->placements, (struct st_placement){.bias = bias});
}

const struct st_constant_section *st_image_section_at(struct st_guest_image image,
                                                      uint64_t runtime_addr)
{
    ST_VEC_EACH (section, &image.program->sections) {
        if (runtime_addr - image.bias - section->elf_addr < section->size) {
            return section;
        }
    }
    return NULL;
}

bool st_image_has_code(struct st_guest_image image, uint64_t runtime_addr)
{
    const struct st_constant_section *section = st_image_section_at(image, runtime_addr);
    return section && section->is_code;
}

bool st_images_overlap(struct st_guest_image a, struct st_guest_image b)
{
    ST_VEC_EACH (section, &a.program->sections) {
        ST_VEC_EACH (other, &b.program->sections) {
            uint64_t distance = (section->elf_addr + a.bias) - (other->elf_addr + b.bias);
            if (distance < other->size || -distance < section->size) {
                return true;
            }
        }
    }
    return false;
}

struct st_address_range st_image_function_at(struct st_guest_image image, uint64_t runtime_addr)
{
    struct st_rust_index *index = image.program->index;
    struct st_rust_scope scope =
        index ? st_rust_scope_at(index, runtime_addr - image.bias) : (struct st_rust_scope){0};
    if (scope.call_count == 0) {
        return (struct st_address_range){0};
    }
    return (struct st_address_range){scope.code.start + image.bias, scope.code.end + image.bias};
}

struct st_slice st_image_bytes(struct st_guest_image image, uint64_t runtime_addr, size_t most)
{
    const struct st_constant_section *section = st_image_section_at(image, runtime_addr);
    if (!section) {
        return (struct st_slice){"", 0};
    }
    uint64_t offset = runtime_addr - image.bias - section->elf_addr;
    size_t size =
        st_min(st_min(most, section->size - offset), ST_GUEST_PAGE - runtime_addr % ST_GUEST_PAGE);
    return (struct st_slice){(const char *)section->bytes + offset, size};
}

enum st_memory_status st_image_copy(void *image, uint64_t runtime_addr, void *to, size_t size)
{
    struct st_slice bytes = st_image_bytes(*(struct st_guest_image *)image, runtime_addr, size);
    memcpy(to, bytes.text, bytes.length);
    return bytes.length == size ? ST_MEMORY_READ : ST_MEMORY_UNMAPPED;
}
