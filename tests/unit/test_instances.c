/* Instances from made-up events, against a plain model. */
#include "tools/async/tracing/instance_table.h"
#include "unit.h"

enum {
    SLOTS = 40,
    SPACES = 3,
    PARENT = 0,
    CHILD = 1,
};

static void maps_forget_keys(void **state)
{
    (void)state;
    struct st_map map = {0};
    uint64_t model[500] = {0};
    for (int round = 0; round < 50000; round++) {
        uint64_t key = random_below(ST_COUNT(model));
        model[key] = random_below(2) ? random_bits() | 1 : 0;
        if (model[key]) {
            assert_true(st_map_put(&map, key, model[key]));
        } else {
            st_map_remove(&map, key);
        }
        key = random_below(ST_COUNT(model));
        assert_int_equal(st_map_get(&map, key), model[key]);
    }
    st_map_free(&map);
}

/* A parent with one .await, and its child at the same address. */
struct scene {
    struct st_function all[2];
    struct st_await awaits[2];
    struct st_functions program;
    struct st_planned planned[2];
    struct st_plan plan;
    struct st_instances *instances;
};

static void set_up(struct scene *scene)
{
    struct st_planned counted = {.coverage = {true, true, true}};
    *scene = (struct scene){
        .all = {{"parent", .size = 16, .await_count = 1},
                {"child", .size = 8, .first_await = 1, .await_count = 1}},
        .awaits = {{CHILD}, {ST_NO_FUNCTION}},
        .program = {.all = {scene->all, 2}, .awaits = {scene->awaits, 2}},
        .planned = {counted, counted},
        .plan = {&scene->program, .planned = scene->planned},
        .instances = st_instances_new(0),
    };
    assert_non_null(scene->instances);
}

static void feed(struct scene *scene, int function, enum st_probe_role role,
                 struct st_moment moment, uint64_t runtime_addr, int reading)
{
    struct st_probe probe = {.function = &scene->all[function], .role = (uint8_t)role};
    struct st_event event = {moment, &probe, 1000 - 100 * (uint64_t)function, runtime_addr,
                             reading};
    st_instances_feed(scene->instances, &scene->plan, event);
}

static void poll_both(struct scene *scene, struct st_moment moment, uint64_t runtime_addr,
                      bool is_first, bool is_last)
{
    int before = is_first ? ST_COROUTINE_UNRESUMED : ST_COROUTINE_SUSPENDED;
    int after = is_last ? ST_COROUTINE_RETURNED : ST_COROUTINE_SUSPENDED;
    feed(scene, PARENT, ST_PROBE_ENTER, moment, runtime_addr, before);
    feed(scene, CHILD, ST_PROBE_ENTER, moment, runtime_addr, before);
    feed(scene, CHILD, ST_PROBE_LEAVE, moment, runtime_addr, after);
    feed(scene, PARENT, ST_PROBE_LEAVE, moment, runtime_addr, after);
}

static void check_history(struct scene *scene, uint64_t instances, uint64_t polls)
{
    struct st_async_tree tree;
    uint64_t sums[2][2] = {0};
    st_async_tree_init(&tree);
    st_instances_report(scene->instances, ST_HISTORY_ALL, &tree);
    ST_VEC_EACH (node, &tree.nodes) {
        assert_string_equal(node->name, node->depth ? "child" : "parent");
        assert_true((node->cid == 0) == (node->instances > 1));
        sums[node->depth][0] += node->instances;
        sums[node->depth][1] += node->polls;
    }
    for (int depth = 0; depth < 2; depth++) {
        assert_int_equal(sums[depth][0], instances);
        assert_int_equal(sums[depth][1], polls);
    }
    assert_in_range(tree.nodes.count, 1, 500);
    st_async_tree_free(&tree);
}

