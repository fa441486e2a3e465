#include "tools/async/guest/code_match.h"

#include "base/must.h"
#include "tools/async/guest/panic_sites.h"

#define SIMILARITY_SAMPLES 32 /* of each section */
#define SHORTEST_ANCHOR 12    /* fewer bytes are the same in too many places */
#define LARGEST_PIECE 1024

/* How much of a program is compared. Each section has at least its first piece. */
struct sampling {
    uint64_t piece;
    uint64_t total;
};

static const struct sampling in_bulk = {LARGEST_PIECE, ST_MIB};
static const struct sampling over_probe = {256, 3 * ST_KIB};

static struct st_guest_image as_given(struct st_guest_elf *program)
{
    return (struct st_guest_image){program, program->given.bias};
}

static bool differ_at(struct st_guest_image a, struct st_guest_image b, uint64_t elf_addr)
{
    struct st_slice ours = st_image_bytes(a, elf_addr + a.bias, ST_SIGNATURE_SIZE);
    struct st_slice theirs = st_image_bytes(b, elf_addr + a.bias, ST_SIGNATURE_SIZE);
    return memcmp(ours.text, theirs.text, st_min(ours.length, theirs.length)) != 0;
}

/* Adds a signature that tells the two apart, unless it has one. */
static void distinguish(struct st_guest_image image, struct st_guest_image other)
{
    struct st_guest_elf *program = image.program;
    ST_VEC_EACH (signature, &program->signatures) {
        if (differ_at(image, other, *signature)) {
            return;
        }
    }
    ST_VEC_EACH (section, &program->sections) {
        for (uint64_t at = section->elf_addr; at - section->elf_addr < section->size;
             at += ST_SIGNATURE_SIZE - at % ST_SIGNATURE_SIZE) {
            if (differ_at(image, other, at)) {
                st_vec_add(&program->signatures, at);
                return;
            }
        }
    }
}

/* If pages come on demand, that of the entry point is the likeliest to be there. */
static uint64_t first_signature(struct st_guest_elf *program)
{
    const struct st_elf *elf = program->traced->module->elf;
    uint64_t entry = st_arch_code_addr(elf->arch, elf->entry);
    bool has_entry = st_image_section_at((struct st_guest_image){program}, entry);
    return has_entry ? entry : program->sections.items[0].elf_addr;
}

/* A kernel gives its position-independent programs one bias, so those overlap as they are. */
void st_guest_choose_signatures(struct st_guest_elf *programs, size_t count)
{
    for (struct st_guest_elf *program = programs; program < programs + count; program++) {
        st_vec_add(&program->signatures, first_signature(program));
        for (struct st_guest_elf *other = programs; other < programs + count; other++) {
            if (other != program && st_images_overlap(as_given(program), as_given(other))) {
                distinguish(as_given(program), as_given(other));
            }
        }
    }
}

/* As memory is before it is loaded, and a bus where nothing answers. */
static bool is_blank(const char *bytes, size_t size)
{
    return size == 0 ||
           ((bytes[0] == 0 || bytes[0] == '\xff') && memcmp(bytes, bytes + 1, size - 1) == 0);
}

bool st_page_is_blank(const struct st_view *view, uint64_t page_addr)
{
    char seen[LARGEST_PIECE];
    return st_view_read(view, page_addr, seen, sizeof seen) == ST_MEMORY_READ &&
           is_blank(seen, sizeof seen);
}

static enum st_code_match compare_piece(struct st_guest_image image, const struct st_view *view,
                                        uint64_t runtime_addr, size_t most, uint64_t *difference)
{
    char seen[LARGEST_PIECE];
    struct st_slice expected = st_image_bytes(image, runtime_addr, most);
    const struct st_constant_section *section = st_image_section_at(image, runtime_addr);
    if (!section || section->may_change ||
        st_view_read(view, runtime_addr, seen, expected.length) != ST_MEMORY_READ ||
        is_blank(seen, expected.length)) {
        return ST_CODE_ABSENT;
    }
    for (size_t i = 0; i < expected.length; i++) {
        if (seen[i] != expected.text[i]) {
            *difference = runtime_addr + i;
            return ST_CODE_DIFFERENT;
        }
    }
    return ST_CODE_SAME;
}

/* An edit that only moves lines changes no code, and samples would pass over these few bytes. */
static bool have_lines_moved(struct st_guest_image image, const struct st_view *view,
                             uint64_t *difference)
{
    ST_AUTO_FREE st_u64s sites = {0};
    st_list_last_panic_sites(image, &sites);
    ST_VEC_EACH (site, &sites) {
        if (compare_piece(image, view, *site, ST_SIGNATURE_SIZE, difference) == ST_CODE_DIFFERENT) {
            return true;
        }
    }
    return false;
}

