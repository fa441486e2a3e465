#include "demangle/demangle.h"

#include <libiberty/demangle.h>
#include <setjmp.h>

#include "base/parallel.h"
#include "base/scan.h"

#define GNU_LIMIT (DEMANGLE_RECURSION_LIMIT / 2) /* libiberty reserves two components a byte */

/* libiberty keeps its components on the stack, and recurses over them. */
#define STACK_BASE ST_MIB
#define STACK_PER_BYTE 512
#define STACK_AT_HAND (64 * ST_KIB)

/*
 * What a name costs libiberty beyond its output, which we can cut short.
 * Three of its loops print nothing, and one of its arrays on the stack grows with a product.
 */

struct demangle_cost {
    size_t stack_size;    /* besides what is in proportion to the name */
    bool has_large_packs; /* perhaps: ask packs_are_too_large */
    bool is_endless;
};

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
static struct demangle_cost cxx_demangle_cost(struct st_slice name)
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
    return (struct demangle_cost){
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

/* Whether a C++ name, with its substitutions written out, is too large to search for packs. */
static bool packs_are_too_large(const char *name, int options)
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

/*
 * Changes one letter of all that looks like a Rust binder of thousands of lifetimes, and tells if
 * there was any. A hash or an identifier stays valid with that letter, and a true binder does not.
 */
static bool hide_long_binders(char *name)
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

/*
 * Whether a D name's references to earlier types might expand to many megabytes. A type that is
 * referred to ends before the reference, so all that lies between bounds its size.
 */
static bool d_name_is_too_large(const char *name)
{
    size_t length = strlen(name);
    ST_AUTO_FREE uint32_t *before =
        calloc(length + 1, sizeof *before); /* the most that precedes each byte */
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
    /* NOLINTNEXTLINE(*.Malloc): the analyzer ignores ST_AUTO_FREE */
    return is_too_large;
}

/* Whether an Ada name might outgrow libiberty's buffer, which has room for one attribute. */
static bool ada_name_overflows(const char *name)
{
    unsigned attributes = 0;
    for (const char *at = name; *at; at++) {
        attributes +=
            at[1] && ((*at == 'S' && strchr("RWIO", at[1])) || (*at == 'D' && strchr("FA", at[1])));
    }
    return attributes > 1;
}

struct demangle_job {
    struct st_slice original;
    char *name; /* a copy, as a C string */
    int options;
    bool is_guess; /* of the language */
    struct demangle_cost cost;
    struct st_buffer *out;
    size_t start; /* of this name in the buffer */
    bool done;
    jmp_buf too_long;
};

bool st_demangling_style(const char *name, int *style)
{
    enum demangling_styles found = cplus_demangle_name_to_style(name);
    *style = found == no_demangling ? 0 : (int)found;
    return found != unknown_demangling;
}

struct st_demangling st_demangling_default(void)
{
    return (struct st_demangling){.style = DMGL_AUTO, .takes_d_and_ada = true};
}

/* DMGL_DLANG or DMGL_GNAT for a name that is to be taken as such, unasked; or else 0. */
static int guess_style(const struct st_demangling *how, struct st_slice name)
{
    if (!how->takes_d_and_ada) {
        return 0;
    }
    if (st_slice_starts(name, "_D")) {
        return DMGL_DLANG;
    }
    return how->is_ada ? DMGL_GNAT : 0;
}

bool st_may_be_mangled(const struct st_demangling *how, struct st_slice name)
{
    if (how->style & (DMGL_GNAT | DMGL_DLANG)) {
        return name.length > 0;
    }
    return how->style && (st_has_mangled_prefix(name) || st_slice_starts(name, "_GLOBAL__") ||
                          guess_style(how, name));
}

static void collect(const char *text, size_t length, void *context)
{
    struct demangle_job *job = context;
    if (job->out->bytes.count - job->start + length > ST_MAX_DEMANGLED) {
        longjmp(job->too_long, 1); /* these demanglers allocate nothing that could leak */
    }
    st_put_bytes(job->out, text, length);
}

/* Takes one escape of Rust's legacy mangling, such as $LT$ or $uf6$. */
static bool take_rust_escape(struct st_slice *in, uint64_t *character)
{
    static const char *const named[] = {"$SP$@", "$BP$*", "$RF$&", "$LT$<",
                                        "$GT$>", "$LP$(", "$RP$)"};
    for (size_t i = 0; i < ST_COUNT(named); i++) {
        if (in->length >= 4 && memcmp(in->text, named[i], 4) == 0) {
            *character = (uint8_t)named[i][4];
            st_scan_drop(in, 4);
            return true;
        }
    }

    struct st_slice rest = *in;
    *character = ',';
    bool found =
        st_scan_literal(&rest, "$C$") ||
        (st_scan_literal(&rest, "$u") && st_scan_hex(&rest, character) && *character >= ' ' &&
         *character <= ST_LAST_CHARACTER && st_scan_literal(&rest, "$"));
    *in = found ? rest : *in;
    return found;
}

/* libiberty gives up on the rest of a legacy identifier at its first letter outside ASCII. */
static void finish_rust_escapes(struct st_buffer *out, size_t start)
{
    char *to = out->bytes.items + start;
    struct st_slice in = {to, out->bytes.count - start};
    if (!memchr(in.text, '$', in.length)) {
        return;
    }

    while (in.length > 0) {
        uint64_t character;
        if (take_rust_escape(&in, &character)) {
            to += st_encode_utf8((uint8_t *)to, (uint32_t)character); /* never longer than it */
        } else if (st_scan_literal(&in, "..")) {
            to = mempcpy(to, "::", 2);
        } else {
            *to++ = in.text[0];
            st_scan_drop(&in, 1);
        }
    }
    st_buffer_keep(out, to);
}

static bool demangle_rust(struct demangle_job *job)
{
    /* Rust's own limit is on depth and not on length, so it can always stay on. */
    bool is_legacy = job->name[1] == 'Z';
    int options = job->options & ~DMGL_NO_RECURSE_LIMIT;
    if (job->name[1] == 'R' && hide_long_binders(job->name)) {
        if (!rust_demangle_callback(job->name, options, collect, job)) {
            return false;
        }
        memcpy(job->name, job->original.text, job->original.length);
        job->out->bytes.count = job->start;
    }

    bool done = (!is_legacy || strstr(job->name, "17h")) &&
                rust_demangle_callback(job->name, options, collect, job);
    if (done && is_legacy && !job->out->failed) {
        finish_rust_escapes(job->out, job->start);
    }
    return done;
}

static bool demangle_cxx(struct demangle_job *job)
{
    job->out->bytes.count = job->start;
    return !job->cost.is_endless &&
           !(job->cost.has_large_packs && packs_are_too_large(job->name, job->options)) &&
           cplus_demangle_v3_callback(job->name, job->options, collect, job);
}

static bool demangle_other(struct demangle_job *job)
{
    if (((job->options & DMGL_DLANG) && d_name_is_too_large(job->name)) ||
        ((job->options & DMGL_GNAT) && ada_name_overflows(job->name))) {
        return false;
    }
    ST_AUTO_FREE char *demangled = cplus_demangle(job->name, job->options);
    bool is_refusal = job->is_guess && demangled && *demangled == '<'; /* as in Ada's "<name>" */
    bool done = demangled && !is_refusal && strlen(demangled) <= ST_MAX_DEMANGLED;
    if (done) {
        st_put(job->out, demangled);
    }
    return done;
}

/* libiberty knows gcc's suffixes, such as .cold, only on a C++ name. */
static bool demangle_other_clone(struct demangle_job *job)
{
    char *suffix = strchr(job->name, '.');
    if (!suffix) {
        return false;
    }
    *suffix = '\0';
    bool done = demangle_other(job);
    if (done) {
        st_put_format(job->out, " [clone .%s]", suffix + 1);
    }
    return done;
}

static void run(void *context)
{
    struct demangle_job *job = context;
    if (job->options & (DMGL_JAVA | DMGL_GNAT | DMGL_DLANG)) {
        job->done = demangle_other(job) || (job->is_guess && demangle_other_clone(job));
        return;
    }
    if (setjmp(job->too_long)) {
        return;
    }

    /* A legacy Rust name is a C++ name too, so Rust goes first. */
    job->done = (job->options & (DMGL_AUTO | DMGL_RUST)) && demangle_rust(job);
    if (!job->done && (job->options & (DMGL_AUTO | DMGL_GNU_V3))) {
        job->done = demangle_cxx(job);
    }
}

static void run_long(struct demangle_job *job, struct st_slice name, bool gnu_limit)
{
    ST_AUTO_FREE char *copy = strndup(name.text, name.length);
    job->name = copy;
    job->out->failed |= !copy;
    job->options |= gnu_limit ? 0 : DMGL_NO_RECURSE_LIMIT;

    size_t stack = STACK_BASE + STACK_PER_BYTE * name.length + job->cost.stack_size;
    if (copy && st_stack_left() >= stack) {
        run(job);
    } else if (copy) {
        st_run_on_stack(stack, run, job);
    }
}

bool st_demangle(const struct st_demangling *how, struct st_slice name, struct st_buffer *out)
{
    if (!st_may_be_mangled(how, name) || name.length > ST_MAX_MANGLED) {
        return false;
    }

    /* A symbol's version, or @plt, is kept as it is. */
    const char *at_sign = memchr(name.text, '@', name.length);
    struct st_slice bare = {name.text, at_sign ? (size_t)(at_sign - name.text) : name.length};

    struct demangle_job job;
    int guess = guess_style(how, name);
    job.options = DMGL_PARAMS | DMGL_ANSI | (guess ? guess : how->style);
    job.is_guess = guess != 0;
    job.original = bare;
    job.cost = cxx_demangle_cost(bare);
    job.out = out;
    job.start = out->bytes.count;
    job.done = false;
    if (bare.length <= GNU_LIMIT && job.cost.stack_size <= STACK_AT_HAND) {
        char copy[GNU_LIMIT + 2];
        memset(mempcpy(copy, bare.text, bare.length), 0, 2);
        job.name = copy;
        run(&job);
    } else {
        run_long(&job, bare, how->gnu_limit);
    }

    if (job.done) {
        st_put_bytes(out, name.text + bare.length, name.length - bare.length);
    } else {
        out->bytes.count = job.start;
    }
    return job.done;
}