static void instances_follow_a_model(void **state)
{
    (void)state;
    struct scene scene;
    struct {
        uint64_t polls;
        uint64_t cid;
    } model[SPACES][SLOTS] = {0};
    uint64_t last_cid = 0;
    uint64_t instances = 0;
    uint64_t polls = 0;
    set_up(&scene);
    for (int round = 0; round < 50000; round++) {
        struct st_moment moment = {random_below(SPACES), random_below(4)};
        uint64_t slot = random_below(SLOTS);
        uint64_t runtime_addr = 4096 + 16 * slot;
        __auto_type expected = &model[moment.space][slot];
        unsigned fate = random_below(10);
        if (fate < 2) { /* it is dropped, seen or unseen */
            if (fate == 0) {
                feed(&scene, PARENT, ST_PROBE_DROP, moment, runtime_addr, ST_COROUTINE_SUSPENDED);
            }
            expected->polls = 0;
            continue;
        }

        poll_both(&scene, moment, runtime_addr, expected->polls == 0, fate == 2);
        instances += expected->polls == 0;
        polls++;
        expected->polls = fate == 2 ? 0 : expected->polls + 1;
        const struct st_instance *found =
            st_instance_table_find(scene.instances, moment.space, &scene.all[PARENT], runtime_addr);
        assert_int_equal(found ? found->tally.polls : 0, expected->polls);
        if (found && expected->polls == 1) {
            assert_true(found->cid > last_cid);
            last_cid = expected->cid = found->cid;
        }
        assert_true(!found || found->cid == expected->cid);
    }
    check_history(&scene, instances, polls);
    st_instances_end_space(scene.instances, 1);
    check_history(&scene, instances, polls);
    st_instances_free(scene.instances);
}

static void a_gap_spoils_only_what_it_may_have_touched(void **state)
{
    (void)state;
    struct scene scene;
    struct st_moment moment = {0};
    set_up(&scene);
    poll_both(&scene, moment, 0x100, true, false);
    st_instances_note_gap(scene.instances);
    poll_both(&scene, moment, 0x100, false, false);
    poll_both(&scene, moment, 0x200, false, false);
    poll_both(&scene, moment, 0x300, true, false);
    for (uint64_t at = 0x100; at <= 0x300; at += 0x100) {
        const struct st_instance *found =
            st_instance_table_find(scene.instances, 0, &scene.all[CHILD], at);
        assert_int_equal(found->tally.polls, at == 0x300 ? 1 : ST_POLLS_UNKNOWN);
    }
    st_instances_free(scene.instances);
}

static void without_leaves_memory_tells_what_has_returned(void **state)
{
    (void)state;
    struct scene scene;
    struct st_moment moment = {0};
    set_up(&scene);
    scene.planned[PARENT].coverage = scene.planned[CHILD].coverage = (struct st_coverage){true};
    scene.all[PARENT].state_offset = 8;
    for (int round = 0; round < 3; round++) {
        feed(&scene, PARENT, ST_PROBE_ENTER, moment, 0x100, round ? ST_COROUTINE_SUSPENDED : 0);
        feed(&scene, CHILD, ST_PROBE_ENTER, moment, 0x100, ST_COROUTINE_UNRESUMED);
    }
    uint8_t bytes[16] = {0xff, [8] = ST_COROUTINE_RETURNED};
    struct st_memory memory = {0x100, sizeof bytes, bytes};
    st_instances_settle(scene.instances, 0, &memory);

    struct st_async_tree tree;
    st_async_tree_init(&tree);
    st_instances_report(scene.instances, ST_HISTORY_ALL, &tree);
    assert_int_equal(tree.nodes.count, 4);
    ST_VEC_EACH (node, &tree.nodes) {
        assert_int_equal(node->state, ST_STATE_RETURNED);
        assert_int_equal(node->polls, node->depth ? 1 : 3);
    }
    st_async_tree_free(&tree);
    st_instances_free(scene.instances);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(maps_forget_keys),
        cmocka_unit_test(instances_follow_a_model),
        cmocka_unit_test(a_gap_spoils_only_what_it_may_have_touched),
        cmocka_unit_test(without_leaves_memory_tells_what_has_returned),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
