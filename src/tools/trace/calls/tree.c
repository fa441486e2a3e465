#include "tools/trace/calls/tree.h"

#include <inttypes.h>

#include "arch/riscv/registers.h"
#include "base/must.h"
#include "base/scan.h"
#include "tools/trace/lib/listing.h"

#define INDEX_WIDTH 10
#define PC_DIGITS 8
#define MOST_INDENTED 32 /* deeper frames show their depth as a number */
#define NOT_CHOSEN UINT32_MAX
#define RENDERED_JUMPS 8192

/* A function's name, ready to be copied. */
struct function_name {
    const struct st_text *text;
    bool is_chosen;
};

/* A function that was asked for. */
struct wanted_function {
    const char *name;
    const struct st_trace_symbol *symbol; /* it may be an alias of the one that names the code */
    bool has_run;
};

/* The JSON members that stay the same each time that a jump is taken on one stack. */
struct rendered_jump {
    uint64_t from;
    uint32_t function;
    uint32_t context;
    uint16_t hart;
    struct st_buffer members;
};

struct call_tree_writer {
    const struct st_tree_options *options;
    const struct st_call_walk *walk;
    const struct st_output *output;
    struct st_error *err;

    ST_VEC(struct function_name) names; /* by function */
    st_u32s chosen_depths;              /* by slot: of the outermost chosen frame */
    ST_VEC(struct wanted_function) choices;
    struct rendered_jump *jumps; /* a cache, by a hash of their fields */
    size_t prepared_count;
    uint64_t chosen_calls;
    struct st_arena arena;
    struct st_buffer out;
};

/* A C++ function may be given without its parameters, and a clone without its suffix. */
static bool is_meant(const struct wanted_function *choice, struct st_call_function function)
{
    struct st_slice rest = st_slice_of(choice->name);
    uint64_t address;
    if (st_slice_starts(rest, "0x") && st_scan_hex(&rest, &address) && rest.length == 0) {
        return address == function.start;
    }
    if (!function.symbol) {
        return false;
    }
    const char *name = function.symbol->name->chars;
    size_t length = strlen(choice->name);
    return (strncmp(name, choice->name, length) == 0 &&
            (!name[length] || strchr("(.", name[length]))) ||
           (choice->symbol && choice->symbol->start == function.start);
}

static bool is_chosen(struct call_tree_writer *tree, struct st_call_function function)
{
    /* A search reads all names, and a trace may load more. So it is repeated, ever more rarely. */
    bool searches = (tree->prepared_count & (tree->prepared_count + 1)) == 0;
    tree->prepared_count++;

    bool is_any = false;
    ST_VEC_EACH (choice, &tree->choices) {
        if (searches && !choice->symbol) {
            choice->symbol = st_trace_symbol_named(tree->walk->program, choice->name);
        }
        if (is_meant(choice, function)) {
            is_any = choice->has_run = true;
        }
    }
    return is_any;
}

static ST_COLD void prepare_name(struct call_tree_writer *tree, const struct st_calls *calls,
                                 uint32_t number)
{
    struct st_call_function function = st_calls_function(calls, number);
    ST_CLEANUP(st_buffer_free) struct st_buffer text = {0};
    st_put_function_name(&text, function);
    st_must(!text.failed && st_vec_extend(&tree->names, number + 1));
    tree->names.items[number] = (struct function_name){
        .text = st_must(st_text_new(&tree->arena, st_buffer_slice(&text))),
        .is_chosen = is_chosen(tree, function),
    };
}

/* The depth of the chosen frame that the event lies in, or NOT_CHOSEN. */
static uint32_t chosen_depth(struct call_tree_writer *tree, const struct st_call_event *event)
{
    while (tree->chosen_depths.count <= event->slot) {
        st_vec_add(&tree->chosen_depths, NOT_CHOSEN);
    }
    uint32_t *chosen = &tree->chosen_depths.items[event->slot];
    bool begins = tree->names.items[event->function].is_chosen;
    if (begins && tree->options->nth) {
        begins = st_event_opens_frame(event) && event->kind != ST_CALL_RESUME &&
                 ++tree->chosen_calls == tree->options->nth;
    }
    if (*chosen == NOT_CHOSEN && begins) {
        *chosen = event->depth;
    }
    uint32_t depth = *chosen;
    if (event->kind == ST_CALL_RETURN && event->depth == depth) {
        *chosen = NOT_CHOSEN;
    }
    return depth;
}

