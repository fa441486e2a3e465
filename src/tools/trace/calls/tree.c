#include "tools/trace/calls/tree.h"

#include "arch/riscv/registers.h"
#include "base/scan.h"
#include "io/escape.h"

#define INDEX_WIDTH 10
#define PC_DIGITS 8
#define MOST_INDENTED 32 /* deeper frames show their depth as a number */
#define NOT_CHOSEN UINT32_MAX

/* A function's name, ready to be copied. */
struct name {
    const char *text;
    bool is_chosen;
};

/* A function that was asked for. */
struct choice {
    const char *name;
    const struct st_trace_symbol *symbol; /* it may be an alias of the one that names the code */
    bool has_run;
};

struct tree {
    const struct st_tree_options *options;
    const struct st_call_walk *walk;
    const struct st_output *output;
    struct st_error *err;

    ST_VEC(struct name) names; /* by function */
    st_u32s chosen_depths;     /* by slot: of the outermost chosen frame */
    ST_VEC(struct choice) choices;
    size_t prepared_count;
    struct st_arena arena;
    struct st_buffer out;
};

/* A C++ function may be given without its parameters, and a clone without its suffix. */
static bool is_meant(const struct choice *choice, struct st_call_function function)
{
    struct st_slice rest = st_slice_of(choice->name);
    uint64_t address;
    if (st_slice_starts(rest, "0x") && st_scan_hex(&rest, &address) && rest.length == 0) {
        return address == function.start;
    }
    if (!function.symbol) {
        return false;
    }
    const char *name = function.symbol->name;
    size_t length = strlen(choice->name);
    return (strncmp(name, choice->name, length) == 0 &&
            (!name[length] || strchr("(.", name[length]))) ||
           (choice->symbol && choice->symbol->start == function.start);
}

static bool is_chosen(struct tree *tree, struct st_call_function function)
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

static ST_COLD bool prepare_name(struct tree *tree, const struct st_calls *calls, uint32_t number)
{
    while (tree->names.count <= number) {
        if (!st_vec_push(&tree->names, (struct name){0})) {
            return false;
        }
    }
    struct st_call_function function = st_calls_function(calls, number);
    struct name *name = &tree->names.items[number];
    name->is_chosen = is_chosen(tree, function);

    struct st_buffer text = {0};
    if (tree->options->is_json) {
        st_put(&text, ",\"function\":");
        st_put_json_untyped(&text, function.symbol ? function.symbol->name : NULL);
        st_put(&text, st_function_is_mismatched(function) ? ST_JSON_MISMATCH : "");
        st_put(&text, ",\"address\":\"");
        st_put_address(&text, function.start);
        st_put(&text, "\",\"pc\":\"0x");
    } else {
        st_put_function_name(&text, function);
    }
    name->text = text.failed ? NULL : st_untyped_new(&tree->arena, st_buffer_slice(&text));
    st_buffer_free(&text);
    return name->text != NULL;
}

/* The depth of the chosen frame that the event lies in, or NOT_CHOSEN. */
static uint32_t chosen_depth(struct tree *tree, const struct st_call_event *event)
{
    while (tree->chosen_depths.count <= event->slot) {
        if (!st_vec_push(&tree->chosen_depths, NOT_CHOSEN)) {
            tree->out.failed = true;
            return NOT_CHOSEN;
        }
    }
    uint32_t *chosen = &tree->chosen_depths.items[event->slot];
    if (*chosen == NOT_CHOSEN && tree->names.items[event->function].is_chosen) {
        *chosen = event->depth;
    }
    uint32_t depth = *chosen;
    if (event->kind == ST_CALL_RETURN && event->depth == depth) {
        *chosen = NOT_CHOSEN;
    }
    return depth;
}

/* Short words, padded so that one fixed copy writes any of them. */
struct word {
    char text[31];
    uint8_t length;
};

#define WORD(text)                                                                                 \
    {                                                                                              \
        text, sizeof(text) - 1                                                                     \
    }

ST_INLINE void put_word(struct st_buffer *out, const struct word *word)
{
    char *at = st_buffer_room(out, sizeof *word);
    if (ST_LIKELY(at)) {
        memcpy(at, word, sizeof *word);
        st_buffer_keep(out, at + word->length);
    }
}

/* At most ST_SLACK of them. */
ST_INLINE void put_spaces(struct st_buffer *out, size_t count)
{
    char *at = st_buffer_room(out, count);
    if (ST_LIKELY(at)) {
        memset(at, ' ', ST_SLACK);
        st_buffer_keep(out, at + count);
    }
}

static void put_json_notes(struct st_buffer *out, const struct st_call_event *event)
{
    st_put(out, event->flags & ST_CALL_IS_SWITCH ? ",\"switched\":true" : "");
    st_put(out, event->flags & ST_CALL_IS_UNWOUND ? ",\"unwound\":true" : "");
    st_put(out, event->flags & ST_CALL_IS_GUESSED ? ",\"guessed\":true" : "");
    if (event->flags & ST_CALL_HAS_CAUSE) {
        st_put(out, event->flags & ST_CALL_IS_INTERRUPT ? ",\"interrupt\":true,\"cause\":"
                                                        : ",\"interrupt\":false,\"cause\":");
        st_put_decimal(out, event->cause);
    }
}

