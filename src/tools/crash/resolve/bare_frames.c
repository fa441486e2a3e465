#include "tools/crash/resolve/bare_frames.h"

#include "formats/elf/notes.h"
#include "tools/crash/file_names.h"

/* The frames of `file`, or those of no file, among the others. */
static void gather_stack(const struct st_parsed_crash *parsed, const struct st_crash_file *file,
                         struct st_bare_stack *stack)
{
    stack->count = 0;
    stack->is_one_file = file;
    stack->may_be_moved = parsed->may_be_moved;
    stack->program_id = parsed->program_id.size ? &parsed->program_id : NULL;
    ST_VEC_EACH (thread, &parsed->crash.threads) {
        for (size_t i = 0; i < thread->frame_count && stack->count < ST_MOST_WEIGHED; i++) {
            const struct st_raw_frame *raw = &parsed->raw_frames.items[thread->first_frame + i];
            uint64_t address = parsed->crash.frames.items[thread->first_frame + i].address;
            bool is_elsewhere = raw->kind != ST_RAW_BARE || raw->file != file;
            if (is_elsewhere && i > 0 && stack->frames[stack->count - 1].is_elsewhere) {
                continue;
            }
            stack->frames[stack->count++] = (struct st_bare_frame){
                .address = is_elsewhere ? 0 : address + (raw->is_moved && !parsed->may_be_moved),
                .name = st_text_slice(raw->symbol),
                .is_exact = !raw->is_return && !raw->is_moved,
                .is_elsewhere = is_elsewhere,
                .is_top = i == 0,
            };
        }
    }
}

static bool is_other_program(const struct st_elf *elf, const struct st_build_id *program_id)
{
    return program_id && elf->build_id.size && !st_build_id_equal(&elf->build_id, program_id) &&
           (elf->type == ET_EXEC || st_elf_is_dynamic_program(elf));
}

static void add_candidate(st_code_file_list *list, const struct st_bare_stack *stack,
                          struct st_code_file *file)
{
    if (file && !is_other_program(file->elf, stack->program_id)) {
        st_vec_add(list, file);
    }
}

static void place_among_given(struct st_libraries *libraries, const struct st_bare_stack *stack,
                              enum st_stack_trust trust, st_file_placements *placements)
{
    ST_AUTO_FREE st_code_file_list files = {0};
    add_candidate(&files, stack, st_code_file_of(&libraries->code_files, libraries->program));
    bool has_program = files.count > 0;
    ST_VEC_EACH (listed, st_listed_code_files(&libraries->code_files)) {
        add_candidate(&files, stack, *listed);
    }
    if (trust == ST_TRUST_STACK && !stack->is_one_file) {
        add_candidate(&files, stack, st_installed_libc(&libraries->code_files));
    }
    st_place_files(&files, has_program, stack, trust, placements);
}

bool st_has_files_to_place(const struct st_libraries *libraries)
{
    return libraries->program || libraries->symbolizer->settings.symbol_files;
}

bool st_is_stack(struct st_libraries *libraries, const struct st_bare_stack *stack,
                 st_file_placements *placements)
{
    place_among_given(libraries, stack, ST_TRUST_NONE, placements);
    return placements->count > 0;
}

static void set_place(struct st_crash_file *file, const struct st_file_placement *placement)
{
    file->placed_module = st_code_file_module(placement->file);
    file->bias = placement->evidence.bias;
}

/* Under the name that the log gives, or else as any file that the user has given. */
static void place_named_file(struct st_parsed_crash *parsed, struct st_libraries *libraries,
                             struct st_crash_file *file)
{
    struct st_bare_stack stack;
    struct st_file_placement found;
    struct st_error why;
    gather_stack(parsed, file, &stack);
    struct st_module *own = st_choose_module(libraries, parsed, file, &why);
    struct st_code_file *code = st_code_file_of(&libraries->code_files, own);
    bool is_found = code && st_search_load_bias(code, &stack, ST_TRUST_FILE, &found);
    if (is_found) {
        set_place(file, &found);
    }
    if ((is_found && own->has_all_symbols) || (own && st_is_libc(file->path))) {
        return;
    }

    ST_AUTO_FREE st_file_placements placements = {0};
    place_among_given(libraries, &stack, ST_TRUST_STACK, &placements);
    if (placements.count == 1) {
        set_place(file, placements.items);
    }
}

static void set_moved(struct st_parsed_crash *parsed, bool is_moved)
{
    ST_VEC_EACH (raw, &parsed->raw_frames) {
        if (raw->is_return || raw->is_moved) {
            raw->is_moved = is_moved;
            raw->is_return = !is_moved;
        }
    }
}

static void place_pathless(struct st_parsed_crash *parsed, struct st_libraries *libraries)
{
    struct st_bare_stack stack;
    ST_AUTO_FREE st_file_placements placements = {0};
    gather_stack(parsed, NULL, &stack);
    place_among_given(libraries, &stack, ST_TRUST_STACK, &placements);
    if (parsed->may_be_moved && placements.count > 0) {
        set_moved(parsed, placements.items[0].evidence.is_moved);
    }

    ST_VEC_EACH (placement, &placements) {
        const char *path = st_code_file_module(placement->file)->path;
        struct st_crash_file *file = st_parsed_crash_file_at(parsed, st_slice_of(path));
        set_place(file, placement);
        for (size_t i = 0; i < parsed->raw_frames.count; i++) {
            struct st_raw_frame *raw = &parsed->raw_frames.items[i];
            if (raw->kind == ST_RAW_BARE && !raw->file &&
                st_placement_covers(placement, parsed->crash.frames.items[i].address)) {
                raw->file = file;
                raw->is_placed = true;
            }
        }
    }
}

void st_place_bare_frames(struct st_parsed_crash *parsed, struct st_libraries *libraries)
{
    bool has_pathless = false;
    st_parsed_crash_forget_results(parsed);
    ST_VEC_EACH (file, &parsed->files) {
        (*file)->placed_module = NULL;
        (*file)->has_bare_frames = false;
    }
    ST_VEC_EACH (raw, &parsed->raw_frames) {
        if (raw->kind == ST_RAW_BARE) {
            raw->file = raw->is_placed ? NULL : raw->file;
            raw->is_placed = false;
            raw->module = NULL;
            *(raw->file ? &raw->file->has_bare_frames : &has_pathless) = true;
        }
    }

    for (size_t i = 0; i < st_min(parsed->files.count, ST_MOST_WEIGHED); i++) {
        if (parsed->files.items[i]->has_bare_frames) {
            place_named_file(parsed, libraries, parsed->files.items[i]);
        }
    }
    if (has_pathless) {
        place_pathless(parsed, libraries);
    }
}