enum st_code_match st_image_compare(struct st_guest_image image, const struct st_view *view,
                                    uint64_t *difference)
{
    const struct st_guest_elf *program = image.program;
    if (program->mismatch && compare_piece(image, view, program->difference, ST_SIGNATURE_SIZE,
                                           difference) == ST_CODE_DIFFERENT) {
        return ST_CODE_DIFFERENT;
    }
    uint64_t total = 0;
    ST_VEC_EACH (section, &program->sections) {
        total += section->size;
    }
    bool is_slow = view->asks_hart && !view->tables.levels && !view->memory->may_read_much;
    struct sampling sampling = is_slow ? over_probe : in_bulk;
    uint64_t piece = sampling.piece;
    uint64_t stride = (total / sampling.total + 1) * piece;

    enum st_code_match result = ST_CODE_ABSENT;
    ST_VEC_EACH (section, &program->sections) {
        uint64_t start = section->elf_addr + image.bias;
        for (uint64_t at = start; at - start < section->size; at += stride - at % piece) {
            enum st_code_match match =
                compare_piece(image, view, at, piece - at % piece, difference);
            if (match == ST_CODE_DIFFERENT) {
                return match;
            }
            result = match == ST_CODE_SAME && section->is_code ? match : result;
        }
    }
    if (stride == piece) {
        return result;
    }
    if (result == ST_CODE_SAME && have_lines_moved(image, view, difference)) {
        return ST_CODE_DIFFERENT;
    }

    /* A stride may have passed over what tells two programs apart, or the only page there is. */
    enum st_code_match match = st_image_compare_signatures(image, view);
    *difference = program->signatures.items[0] + image.bias;
    return match == ST_CODE_ABSENT ? result : match;
}

enum st_code_match st_image_compare_signatures(struct st_guest_image image,
                                               const struct st_view *view)
{
    enum st_code_match result = ST_CODE_ABSENT;
    ST_VEC_EACH (signature, &image.program->signatures) {
        uint64_t difference;
        enum st_code_match piece =
            compare_piece(image, view, *signature + image.bias, ST_SIGNATURE_SIZE, &difference);
        if (piece == ST_CODE_DIFFERENT) {
            return piece;
        }
        result = piece == ST_CODE_SAME ? piece : result;
    }
    return result;
}

bool st_image_is_similar(struct st_guest_image image, const struct st_view *view)
{
    size_t counts[ST_CODE_SAME + 1] = {0};
    ST_VEC_EACH (section, &image.program->sections) {
        uint64_t start = section->elf_addr + image.bias;
        uint64_t stride = st_max(section->size / SIMILARITY_SAMPLES, ST_SIGNATURE_SIZE);
        for (uint64_t at = 0; section->is_code && at < section->size; at += stride) {
            uint64_t difference;
            counts[compare_piece(image, view, start + at, ST_SIGNATURE_SIZE, &difference)]++;
        }
    }
    return counts[ST_CODE_SAME] > counts[ST_CODE_DIFFERENT];
}

/* A loader keeps each byte's offset in its page. So the first code of each page is an anchor. */
void st_guess_biases(struct st_guest_elf *program, const struct st_view *view, uint64_t page_addr,
                     st_u64s *biases)
{
    char seen[ST_SIGNATURE_SIZE];
    uint64_t seen_offset = ST_GUEST_PAGE;
    ST_VEC_EACH (section, &program->sections) {
        for (uint64_t at = section->elf_addr;
             section->is_code && at - section->elf_addr < section->size;
             at += ST_GUEST_PAGE - at % ST_GUEST_PAGE) {
            uint64_t offset = at % ST_GUEST_PAGE;
            size_t size = st_min(sizeof seen, ST_GUEST_PAGE - offset);
            if (offset != seen_offset &&
                st_view_read(view, page_addr + offset, seen, size) != ST_MEMORY_READ) {
                return;
            }
            seen_offset = offset;

            struct st_slice anchor = st_image_bytes((struct st_guest_image){program}, at, size);
            if (anchor.length >= SHORTEST_ANCHOR && memcmp(anchor.text, seen, anchor.length) == 0 &&
                !is_blank(seen, anchor.length)) {
                st_vec_add(biases, page_addr + offset - at);
            }
        }
    }
}
