#include "demangle/cost.h"

#include <libiberty/demangle.h>

#include "base/scan.h"
#include "demangle/demangle.h"

#define MOST_D_BYTES (16 * ST_MIB)
#define LONGEST_HARMLESS 80
#define MOST_DOUBLINGS 20
#define MOST_RETRIES 12 /* each doubles the time of a parse */
#define LONGEST_BINDER 2
#define BASE_62 "0123456789abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ"

/* The printer reserves two pointers for each pair of a template and a reference, counted twice. */
#define STACK_PER_PAIR (2 * sizeof(void *) * 2 * 2)

typedef signed char letters __attribute__((vector_size(16)));

static size_t count_true(letters mask)
{
    const uint64_t ones = UINT64_MAX / UINT8_MAX;
    uint64_t halves[2];
    memcpy(halves, &mask, sizeof halves);
    return ((halves[0] & ones) + (halves[1] & ones)) * ones >> 56;
}

/* After a conversion operator, a parameter's arguments are parsed on trial, and then again. */
static size_t count_retries(struct st_slice rest)
{
    size_t count = 0;
    for (st_scan_until(&rest, 'T'); rest.length > 0; st_scan_until(&rest, 'T')) {
        while (rest.length > 0 && rest.text[0] >= '0' && rest.text[0] <= '9') {
            st_scan_drop(&rest, 1);
        }
        count += st_slice_starts(rest, "_I");
    }
    return count;
}

/* It goes by pairs of letters, also those in identifiers, so each count is an upper bound. */
struct st_demangle_cost st_cxx_demangle_cost(struct st_slice name)
{
    size_t templates = 0;
    size_t references = 0;
    size_t substitutions = 0;
    letters packs = {0};
    letters conversions = {0};
    for (size_t at = 0; name.length > LONGEST_HARMLESS && at < name.length; at += sizeof packs) {
        letters a;
        letters b;
        const char *text = name.text + st_min(at, name.length - sizeof a - 1);
        memcpy(&a, text, sizeof a);
        memcpy(&b, text + 1, sizeof b);
        templates += count_true(a == 'I');
        references += count_true(((a == 'R') | (a == 'O')) & ((b == 'T') | (b == 'S')));
        substitutions += count_true((a == 'S') & (b < 'a'));
        packs |= ((a == 'D') & (b == 'p')) | ((a == 's') & ((b == 'p') | (b == 'Z')));
        conversions |= (a == 'c') & (b == 'v');
    }
    return (struct st_demangle_cost){
        .stack_size = templates * references * STACK_PER_PAIR,
        .has_large_packs = substitutions > MOST_DOUBLINGS && count_true(packs),
        .is_endless = count_true(conversions) && count_retries(name) > MOST_RETRIES,
    };
}

struct demangle_tree {
    uintptr_t start; /* of the array of components */
    size_t size;
    size_t visits_left;
};

/* The other leaves have a number where a child would be, which is no address in the array. */
static bool is_leaf(const struct demangle_component *part)
{
    switch (part->type) {
    case DEMANGLE_COMPONENT_NAME:
    case DEMANGLE_COMPONENT_OPERATOR:
    case DEMANGLE_COMPONENT_BUILTIN_TYPE:
    case DEMANGLE_COMPONENT_TEMPLATE_PARAM:
    case DEMANGLE_COMPONENT_FUNCTION_PARAM:
    case DEMANGLE_COMPONENT_UNNAMED_TYPE:
    case DEMANGLE_COMPONENT_CHARACTER:
    case DEMANGLE_COMPONENT_NUMBER:
        return true;
    default:
        return false;
    }
}

static void visit(struct demangle_tree *tree, const struct demangle_component *part)
{
    for (; (uintptr_t)part - tree->start < tree->size && tree->visits_left > 0 && !is_leaf(part);
         part = part->u.s_binary.right) {
        tree->visits_left--;
        visit(tree, part->u.s_binary.left);
    }
}

bool st_packs_are_too_large(const char *name, int options)
{
    void *memory = NULL;
    const struct demangle_component *root = cplus_demangle_v3_components(name, options, &memory);
    struct demangle_tree tree = {(uintptr_t)memory, 2 * strlen(name) * sizeof *root,
                                 ST_MAX_DEMANGLED};
    if (root) {
        visit(&tree, root);
        free(memory);
    }
    return !root || tree.visits_left == 0;
}

bool st_hide_long_binders(char *name)
{
    bool has_one = false;
    for (char *at = name; (at = strchr(at + 1, 'G'));) {
        size_t digits = at[-1] == 'F' || at[-1] == 'D' ? strspn(at + 1, BASE_62) : 0;
        if (digits > LONGEST_BINDER && at[digits + 1] == '_') {
            *at = 'H';
            has_one = true;
        }
    }
    return has_one;
}

/* `Q` and a distance in base 26, whose last digit is in lower case. 0 if this is no reference. */
static size_t d_reference_distance(const char *at, size_t most)
{
    size_t distance = 0;
    for (at++; *at >= 'A' && *at <= 'Z' && distance <= most; at++) {
        distance = 26 * distance + (size_t)(*at - 'A');
    }
    distance = *at >= 'a' && *at <= 'z' ? 26 * distance + (size_t)(*at - 'a') : 0;
    return distance <= most ? distance : 0;
}

/* A type that is referred to ends before the reference, so all that lies between bounds its size.
 */
bool st_d_name_is_too_large(const char *name)
{
    size_t length = strlen(name);
    uint32_t *before = calloc(length + 1, sizeof *before); /* the most that precedes each byte */
    bool is_too_large = !before;
    for (size_t i = 0; !is_too_large && i < length; i++) {
        size_t target = i - (name[i] == 'Q' ? d_reference_distance(name + i, i) : 0);
        bool is_identifier = target < i && name[target] >= '0' && name[target] <= '9';
        before[i + 1] = before[i] + 1;
        before[i + 1] += is_identifier
                             ? (uint32_t)st_min(i - target, strtoul(name + target, NULL, 10))
                             : before[i] - before[target];
        is_too_large = before[i + 1] > MOST_D_BYTES;
    }
    free(before);
    return is_too_large;
}

bool st_ada_name_overflows(const char *name)
{
    unsigned attributes = 0;
    for (const char *at = name; *at; at++) {
        attributes +=
            at[1] && ((*at == 'S' && strchr("RWIO", at[1])) || (*at == 'D' && strchr("FA", at[1])));
    }
    return attributes > 1;
}
