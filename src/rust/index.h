/*
 * The index of one module's Rust DWARF: where its namespaces, types, functions, statics and vtables
 * are. Opening it makes the one scan over the units, on several threads. All else in rust/ starts
 * from the DIEs that the scan has listed, and keeps what it reads in the index.
 *
 * An index belongs to one thread at a time.
 */
#pragma once

#include "base/buffer.h"
#include "base/dict.h"
#include "base/must.h"
#include "formats/dwarf/die_reader.h"
#include "formats/dwarf/ranges.h"
#include "module/module.h"
#include "rust/die.h"

/* A path is a hash of a namespace's full name, and so the same in every unit. The root's is 0. */
ST_INLINE uint64_t st_rust_path(uint64_t parent, struct st_slice name)
{
    return (parent << 21 | parent >> 43) * 0x9e3779b97f4a7c15ULL + st_hash(name);
}

/* The path of a name such as "alloc::vec". */
uint64_t st_rust_path_of(struct st_slice name);

struct st_rust_namespace {
    struct st_slice name;
    uint64_t path;
    uint32_t start; /* of its DIEs, from the unit's start */
    uint32_t end;
    uint32_t parent_distance; /* back in its unit's array; 0 for an outermost one */
};

/* The namespace around this one, or NULL. */
ST_INLINE const struct st_rust_namespace *st_rust_parent(const struct st_rust_namespace *space)
{
    return space->parent_distance ? space - space->parent_distance : NULL;
}

/* A DIE, and what it is found by. */
struct st_rust_keyed_die {
    uint64_t key;
    st_die_ref die;
};

typedef ST_VEC(struct st_rust_keyed_die) st_rust_keyed_dies;

struct st_rust_unit {
    const struct st_unit *dwarf; /* NULL unless it is Rust */
    struct st_slice name;
    struct st_slice directory;
    ST_VEC(struct st_rust_namespace) namespaces; /* by their starts */
    st_u64s types;                               /* see rust/search.h */
    st_u64s named_functions;                     /* likewise */
    st_rust_keyed_dies impls;                    /* one function below each impl, by its path */
    st_rust_keyed_dies polls;                    /* the trait methods called "poll" */
    st_rust_keyed_dies functions;                /* these three are by ELF address */
    st_rust_keyed_dies statics;
    st_rust_keyed_dies vtables;

    /*
     * Only with ST_INDEX_ALL_CODE, in their order: each function and inlined call, and the types
     * and vtables that tell of futures. The key is the type that a method is declared in, or
     * ST_NO_DIE.
     */
    st_rust_keyed_dies code;
    st_u64s escaping_states; /* of async functions that a vtable or generic code may poll */

    bool has_variables;            /* and it is no part of the standard library */
    bool is_opened;                /* private, as is the next */
    const struct st_unit *content; /* the unit itself, or a skeleton's split unit; or NULL */
};

struct st_rust_index {
    struct st_module *module;
    struct st_dwarf *dwarf;
    unsigned word_size;
    struct st_address_range extent; /* of all that is loaded */
    st_rust_keyed_dies statics;
    bool is_lazy;  /* see st_rust_index_open_lazy */
    bool is_for_c; /* its types are those of C and C++; see rust/c_types.h */

    struct st_slice workspace; /* see rust/origin.c */
    ST_VEC(struct st_slice) library_folders;
    bool has_one_std; /* and not two versions */
    bool has_one_tokio;

    st_u64s unit_starts; /* for a split unit, that of its skeleton */
    struct st_rust_unit *units;
    ST_VEC(struct st_rust_split_file) split_files;
    size_t missing_unit_count; /* of skeletons whose .dwo or .dwp file was not found */
    st_rust_keyed_dies functions;
    st_u64s by_offset; /* st_sort_item(offset in the code's layout, index in functions) */
    struct st_map vtables;
    struct st_map impls;
    struct st_map polls; /* by a hash of the future's name without its generic arguments */