ST_INLINE void put_json(struct tree *tree, const struct st_call_event *event, const char *name)
{
    static const struct word kinds[] = {
        [ST_CALL] = WORD(",\"event\":\"call\",\"depth\":"),
        [ST_CALL_TAIL] = WORD(",\"event\":\"tail\",\"depth\":"),
        [ST_CALL_RETURN] = WORD(",\"event\":\"return\",\"depth\":"),
        [ST_CALL_TRAP] = WORD(",\"event\":\"trap\",\"depth\":"),
        [ST_CALL_RESUME] = WORD(",\"event\":\"resume\",\"depth\":"),
    };
    struct st_buffer *out = &tree->out;
    st_put(out, "{\"index\":");
    st_put_decimal(out, event->index);
    put_word(out, &kinds[event->kind]);
    st_put_decimal(out, event->depth);
    st_put_plain_bytes(out, name, st_untyped_header(name).length);
    st_put_hex(out, event->from, 1);
    if (ST_LIKELY((event->hart | event->context) == 0)) {
        st_put(out, "\",\"hart\":0,\"context\":0");
    } else {
        st_put(out, "\",\"hart\":");
        st_put_decimal(out, event->hart);
        st_put(out, ",\"context\":");
        st_put_decimal(out, event->context);
    }
    if (ST_UNLIKELY(event->flags)) {
        put_json_notes(out, event);
    }
    st_put(out, "}\n");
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

ST_INLINE void put_line(struct tree *tree, const struct st_call_event *event, const char *name,
                        uint32_t indent)
{
    static const struct word kinds[] = {
        [ST_CALL] = WORD("call "),          [ST_CALL_TAIL] = WORD("tail "),
        [ST_CALL_RETURN] = WORD("return "), [ST_CALL_TRAP] = WORD("trap "),
        [ST_CALL_RESUME] = WORD("resume "),
    };
    struct st_buffer *out = &tree->out;
    size_t padding = INDEX_WIDTH - 1;
    for (uint64_t limit = 10; padding > 0 && event->index >= limit; limit *= 10) {
        padding--;
    }
    put_spaces(out, padding);
    st_put_decimal(out, event->index);
    st_put(out, "  ");
    st_put_hex(out, event->from, PC_DIGITS);
    st_put(out, "  ");
    if (ST_UNLIKELY(event->hart)) {
        st_put(out, "hart ");
        st_put_decimal(out, event->hart);
        st_put(out, ": ");
    }
    put_spaces(out, 2 * st_min(indent, MOST_INDENTED));
    if (ST_UNLIKELY(indent > MOST_INDENTED)) {
        st_put_char(out, '[');
        st_put_decimal(out, event->depth);
        st_put(out, "] ");
    }

    put_word(out,
             event->flags & ST_CALL_IS_SILENT ? &(struct word)WORD("start ") : &kinds[event->kind]);
    st_put_plain_bytes(out, name, st_untyped_header(name).length);
    if (ST_UNLIKELY(event->flags)) {
        put_text_notes(out, event);
    }
    st_put_char(out, '\n');
}

static void hear(void *context, const struct st_calls *calls, const struct st_call_event *events,
                 size_t count)
{
    struct tree *tree = context;
    const struct st_tree_options options = *tree->options;
    for (const struct st_call_event *event = events; event < events + count; event++) {
        uint32_t function = event->function;
        if (ST_UNLIKELY(function >= tree->names.count || !tree->names.items[function].text) &&
            !prepare_name(tree, calls, function)) {
            tree->out.failed = true;
            break;
        }

        uint32_t base = options.function_count ? chosen_depth(tree, event) : 0;
        bool is_silent = (event->flags & ST_CALL_IS_SILENT) &&
                         (options.is_json || !(event->flags & ST_CALL_IS_ROOT));
        if (is_silent || event->depth < base || event->depth - base > options.most_depth) {
            continue;
        }
        if (options.is_json) {
            put_json(tree, event, tree->names.items[function].text);
        } else {
            put_line(tree, event, tree->names.items[function].text, event->depth - base);
        }
    }
    st_spill_to(&tree->out, tree->output, false, tree->err);
}

bool st_write_call_tree(const struct st_call_walk *walk, const struct st_tree_options *options,
                        const struct st_output *output, struct st_error *err)
{
    struct tree tree = {.options = options, .walk = walk, .output = output, .err = err};
    st_arena_init(&tree.arena);
    bool ok = true;
    for (size_t i = 0; ok && i < options->function_count; i++) {
        ok = st_vec_push(&tree.choices, (struct choice){options->functions[i]}) ||
             st_fail_memory(err);
    }
    if (ok) {
        ok = st_walk_calls(walk, (struct st_call_listener){hear, &tree}, err);

        struct st_error write_err = {0};
        if (!st_spill_to(&tree.out, output, true, &write_err) && ok) {
            *err = write_err;
            ok = false;
        }
    }
    for (size_t i = 0; ok && i < options->function_count; i++) {
        if (!tree.choices.items[i].has_run) {
            st_warn(walk->warner, "no function called '%s' has run", options->functions[i]);
        }
    }

    st_vec_free(&tree.names);
    st_vec_free(&tree.chosen_depths);
    st_vec_free(&tree.choices);
    st_arena_free(&tree.arena);
    st_buffer_free(&tree.out);
    return ok;
}
