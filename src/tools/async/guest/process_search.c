#include "tools/async/guest/process_search.h"

#include "base/must.h"

#define MOST_VALUES 4096 /* that are looked at in one search */
#define MOST_ITEMS 16    /* of one collection */
#define MOST_FRAMES 64
#define MOST_FRAME_WORDS 512
#define UNTYPED_FRAME_WORDS 48
#define MOST_READINGS 4 /* of a number as a page */

/* A value, and the path that led to it. An object is what a pointer points at, or a first value. */
struct work_item {
    struct st_rust_value value;
    uint64_t object; /* the address of the one that it lies in */
    uint64_t holder; /* that of the one that points at that */
    bool is_shared;
};

typedef ST_VEC(struct work_item) work_items;

/* An object that points at one of the tree's roots. */
struct root_reference {
    uint64_t object;
    size_t root;
};

struct st_process_search {
    struct st_guest *guest;
    struct st_value_reader reader;
    uint8_t levels;        /* of the tables that the harts use, or 0 if none uses any */
    struct st_map roots;   /* physical page: what levels_at says of it, plus one */
    struct st_map futures; /* the address of a root of the tree: its index plus one */
    st_executable_pages pages;

    /* For one search. */
    work_items here; /* at the present distance */
    work_items further;
    struct work_item at; /* the one that is being visited */
    ST_VEC(struct root_reference) references;
    st_rust_values parts;
    struct st_dict seen;
    ST_VEC(struct st_frame_area) frames;
    size_t budget;
    struct st_page_tables found;
    bool is_exclusive;
    bool is_ambiguous;
};

struct st_process_search *st_process_search_new(struct st_guest *guest,
                                                struct st_rust_target kernel, const st_harts *harts)
{
    struct st_process_search *search = st_xnew(struct st_process_search);
    search->guest = guest;
    st_value_reader_init(&search->reader, kernel);
    ST_VEC_EACH (hart, harts) {
        uint8_t levels = st_guest_tables(&guest->memory, hart->satp).levels;
        search->levels = levels ? levels : search->levels;

        /* A process that has only just begun may have no page of code yet. */
        struct st_view view = st_view_of_hart(&guest->memory, hart);
        if (view.is_user) {
            st_must(st_map_put(&search->roots, view.tables.root, levels + 1U));
        }
    }
    return search;
}

void st_process_search_free(struct st_process_search *search)
{
    if (!search) {
        return;
    }
    st_value_reader_free(&search->reader);
    st_map_free(&search->roots);
    st_map_free(&search->futures);
    st_dict_free(&search->seen);
    st_vec_free(&search->pages);
    st_vec_free(&search->references);
    st_vec_free(&search->here);
    st_vec_free(&search->further);
    st_vec_free(&search->parts);
    st_vec_free(&search->frames);
    free(search);
}

struct st_value_reader *st_process_search_reader(struct st_process_search *search)
{
    return &search->reader;
}

void st_process_search_add_root(struct st_process_search *search, uint64_t runtime_addr,
                                size_t index)
{
    st_must(st_map_put(&search->futures, runtime_addr, index + 1));
}

/* The levels of the process's tables that begin at this page, or 0. Any program counts. */
static uint8_t levels_at(struct st_process_search *search, uint64_t physical_addr)
{
    uint64_t known = st_map_get(&search->roots, physical_addr);
    if (known) {
        return (uint8_t)(known - 1);
    }
    struct st_guest *guest = search->guest;
    uint8_t fewest = search->levels ? search->levels : guest->memory.system->fewest_levels;
    uint8_t most = search->levels ? search->levels : guest->memory.system->most_levels;
    uint8_t found = 0;
    for (uint8_t levels = fewest; levels <= most && !found; levels++) {
        struct st_view view = {&guest->memory, {physical_addr, levels}, .is_user = true};
        st_guest_list_user_code(&guest->memory, view.tables, &search->pages);
        if (search->pages.count > 0 &&
            st_guest_is_ram(&guest->memory, search->pages.items[0].physical_addr)) {
            st_guest_scan_user(guest, &view);
            found = levels;
        }
    }
    st_must(st_map_put(&search->roots, physical_addr, found + 1U));
    return found;
}

/* The pages of RAM that a number may stand for. Returns their count. */
static size_t read_as_pages(struct st_process_search *search, uint64_t number,
                            uint64_t pages[MOST_READINGS])
{
    struct st_guest *guest = search->guest;
    struct st_page_tables tables = st_guest_tables(&guest->memory, number);
    struct st_translation translation;
    bool is_aligned = number % ST_GUEST_PAGE == 0;
    bool is_virtual = is_aligned && st_view_translate(&guest->kernel.view, number, &translation) &&
                      translation.physical_addr != number;
    uint64_t readings[MOST_READINGS] = {
        tables.levels ? tables.root : 0,
        number <= UINT64_MAX / ST_GUEST_PAGE ? number * ST_GUEST_PAGE : 0,
        is_aligned ? number : 0,
        is_virtual ? translation.physical_addr : 0,
    };

    size_t count = 0;
    for (size_t i = 0; i < MOST_READINGS; i++) {
        if (readings[i] && st_guest_is_ram(&guest->memory, readings[i])) {
            pages[count++] = readings[i];
        }
    }
    return count;
}