    /* These grow with use. */
    struct st_map listed; /* 1 for a namespace with no types, 2 if they are in `named` */
    struct st_dict named;
    struct st_map types;
    struct st_map unique_types; /* those that their name tells, by their identity */
    struct st_map scopes;
    bool knows_untyped; /* these four are for rust/runtimes/untyped.c */
    bool has_untyped_tasks;
    struct st_map untyped_polls;
    struct st_map untyped_tasks;
    struct st_die_reader die_reader;
    st_address_ranges ranges;
    struct st_buffer text;
    struct st_buffer demangled;
    struct st_arena arena;
};

enum st_index_depth {
    ST_INDEX_TYPES,    /* the scan jumps over the insides of types and functions */
    ST_INDEX_ALL_CODE, /* it reads those too, for rust/functions.h */
};

/*
 * The module must outlive the result. If it has no Rust types, the code in err is ENODATA, and the
 * message names the Cargo setting to add. A program with no async function is no failure.
 */
struct st_rust_index *st_rust_index_open(struct st_module *module, enum st_index_depth depth,
                                         struct st_error *err);
void st_rust_index_close(struct st_rust_index *index);

/*
 * An index that has scanned nothing, for the types of a few variables. NULL if the module has no
 * little-endian DWARF. The other two do nothing unless an index is lazy: one scans the unit that
 * holds a DIE, for its namespaces, and one scans all, after which the index is like any other.
 */
struct st_rust_index *st_rust_index_open_lazy(struct st_module *module);
void st_rust_index_scan_unit(struct st_rust_index *index, st_die_ref ref);
void st_rust_index_complete(struct st_rust_index *index);

/*
 * The unit at an offset in .debug_info, or its split unit if it has one; or NULL. It lasts as long
 * as the index, and st_rust_die finds its DIEs by their st_rust_ref.
 */
const struct st_unit *st_rust_index_unit(struct st_rust_index *index, uint64_t offset);

/*
 * Lists a unit's DIEs, as far as it can be read. `out` is zeroed, or from an earlier call, whose
 * lists are replaced. Any thread may call it.
 */
void st_rust_scan_cu(const struct st_rust_index *index, const struct st_unit *unit,
                     enum st_index_depth depth, struct st_rust_unit *out);
void st_rust_unit_free(struct st_rust_unit *unit);

/* A copy whose lists are in the arena, and must not grow; but it takes `code` over. */
struct st_rust_unit st_rust_unit_keep(struct st_rust_unit *unit, struct st_arena *arena);

/* A hint for the processor's cache, before the next. */
void st_rust_prefetch_die(const struct st_rust_index *index, st_die_ref ref);
bool st_rust_die(struct st_rust_index *index, st_die_ref ref, struct st_die *out);

/* The file and the line of a DIE's declaration. */
struct st_declaration st_rust_declared_at(struct st_rust_index *index, const struct st_die *die);

/* A DIE's code, until the next call. It is empty if it cannot be read. */
const st_address_ranges *st_rust_ranges(struct st_rust_index *index, const struct st_die *die);

/* Whether that has an address. */
bool st_rust_covers(struct st_rust_index *index, const struct st_die *die, uint64_t elf_addr);

/* The innermost namespace around a DIE, or NULL. */
const struct st_rust_namespace *st_rust_namespace_of(const struct st_rust_index *index,
                                                     st_die_ref ref);

/* The function that starts last at or before an address, or NULL. */
const struct st_rust_keyed_die *st_rust_function_before(const struct st_rust_index *index,
                                                        uint64_t elf_addr);

/* The DIE that has a function's name, and the path of its namespace. */
bool st_rust_declaration(struct st_rust_index *index, const struct st_die *function,
                         struct st_die *out, uint64_t *path);

/* These copy to the index's arena. An empty array becomes NULL. The vector is freed. */
const char *st_rust_string(struct st_rust_index *index, const struct st_buffer *content);
void *st_rust_keep(struct st_rust_index *index, const void *bytes, size_t size);
#define st_rust_keep_vec(index, vec)                                                               \
    ({                                                                                             \
        void *st_kept = st_rust_keep(index, (vec)->items, (vec)->count * sizeof *(vec)->items);    \
        st_vec_free(vec);                                                                          \
        st_kept;                                                                                   \
    })
