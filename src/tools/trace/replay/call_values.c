#include "tools/trace/replay/call_values.h"

#include "arch/riscv/registers.h"
#include "rust/format.h"
#include "symbolize/file_source.h"
#include "tools/trace/lib/program/file.h"
#include "tools/trace/replay/convention.h"

#define PLAIN_ARGUMENTS 4 /* registers that are shown for a function without debug data */

struct described_function {
    struct st_frame_reader *reader;
    const struct st_prototype *prototype; /* NULL without debug data */
    struct st_passing *passings;
    bool is_ready;
};

struct file_frames {
    const struct st_trace_file *file;
    struct st_frame_reader *reader;
};

struct st_call_values {
    struct st_replay_source source;
    struct st_warner silence;
    struct st_replayer *replays[ST_MAX_HARTS];
    bool has_failed[ST_MAX_HARTS];
    ST_VEC(struct file_frames) readers;
    ST_VEC(struct described_function) functions;
    struct st_map result_addresses; /* by slot and depth */
    struct st_buffer text;
};

/* Where the values go: `json` is NULL for text. */
struct value_writer {
    struct st_buffer *out;
    struct st_json *json;
    size_t count;
};

static struct st_replayer *open_hart(struct st_call_values *values, uint32_t hart,
                                     struct st_error *err)
{
    struct st_replay_source source = values->source;
    source.options.hart = hart;
    source.options.warner = &values->silence;
    struct st_replayer *replay = values->replays[hart] = st_replay_open(&source, err);
    values->has_failed[hart] = !replay;
    if (replay) {
        replay->warner = values->source.options.warner;
    }
    return replay;
}

struct st_call_values *st_call_values_open(const struct st_replay_source *source,
                                           struct st_error *err)
{
    struct st_call_values *values = st_xnew(struct st_call_values);
    values->source = *source;
    if (!st_replay_needs_file(source->path, "--values", err) ||
        (!open_hart(values, source->options.hart, err) && err->code != ESRCH)) {
        free(values);
        return NULL;
    }
    return values;
}

void st_call_values_close(struct st_call_values *values)
{
    if (!values) {
        return;
    }
    for (size_t hart = 0; hart < ST_MAX_HARTS; hart++) {
        st_replay_close(values->replays[hart]);
    }
    ST_VEC_EACH (each, &values->readers) {
        st_frame_reader_free(each->reader);
    }
    ST_VEC_EACH (function, &values->functions) {
        free(function->passings);
    }
    st_vec_free(&values->readers);
    st_vec_free(&values->functions);
    st_map_free(&values->result_addresses);
    st_buffer_free(&values->text);
    free(values);
}

/* The replay just after the event's jump, or NULL. */
static struct st_replayer *catch_up(struct st_call_values *values,
                                    const struct st_call_event *event)
{
    struct st_error ignored;
    struct st_replayer *replay = values->replays[event->hart];
    if (!replay && !values->has_failed[event->hart]) {
        replay = open_hart(values, event->hart, &ignored);
    }
    while (replay && replay->next && replay->next->index <= event->index) {
        st_replay_step(replay);
    }
    return replay && replay->next && replay->next->pc == event->to ? replay : NULL;
}

static struct st_frame_reader *reader_of(struct st_call_values *values,
                                         const struct st_trace_file *file)
{
    ST_VEC_EACH (each, &values->readers) {
        if (each->file == file) {
            return each->reader;
        }
    }
    struct st_module *module = st_must(st_file_source_module(file->source));
    st_vec_add(&values->readers,
               (struct file_frames){file, st_frame_reader_of_module(module, file->bias)});
    return st_vec_last(&values->readers)->reader;
}

static const struct described_function *describe(struct st_call_values *values, uint32_t number,
                                                 struct st_call_function function)
{
    st_must(st_vec_extend(&values->functions, (size_t)number + 1));
    struct described_function *described = &values->functions.items[number];
    if (described->is_ready) {
        return described;
    }
    described->is_ready = true;

