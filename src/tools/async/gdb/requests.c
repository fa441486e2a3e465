#include "tools/async/gdb/requests.h"

#include <inttypes.h>

#include "base/scan.h"
#include "tools/async/gdb/source.h"

struct script_request {
    struct st_gdb_engine *engine;
    const struct st_gdb_message *message;
    uint64_t first; /* the number after its name */
    struct st_gdb_reply *reply;
    struct st_error *err;
};

void st_gdb_reply_number(struct st_gdb_reply *reply, uint64_t number)
{
    st_vec_add(&reply->words, st_arena_format(&reply->arena, "%" PRIx64, number));
}

static void reply_images(struct st_gdb_reply *reply, const struct st_session_image *images,
                         size_t count)
{
    for (size_t i = 0; i < count; i++) {
        st_vec_add(&reply->words, images[i].path);
        st_gdb_reply_number(reply, images[i].bias);
    }
}

static void reply_placements(const struct script_request *request, bool only_if_new)
{
    struct st_gdb_engine *engine = request->engine;
    ST_AUTO_FREE st_session_images images = {0};
    st_session_placements(engine->session, &images);
    if (!only_if_new || images.count != engine->placements_told) {
        reply_images(request->reply, images.items, images.count);
    }
    engine->placements_told = images.count;
}

static bool serve_target(const struct script_request *request)
{
    return st_gdb_set_target(request->engine, request->message, request->err);
}

static bool serve_ended(const struct script_request *request)
{
    st_gdb_end_target(request->engine);
    return true;
}

static bool serve_hit(const struct script_request *request)
{
    if (!st_gdb_hit(request->engine, request->first, request->err)) {
        return false;
    }
    reply_placements(request, true);
    return true;
}

static bool serve_watch(const struct script_request *request)
{
    if (!st_gdb_open_session(request->engine, request->err) ||
        !st_session_watch_loads(request->engine->session, request->first, request->err)) {
        return false;
    }
    reply_placements(request, false);
    return true;
}

static bool serve_image(const struct script_request *request)
{
    struct st_hart hart;
    struct st_session_image image;
    if (!st_gdb_read_hart(request->engine, request->first, &hart, request->err)) {
        return false;
    }
    if (st_session_image_at(request->engine->session, &hart, &image)) {
        reply_images(request->reply, &image, 1);
    }
    return true;
}

static bool serve_images(const struct script_request *request)
{
    struct st_hart hart;
    ST_AUTO_FREE st_session_images images = {0};
    if (!st_gdb_read_hart(request->engine, request->first, &hart, request->err)) {
        return false;
    }
    st_session_images_of(request->engine->session, &hart, &images);
    reply_images(request->reply, images.items, images.count);
    return true;
}

static bool serve_await(const struct script_request *request)
{
    static const char *const roles[] = {
        [ST_PROBE_ENTER] = "enter", [ST_PROBE_LEAVE] = "leave", [ST_PROBE_DROP] = "drop"};
    struct st_gdb_reply *reply = request->reply;
    struct st_await_step step = {0};
    bool ok = st_gdb_plan_step(request->engine, request->first,
                               (uint32_t)st_gdb_number(request->message, 2), &step, request->err);
    if (ok && step.future_addr) {
        const struct st_arch *arch = request->engine->link.target.arch;
        st_gdb_reply_number(reply, step.future_addr);
        st_gdb_reply_number(reply, step.state_addr);
        ST_VEC_EACH (probe, &step.probes) {
            if (probe->role < ST_COUNT(roles) && probe->future.base < arch->register_count) {
                st_vec_add(&reply->words, roles[probe->role]);
                st_gdb_reply_number(reply, probe->elf_addr + step.bias);
                st_vec_add(&reply->words, arch->register_names[probe->future.base]);
                st_gdb_reply_number(reply, (uint64_t)(int64_t)probe->future.offset);
            }
        }
    }
    st_vec_free(&step.probes);
    return ok;
}

bool st_gdb_serve(struct st_gdb_engine *engine, const struct st_gdb_message *request,
                  struct st_gdb_reply *reply, struct st_error *err)
{
    static const struct {
        const char *name;
        bool (*serve)(const struct script_request *request);
    } kinds[] = {
        {"hit", serve_hit},     {"image", serve_image}, {"images", serve_images},
        {"watch", serve_watch}, {"await", serve_await}, {"target", serve_target},
        {"ended", serve_ended},
    };
    for (size_t i = 0; i < ST_COUNT(kinds) && request->words.count > 0; i++) {
        if (st_slice_is(request->words.items[0], kinds[i].name)) {
            return kinds[i].serve(
                &(struct script_request){engine, request, st_gdb_number(request, 1), reply, err});
        }
    }
    return st_fail(err, "the link to GDB: a request makes no sense");
}