struct st_page_tables st_tables_named_by(struct st_process_search *search, uint64_t number)
{
    uint64_t pages[MOST_READINGS];
    for (size_t i = 0, count = read_as_pages(search, number, pages); i < count; i++) {
        uint8_t levels = levels_at(search, pages[i]);
        if (levels) {
            return (struct st_page_tables){pages[i], levels};
        }
    }
    return (struct st_page_tables){0};
}

static void add_frame(struct st_process_search *search, struct st_frame_area frame)
{
    if (search->frames.count < MOST_FRAMES) {
        st_vec_add(&search->frames, frame);
    }
}

static void try_number(struct st_process_search *search, uint64_t number)
{
    uint64_t pages[MOST_READINGS];
    size_t frame_size = (size_t)UNTYPED_FRAME_WORDS * search->guest->memory.arch->word_size;
    for (size_t i = 0, count = read_as_pages(search, number, pages); i < count; i++) {
        uint8_t levels = levels_at(search, pages[i]);
        if (levels) {
            search->is_ambiguous |= search->found.levels && search->found.root != pages[i];
            search->found = (struct st_page_tables){pages[i], levels};
            search->is_exclusive |= !search->at.is_shared;
        } else {
            add_frame(search,
                      (struct st_frame_area){pages[i], frame_size, true, search->at.object});
        }
    }
}

static void queue(struct st_process_search *search, struct st_rust_value value, bool is_shared)
{
    struct work_item item = {value, search->at.object, search->at.holder,
                             search->at.is_shared || is_shared};
    if (!(value.how & ST_PART_ELSEWHERE)) {
        st_vec_add(&search->here, item);
        return;
    }
    size_t root = value.type->is_future ? st_map_get(&search->futures, value.addr) : 0;
    if (root) {
        st_vec_add(&search->references, (struct root_reference){item.object, root - 1});
    }

    struct st_key key = ST_KEY(st_key_of(value.addr), value.type->name);
    item.holder = item.object;
    item.object = value.addr;
    if (!st_dict_get(&search->seen, key)) {
        st_must(st_dict_put(&search->seen, key, 1));
        st_vec_add(&search->further, item);
    }
}

static bool shares_its_parts(const struct st_rust_type *type)
{
    bool is_pointer = type->kind >= ST_RUST_POINTER && type->kind <= ST_RUST_DYN;
    return type->role == ST_RUST_COUNTED || (is_pointer && type->access <= ST_RUST_SHARED);
}

/* Unlike a snapshot, this follows raw pointers: whatever they lead to is checked. */
static void visit(struct st_process_search *search, struct work_item item)
{
    struct st_rust_value value = item.value;
    search->at = item;
    struct st_rust_type *type = value.type;
    uint64_t number;
    bool is_number = type->kind == ST_RUST_UNSIGNED || type->kind == ST_RUST_POINTER;
    if (is_number && (type->size == 4 || type->size == 8) &&
        st_cached_read(&search->reader.memory, value.addr, (unsigned)type->size, &number)) {
        try_number(search, number);
        if (type->kind == ST_RUST_POINTER && type->access == ST_RUST_RAW && type->target &&
            number) {
            queue(search,
                  (struct st_rust_value){st_rust_classify(type->target), number, ST_PART_ELSEWHERE},
                  true);
        }
    }

    search->parts.count = 0;
    st_value_parts(&search->reader, value,
                   &(struct st_parts_request){ST_REACHES_ALL, MOST_ITEMS, &search->parts});
    ST_VEC_EACH (part, &search->parts) {
        queue(search, *part, shares_its_parts(type));
    }
}

/* Visits all that lies one pointer further away. */
static void advance(struct st_process_search *search)
{
    search->here.count = 0;
    ST_VEC_EACH (item, &search->further) {
        const struct st_rust_value *value = &item->value;
        st_vec_add(&search->here, *item);
        if (value->type->size >=
            (uint64_t)ST_REGISTER_COUNT * search->guest->memory.arch->word_size) {
            add_frame(search, (struct st_frame_area){value->addr, value->type->size,
                                                     .holder = item->holder});
        }
    }
    search->further.count = 0;
    for (size_t i = 0; i < search->here.count && search->budget > 0; i++, search->budget--) {
        visit(search, search->here.items[i]);
    }
}