/* Short words, padded so that one fixed copy writes any of them. */
struct padded_word {
    char text[31];
    uint8_t length;
};

#define WORD(text)                                                                                 \
    {                                                                                              \
        text, sizeof(text) - 1                                                                     \
    }

ST_INLINE void put_word(struct st_buffer *out, const struct padded_word *word)
{
    char *at = st_buffer_room(out, sizeof *word);
    if (ST_LIKELY(at)) {
        memcpy(at, word, sizeof *word);
        st_buffer_keep(out, at + word->length);
    }
}

static ST_COLD void render_jump(struct rendered_jump *jump, const struct st_calls *calls,
                                const struct st_call_event *event)
{
    *jump = (struct rendered_jump){
        .from = event->from,
        .function = event->function,
        .context = event->context,
        .hart = event->hart,
        .members = jump->members,
    };
    st_buffer_clear(&jump->members);
    struct st_json json = st_json_members_into(&jump->members);
    st_json_call_function(&json, st_calls_function(calls, event->function));
    st_json_address(&json, "pc", event->from);
    st_json_number(&json, "hart", event->hart);
    st_json_number(&json, "context", event->context);
    st_must(!jump->members.failed);
}

ST_INLINE void json_notes(struct st_json *json, const struct st_call_event *event)
{
    if (event->flags & ST_CALL_IS_SWITCH) {
        st_json_bool(json, "switched", true);
    }
    if (event->flags & ST_CALL_IS_UNWOUND) {
        st_json_bool(json, "unwound", true);
    }
    if (event->flags & ST_CALL_IS_GUESSED) {
        st_json_bool(json, "guessed", true);
    }
    if (event->flags & ST_CALL_HAS_CAUSE) {
        st_json_bool(json, "interrupt", event->flags & ST_CALL_IS_INTERRUPT);
        st_json_number(json, "cause", event->cause);
    }
}

ST_INLINE void put_json(struct call_tree_writer *tree, const struct st_calls *calls,
                        const struct st_call_event *event)
{
    static const struct padded_word kinds[] = {
        [ST_CALL] = WORD("\"call\""),          [ST_CALL_TAIL] = WORD("\"tail\""),
        [ST_CALL_RETURN] = WORD("\"return\""), [ST_CALL_TRAP] = WORD("\"trap\""),
        [ST_CALL_RESUME] = WORD("\"resume\""),
    };
    uint64_t hash = event->from / 2 + 61ULL * event->function + 1021ULL * event->context;
    struct rendered_jump *jump = &tree->jumps[hash % RENDERED_JUMPS];
    if (ST_UNLIKELY(jump->from != event->from || jump->function != event->function ||
                    jump->context != event->context || jump->hart != event->hart ||
                    jump->members.bytes.count == 0)) {
        render_jump(jump, calls, event);
    }

    struct st_json json = st_json_into(&tree->out);
    st_json_object(&json, NULL);
    st_json_number(&json, "index", event->index);
    put_word(st_json_value(&json, "event"), &kinds[event->kind]);
    st_put_small(st_json_value(&json, "depth"), event->depth);
    st_json_splice(&json, st_buffer_slice(&jump->members));
    if (tree->options->values) {
        st_json_call_values(&json, tree->options->values, event,
                            st_calls_function(calls, event->function));
    }
    if (ST_UNLIKELY(event->flags)) {
        json_notes(&json, event);
    }
    st_json_end_object(&json);
    st_json_end_line(&json);
}

static void put_text_notes(struct st_buffer *out, const struct st_call_event *event)
{
    bool is_interrupt = event->flags & ST_CALL_IS_INTERRUPT;
    if (event->flags & ST_CALL_HAS_CAUSE) {
        const char *cause = st_rv_cause_name(event->cause, is_interrupt);
        st_put(out, "  (");
        st_put(out, cause ? cause : is_interrupt ? "interrupt " : "exception ");
        if (!cause) {
            st_put_decimal(out, event->cause);
        }
        st_put_char(out, ')');
    }
    if (event->flags & ST_CALL_IS_SWITCH) {
        st_put(out, event->flags & ST_CALL_IS_ROOT ? "  (new context " : "  (context ");
        st_put_decimal(out, event->context);
        st_put_char(out, ')');
    }
    st_put(out, event->flags & ST_CALL_IS_UNWOUND ? "  (unwound)" : "");
    st_put(out, event->flags & ST_CALL_IS_GUESSED ? "  (guessed)" : "");
}