    struct st_code_owner owner =
        st_owner_at(values->source.options.program, function.owner, function.start);
    if (owner.kind != ST_OWNER_SURE || !function.symbol) {
        return described;
    }

    described->reader = reader_of(values, owner.file);
    described->prototype = st_prototype_at(described->reader, function.start);
    if (described->prototype) {
        /* As in "sort.constprop.0". Rust's older names have dots of their own. */
        struct st_slice name = function.symbol->linkage_name;
        bool is_clone = described->prototype->language != ST_PROTOTYPE_RUST &&
                        memchr(name.text, '.', name.length);
        described->passings = st_xnew_array(struct st_passing, described->prototype->count + 1);
        st_place_parameters(described->prototype, owner.file->elf, is_clone, described->passings);
    }
    return described;
}

static enum st_memory_status read_memory(void *context, uint64_t address, void *to, size_t size)
{
    struct st_replayer *replay = context;
    return st_replay_read(replay, replay->iss, address, to, size) == size ? ST_MEMORY_READ
                                                                          : ST_MEMORY_NOT_SAVED;
}

static bool gather(struct st_replayer *replay, const struct st_passing *passing,
                   uint8_t bytes[ST_LARGEST_IN_REGISTERS])
{
    const struct st_iss *iss = replay->iss;
    memset(bytes, 0, ST_LARGEST_IN_REGISTERS);
    for (const struct st_passed_part *part = passing->parts; part < passing->parts + passing->count;
         part++) {
        unsigned reg = part->reg == ST_ON_STACK ? ST_RV_SP : part->reg;
        uint64_t value = st_iss_register(iss, reg);
        if (!st_iss_knows(iss, reg) || part->offset + part->size > ST_LARGEST_IN_REGISTERS) {
            return false;
        }
        if (part->reg != ST_ON_STACK) {
            memcpy(bytes + part->offset, &(uint64_t){htole64(value)}, part->size);
        } else if (read_memory(replay, value + part->stack_offset, bytes + part->offset,
                               part->size) != ST_MEMORY_READ) {
            return false;
        }
    }
    return true;
}

static struct st_slice text_at(struct st_replayer *replay,
                               const struct described_function *function, struct st_rust_type *type,
                               const uint8_t *bytes, uint64_t address)
{
    struct st_memory memory = {.read = read_memory, .context = replay};
    return st_value_text(function->reader, memory, type, bytes, address);
}

/* Its text is NULL if the value is unknown. */
static struct st_slice text_of(struct st_replayer *replay,
                               const struct described_function *function, struct st_rust_type *type,
                               const struct st_passing *passing)
{
    uint8_t bytes[ST_LARGEST_IN_REGISTERS];
    if (passing->kind == ST_PASSED_NOWHERE) {
        return st_slice_of(ST_OPTIMIZED_OUT_TEXT);
    }
    if (passing->kind == ST_PASSED_UNKNOWN || !gather(replay, passing, bytes)) {
        return (struct st_slice){0};
    }
    return text_at(replay, function, type, passing->kind == ST_PASSED_IN_PARTS ? bytes : NULL,
                   st_load64(bytes, false));
}

static void write_value(struct value_writer *writer, const char *key,
                        const struct st_parameter *parameter, struct st_slice value)
{
    if (writer->json) {
        st_json_object(writer->json, key);
        st_json_string_if_known(writer->json, "name", parameter->name);
        st_json_string(writer->json, "type", parameter->type_name);
        st_json_slice(writer->json, "value", value);
        st_json_end_object(writer->json);
        return;
    }

    st_put(writer->out, key ? (parameter->name ? "  " : " = ") : writer->count++ ? ", " : "");
    if (parameter->name) {
        st_put_printable(writer->out, st_slice_of(parameter->name));
        st_put_char(writer->out, '=');
    }
    st_put_without_controls(writer->out, value.text ? value : st_slice_of("?"));
}