/* The process may be in a library that we do not have, so all that it can execute is code. */
static enum st_memory_status read_user_code(void *context, uint64_t runtime_addr, void *to,
                                            size_t size)
{
    const struct st_guest_space *space = context;
    struct st_translation translation;
    ST_VEC_EACH (image, &space->images) {
        const struct st_constant_section *section = st_image_section_at(*image, runtime_addr);
        if (section) {
            return section->is_code ? st_image_copy(image, runtime_addr, to, size)
                                    : ST_MEMORY_UNMAPPED;
        }
    }
    return st_view_translate(&space->view, runtime_addr, &translation) && translation.is_executable
               ? st_view_read(&space->view, runtime_addr, to, size)
               : ST_MEMORY_UNMAPPED;
}

static bool is_writable(void *context, uint64_t runtime_addr)
{
    const struct st_guest_space *space = context;
    struct st_translation translation;
    return st_view_translate(&space->view, runtime_addr, &translation) && translation.is_writable;
}

/* Returns their count, which is 0 if the area cannot be read. */
static size_t read_words(struct st_guest *guest, struct st_frame_area area,
                         uint64_t words[MOST_FRAME_WORDS])
{
    unsigned word_size = guest->memory.arch->word_size;
    size_t count = st_min(area.size / word_size, MOST_FRAME_WORDS);
    struct st_view view = area.is_physical ? (struct st_view){&guest->memory} : guest->kernel.view;
    uint8_t bytes[MOST_FRAME_WORDS * sizeof(uint64_t) + ST_SLACK];
    if (st_view_read(&view, area.addr, bytes, count * word_size) != ST_MEMORY_READ) {
        return 0;
    }

    struct st_cursor in = st_cursor_over(bytes, count * word_size, false);
    for (size_t i = 0; i < count; i++) {
        words[i] = st_read_sized(&in, word_size);
    }
    return count;
}

bool st_read_trap_frame(struct st_guest *guest, struct st_frame_area area,
                        struct st_user_thread *thread)
{
    uint64_t words[MOST_FRAME_WORDS];
    struct st_trap_frame_query query = {
        .words = words,
        .count = thread->space ? read_words(guest, area, words) : 0,
        .code = {.read = read_user_code, .context = thread->space},
        .is_writable = is_writable,
        .context = thread->space,
    };
    bool is_found = guest->memory.system->find_trap_frame(&query, &thread->registers);
    thread->frame = is_found ? area : thread->frame;
    return is_found;
}

bool st_trap_frame_has(struct st_guest *guest, const struct st_user_thread *thread, uint64_t word)
{
    uint64_t words[MOST_FRAME_WORDS];
    for (size_t i = 0, count = read_words(guest, thread->frame, words); i < count; i++) {
        if (words[i] == word) {
            return true;
        }
    }
    return false;
}

static bool find_registers(struct st_process_search *search, struct st_user_thread *thread)
{
    bool is_found = false;
    ST_VEC_EACH (frame, &search->frames) {
        is_found = is_found || st_read_trap_frame(search->guest, *frame, thread);
    }
    search->frames.count = 0;
    return is_found;
}

/* The only root that the object with the trap frame points at, plus one; or 0. */
static size_t find_held(const struct st_process_search *search, struct st_frame_area frame)
{
    size_t held = 0;
    ST_VEC_EACH (reference, &search->references) {
        if (reference->object &&
            (reference->object == frame.addr || reference->object == frame.holder)) {
            if (held && held != reference->root + 1) {
                return 0;
            }
            held = reference->root + 1;
        }
    }
    return held;
}

bool st_find_user_thread(struct st_process_search *search, const st_rust_values *values,
                         unsigned most_hops, struct st_user_thread *thread)
{
    search->further.count = search->frames.count = search->references.count = 0;
    st_dict_free(&search->seen);
    search->budget = MOST_VALUES;
    search->at = (struct work_item){0};
    search->found = (struct st_page_tables){0};
    search->is_exclusive = search->is_ambiguous = false;
    ST_VEC_EACH (value, values) {
        queue(search, (struct st_rust_value){value->type, value->addr, ST_PART_ELSEWHERE}, false);
    }

    unsigned hops = 0;
    for (advance(search); hops < most_hops && !search->found.levels; hops++) {
        advance(search);
    }
    if (!search->found.levels || search->is_ambiguous) {
        return false;
    }

    *thread = (struct st_user_thread){
        .tables = search->found,
        .space = st_guest_user_space(search->guest, search->found),
        .hops = hops,
        .is_exclusive = search->is_exclusive,
    };
    if (thread->space && !find_registers(search, thread)) {
        advance(search); /* but no further, where other processes are */
        find_registers(search, thread);
    }
    thread->held_root = find_held(search, thread->frame);
    return true;
}