ST_INLINE void put_line(struct call_tree_writer *tree, const struct st_calls *calls,
                        const struct st_call_event *event, uint32_t indent)
{
    static const struct padded_word kinds[] = {
        [ST_CALL] = WORD("call "),          [ST_CALL_TAIL] = WORD("tail "),
        [ST_CALL_RETURN] = WORD("return "), [ST_CALL_TRAP] = WORD("trap "),
        [ST_CALL_RESUME] = WORD("resume "),
    };
    struct st_buffer *out = &tree->out;
    size_t padding = INDEX_WIDTH - 1;
    for (uint64_t limit = 10; padding > 0 && event->index >= limit; limit *= 10) {
        padding--;
    }
    st_put_spaces(out, padding);
    st_put_decimal(out, event->index);
    st_put(out, "  ");
    st_put_hex(out, event->from, PC_DIGITS);
    st_put(out, "  ");
    if (ST_UNLIKELY(event->hart)) {
        st_put(out, "hart ");
        st_put_decimal(out, event->hart);
        st_put(out, ": ");
    }
    st_put_spaces(out, 2 * st_min(indent, MOST_INDENTED));
    if (ST_UNLIKELY(indent > MOST_INDENTED)) {
        st_put_char(out, '[');
        st_put_decimal(out, event->depth);
        st_put(out, "] ");
    }

    put_word(out, event->flags & ST_CALL_IS_SILENT ? &(struct padded_word)WORD("start ")
                                                   : &kinds[event->kind]);
    const struct st_text *name = tree->names.items[event->function].text;
    assert(name);
    st_put_text_as_is(out, st_text_slice(name));
    if (tree->options->values) {
        st_put_call_values(out, tree->options->values, event,
                           st_calls_function(calls, event->function));
    }
    if (ST_UNLIKELY(event->flags)) {
        put_text_notes(out, event);
    }
    st_put_char(out, '\n');
}

static void on_events(void *context, const struct st_calls *calls,
                      const struct st_call_event *events, size_t count)
{
    struct call_tree_writer *tree = context;
    const struct st_tree_options options = *tree->options;
    for (const struct st_call_event *event = events; event < events + count; event++) {
        uint32_t function = event->function;
        if (ST_UNLIKELY(function >= tree->names.count || !tree->names.items[function].text)) {
            prepare_name(tree, calls, function);
        }

        uint32_t base = options.function_count ? chosen_depth(tree, event) : 0;
        bool is_silent = (event->flags & ST_CALL_IS_SILENT) &&
                         (options.is_json || !(event->flags & ST_CALL_IS_ROOT));
        if (is_silent || event->depth < base || event->depth - base > options.most_depth) {
            continue;
        }
        if (options.is_json) {
            put_json(tree, calls, event);
        } else {
            put_line(tree, calls, event, event->depth - base);
        }
    }
    st_spill_to(&tree->out, tree->output, false, tree->err);
}

bool st_write_call_tree(const struct st_call_walk *walk, const struct st_tree_options *options,
                        const struct st_output *output, struct st_error *err)
{
    struct call_tree_writer tree = {.options = options, .walk = walk, .output = output, .err = err};
    st_arena_init(&tree.arena);
    tree.jumps = options->is_json ? st_xnew_array(struct rendered_jump, RENDERED_JUMPS) : NULL;
    for (size_t i = 0; i < options->function_count; i++) {
        st_vec_add(&tree.choices, (struct wanted_function){options->functions[i]});
    }

    bool ok = st_walk_calls(walk, (struct st_call_listener){on_events, &tree}, err);
    struct st_error write_err = {0};
    if (!st_spill_to(&tree.out, output, true, &write_err) && ok) {
        *err = write_err;
        ok = false;
    }
    for (size_t i = 0; ok && i < options->function_count; i++) {
        if (!tree.choices.items[i].has_run) {
            st_warn(walk->warner, "no function called '%s' has run", options->functions[i]);
        }
    }
    if (ok && tree.chosen_calls && tree.chosen_calls < options->nth) {
        st_warn(walk->warner, "--nth is past the last call, which is number %" PRIu64,
                tree.chosen_calls);
    }

    for (size_t i = 0; tree.jumps && i < RENDERED_JUMPS; i++) {
        st_buffer_free(&tree.jumps[i].members);
    }
    free(tree.jumps);
    st_vec_free(&tree.names);
    st_vec_free(&tree.chosen_depths);
    st_vec_free(&tree.choices);
    st_arena_free(&tree.arena);
    st_buffer_free(&tree.out);
    return ok;
}
