#include <ctype.h>

#include "base/clock.h"
#include "tools/profile/input/readers.h"

#define LONGEST_UNIT 40
#define PIECE_SIZE ST_MIB

const char *st_profile_unit(struct st_profile *profile, struct st_slice name)
{
    bool is_word = name.length > 0 && name.length <= LONGEST_UNIT;
    for (size_t i = 0; is_word && i < name.length; i++) {
        is_word = islower((uint8_t)name.text[i]) || name.text[i] == '_' || name.text[i] == '-';
    }
    return !is_word ? "events"
                    : st_arena_format(&profile->arena, "%.*s%s", (int)name.length, name.text,
                                      st_slice_ends(name, "s") ? "" : "s");
}

void st_add_outer_frame(struct st_profile *profile, struct symtrail_result *result,
                        struct symtrail_frame **last, struct symtrail_frame frame)
{
    struct symtrail_frame *added = &result->frame;
    if (*last) {
        added = st_must(st_arena_new(&profile->arena, struct symtrail_frame, 1));
        (*last)->caller = added;
    }
    *added = frame;
    *last = added;
}

static bool read_memory(void *context, void *to, size_t size, size_t *produced,
                        struct st_error *err)
{
    (void)err;
    struct st_cursor *in = context;
    *produced = st_min(size, st_cursor_left(in));
    memcpy(to, in->at, *produced);
    return st_skip(in, *produced);
}

bool st_decompress_profile(enum st_codec codec, struct st_slice content, st_bytes *out,
                           bool *was_cut, struct st_error *err)
{
    struct st_cursor in = st_cursor_over(content.text, content.length, false);
    struct st_decoder *decoder =
        st_decoder_open_from(codec, (struct st_byte_source){read_memory, &in}, err);
    bool ok = decoder != NULL;
    for (size_t produced = PIECE_SIZE; ok && produced == PIECE_SIZE; out->count += produced) {
        produced = 0;
        ok = (out->count < ST_LARGEST_PROFILE ||
              st_fail_as(err, EFBIG, "it holds more than 4 GiB; decompress it first")) &&
             (st_vec_reserve(out, PIECE_SIZE) || st_fail_memory(err)) &&
             st_decoder_read(decoder, out->items + out->count, PIECE_SIZE, &produced, err);
    }

    *was_cut = ok && st_decoder_was_cut(decoder);
    st_decoder_close(decoder);
    return ok;
}

static bool read_content(struct st_profile_input *input, struct st_slice content,
                         struct st_error *err)
{
    ST_AUTO_FREE st_bytes plain = {0};
    enum st_codec codec = st_codec_by_magic((const uint8_t *)content.text, content.length);
    if (codec != ST_CODEC_NONE) {
        bool was_cut;
        if (!st_decompress_profile(codec, content, &plain, &was_cut, err)) {
            return false;
        }
        if (was_cut) {
            st_profile_add_note(&input->profile, "%s: its compressed data is cut short",
                                input->path);
        }
        content = (struct st_slice){(const char *)plain.items, plain.count};
    }
    if (content.length == 0) {
        return st_fail(err, codec ? "its compressed data is empty or cut short" : "it is empty");
    }
    if (st_is_perf_data(content)) {
        return st_read_perf_data(input, content, err);
    }

    bool ok = st_is_pprof(content) ? st_read_pprof(input, content, err)
              : st_is_profile_json(content)
                  ? st_read_profile_json(input, content, err)
                  : st_fail(err, "it is not symtrail's JSON, pprof or perf.data");
    if (ok && input->symbolizes) {
        st_name_stored_locations(input);
    }
    return ok;
}

static struct st_file *open_file(const char *path, struct st_error *err)
{
    struct stat status;
    const char *opened = strcmp(path, "-") == 0 ? "/dev/stdin" : path;
    if (stat(opened, &status) == 0 && S_ISREG(status.st_mode) && status.st_size > 0) {
        struct st_file *file = st_file_open(opened, true, err);
        if (!file || file->bytes) {
            return file;
        }
        st_file_close(file);
    }

    ST_AUTO_FREE st_bytes bytes = {0};
    return st_read_whole(opened, ST_LARGEST_PROFILE, &bytes, err) ? st_file_adopt(path, &bytes, err)
                                                                  : NULL;
}

struct st_profile_input *st_profile_input_read(struct symtrail *symbolizer, const char *path,
                                               bool symbolizes, struct st_error *err)
{
    ST_AUTO_CLOSE_FILE struct st_file *file = open_file(path, err);
    if (!file) {
        return NULL;
    }

    struct st_profile_input *input = st_xnew(struct st_profile_input);
    *input = (struct st_profile_input){
        .symbolizer = symbolizer,
        .path = strcmp(path, "-") == 0 ? "standard input" : path,
        .written_ns = st_file_is_in_memory(file) ? st_clock_ns(CLOCK_REALTIME)
                                                 : st_nanoseconds(file->opened_as.st_mtim),
        .symbolizes = symbolizes,
    };
    st_profile_init(&input->profile);
    if (!read_content(input, (struct st_slice){(const char *)file->bytes, file->size}, err)) {
        st_fail_in(err, "%s", input->path);
        st_profile_input_close(input);
        return NULL;
    }
    input->profile.title = input->profile.title ? input->profile.title : input->path;
    return input;
}

void st_profile_input_close(struct st_profile_input *input)
{
    if (input) {
        ST_VEC_EACH (source, &input->sources) {
            symtrail_close(*source);
        }
        st_vec_free(&input->sources);
        st_perf_replay_free(input->replay);
        st_kernel_opener_free(&input->kernel);
        st_profile_free(&input->profile);
        free(input);
    }
}