static void write_register(struct value_writer *writer, struct st_call_values *values,
                           const struct st_replayer *replay, const char *key, unsigned reg)
{
    st_buffer_clear(&values->text);
    st_put_address(&values->text, st_iss_register(replay->iss, reg));
    write_value(writer, key, &(struct st_parameter){.name = st_rv_register_name(reg)},
                st_iss_knows(replay->iss, reg) ? st_buffer_slice(&values->text)
                                               : (struct st_slice){0});
}

static uint64_t frame_key(const struct st_call_event *event)
{
    return (uint64_t)event->slot << 32 | event->depth;
}

static void write_arguments(struct value_writer *writer, struct st_call_values *values,
                            struct st_replayer *replay, const struct described_function *function)
{
    const struct st_prototype *prototype = function->prototype;
    if (writer->json) {
        st_json_array(writer->json, "arguments");
    } else {
        st_put_char(writer->out, '(');
    }

    for (unsigned i = 0; !prototype && i < PLAIN_ARGUMENTS; i++) {
        write_register(writer, values, replay, NULL, ST_RV_A0 + i);
    }
    for (size_t i = 0; prototype && i < prototype->count; i++) {
        const struct st_parameter *parameter = &prototype->parameters[i];
        write_value(writer, NULL, parameter,
                    text_of(replay, function, parameter->type, &function->passings[i]));
    }

    if (writer->json) {
        st_json_end_array(writer->json);
    } else {
        st_put_char(writer->out, ')');
    }
}

static void write_result(struct value_writer *writer, struct st_call_values *values,
                         struct st_replayer *replay, const struct described_function *function,
                         uint64_t address)
{
    const struct st_prototype *prototype = function->prototype;
    if (!prototype) {
        write_register(writer, values, replay, "result", ST_RV_A0);
        return;
    }
    if (!prototype->result.type) {
        return;
    }

    const struct st_passing *passing = &function->passings[prototype->count];
    struct st_slice text = {0};
    if (passing->kind != ST_PASSED_BY_ADDRESS) {
        text = text_of(replay, function, prototype->result.type, passing);
    } else if (address) {
        text = text_at(replay, function, prototype->result.type, NULL, address);
    }
    write_value(writer, "result", &prototype->result, text);
}

static void write_values(struct value_writer *writer, struct st_call_values *values,
                         const struct st_call_event *event, struct st_call_function function)
{
    uint64_t address = st_map_get(&values->result_addresses, frame_key(event));
    if (event->kind != ST_CALL_RESUME && address) {
        st_map_remove(&values->result_addresses, frame_key(event));
    }

    bool enters =
        (event->kind == ST_CALL || event->kind == ST_CALL_TAIL) && event->to == function.start;
    bool is_sure = !(event->flags & (ST_CALL_IS_SILENT | ST_CALL_IS_UNWOUND | ST_CALL_IS_GUESSED));
    struct st_replayer *replay =
        is_sure && (enters || event->kind == ST_CALL_RETURN) ? catch_up(values, event) : NULL;
    if (!replay) {
        return;
    }

    const struct described_function *described = describe(values, event->function, function);
    if (!enters) {
        /* A handler that ends by mret or sret has no result. */
        if (st_rv_decode(replay->last->bits, replay->facts->xlen).flow != ST_RV_TRAP_RETURN) {
            write_result(writer, values, replay, described, address);
        }
        return;
    }

    write_arguments(writer, values, replay, described);
    address = st_iss_knows(replay->iss, ST_RV_A0) ? st_iss_register(replay->iss, ST_RV_A0) : 0;
    st_must(!address || st_map_put(&values->result_addresses, frame_key(event), address));
}

void st_put_call_values(struct st_buffer *out, struct st_call_values *values,
                        const struct st_call_event *event, struct st_call_function function)
{
    write_values(&(struct value_writer){.out = out}, values, event, function);
}

void st_json_call_values(struct st_json *json, struct st_call_values *values,
                         const struct st_call_event *event, struct st_call_function function)
{
    write_values(&(struct value_writer){json->out, json}, values, event, function);
}
