/* tokio 1.38 and later: its tasks, then sockets and timers, then tokio::sync. */
#include "base/clock.h"
#include "rust/linked.h"
#include "rust/names.h"
#include "rust/runtimes/crate.h"
#include "rust/runtimes/task.h"

/* The bits of a task's state. */
enum {
    RUNNING = 1 << 0,
    COMPLETE = 1 << 1,
    NOTIFIED = 1 << 2,
    HAS_JOIN_HANDLE = 1 << 3,
    CANCELLED = 1 << 5,
    FIRST_REFERENCE_BIT = 6
};

#define MOST_ITEMS (1U << 24) /* of a list or a queue */

/*
 * Tasks
 */

static bool points_somewhere(struct st_value_reader *reader, const struct st_rust_task *task,
                             struct st_rust_field pointer)
{
    uint64_t unused;
    return st_cached_read(&reader->memory, st_read_field(reader, task->header, pointer), 1,
                          &unused);
}

static void lay_out(struct st_value_reader *reader, struct st_rust_type *type, uint64_t type_word,
                    struct st_task_layout *layout)
{
    (void)reader;
    (void)type_word;
    struct st_rust_field cell = {type};
    struct st_rust_field header = st_rust_field_in(cell, "header");
    layout->type_word = st_rust_field_in(header, "vtable");
    layout->state = st_rust_field_in(header, "state");
    layout->owner = st_rust_field_in(header, "owner_id");
    layout->id = st_rust_field_in(cell, "task_id");
    layout->future = st_rust_unwrap(st_rust_field_in(cell, "stage"));
    layout->links[0] = st_rust_field_in(cell, "scheduler");
    layout->links[1] = st_rust_field_in(cell, "owned");
    layout->size = type->size;

    struct st_slice scheduler =
        layout->links[0].type ? layout->links[0].type->name : (struct st_slice){0};
    layout->runs_on = st_rust_mentions(scheduler, "::current_thread::") ? ST_RUNS_RUNTIME
                      : st_rust_mentions(scheduler, "::local::")        ? ST_RUNS_LOCAL_SET
                      : st_slice_is(scheduler, "BlockingSchedule")      ? ST_RUNS_JOB
                                                                        : ST_IS_WORKER;
}

/* A task gets its owner once it is on the heap. One that only runs a closure never gets any. */
static enum st_task_state read_state(struct st_value_reader *reader, struct st_rust_task *task)
{
    const struct st_task_layout *layout = task->layout;
    uint64_t state = st_read_field(reader, task->header, layout->state);
    const struct st_rust_variant *stage;
    uint64_t owner = layout->owner.type ? st_read_field(reader, task->header, layout->owner) : 1;
    if ((state & COMPLETE) || (state >> FIRST_REFERENCE_BIT) - 1 >= ST_MOST_TASK_REFERENCES ||
        owner - 1 >= UINT32_MAX ||
        (task->is_scan_hit && !points_somewhere(reader, task, layout->links[0])) ||
        st_value_variant(reader, task->future, &stage) || !st_slice_is(stage->name, "Running") ||
        stage->members.count != 1) {
        return ST_NOT_A_TASK;
    }

    /* The runtime's list has one reference, the JoinHandle one, and each waker one. */
    task->lacks_waker = !(state & (RUNNING | NOTIFIED | CANCELLED)) &&
                        state >> FIRST_REFERENCE_BIT == (state & HAS_JOIN_HANDLE ? 2 : 1);
    task->is_woken = state & NOTIFIED;
    task->is_cancelled = state & CANCELLED;
    task->future.type = stage->members.items->type;
    task->future.addr += stage->members.items->offset;
    return state & RUNNING ? ST_TASK_RUNNING : ST_TASK_IDLE;
}

const struct st_runtime st_tokio = {
    .space = "tokio::runtime::task::raw",
    .function = "poll",
    .type = "tokio::runtime::task::core::Cell",
    .has_vtable = true,
    .keeps_results = true,
    .lay_out = lay_out,
    .read_state = read_state,
};

static bool read_join_handle(struct st_wait_query *query)
{
    uint64_t state;
    struct st_rust_value header = st_follow(query->paths, query->value, "raw*");
    if (!st_follow_number(query->paths, header, "state", &state)) {
        return false;
    }
    if ((state >> FIRST_REFERENCE_BIT) - 1 >= ST_MOST_TASK_REFERENCES) {
        return st_is_torn(query);
    }
    query->wait.kind = ST_WAIT_TASK;
    query->wait.addr = header.addr;
    query->wait.status = state & COMPLETE ? ST_WAIT_READY : ST_WAIT_WAITING;
    return true;
}

static bool read_join_set(struct st_wait_query *query)
{
    struct st_member_paths *paths = query->paths;
    struct st_rust_value lists = st_follow(paths, query->value, "lists*");
    uint64_t length = st_follow_peek(paths, query->value, "length");
    if (!lists.type || !(query->is_exact || st_would_wake(query, lists, "waker"))) {
        return false;
    }
    for (struct st_rust_value entry = st_follow(paths, lists, "idle.head*"); entry.type;
         entry = st_follow(paths, entry, "pointers.next*")) {
        if (query->members.count >= st_min(length, MOST_ITEMS)) {
            return st_is_torn(query);
        }
        st_vec_add(&query->members, st_follow_peek(paths, entry, "value.raw"));
    }

    /* The others are in the list of those that have news. */
    query->wait = (struct st_wait){ST_WAIT_JOIN_SET, .addr = lists.addr, .member_count = length};
    query->demand = (struct st_demand){st_resource_key(lists.addr, ST_SIDE_RECEIVE), .wanted = 1,
                                       .total = length, .is_taken = true};
    return true;
}

bool st_select_branches(struct st_member_paths *paths, struct st_rust_value future,
                        struct st_rust_value *branches, uint64_t *disabled)
{
    if (!st_slice_starts(future.type->name, "PollFn<")) {
        return false;
    }
    struct st_rust_value mask = st_follow(paths, future, "_ref__disabled*");
    *branches = st_dereference(paths, st_follow(paths, future, "_ref__futures"));
    return branches->type && st_slice_starts(branches->type->name, "(") && mask.type &&
           mask.type->kind == ST_RUST_UNSIGNED && st_follow_number(paths, mask, "", disabled);
}

uint64_t st_next_task_of_worker(struct st_member_paths *paths, struct st_rust_value value)
{
    bool is_context =
        st_slice_is(value.type->name, "&tokio::runtime::scheduler::multi_thread::worker::Context");
    return is_context ? st_follow(paths, value, "*core.value*lifo_slot*").addr : 0;
}

/* An optimized frame may have only the receiver. The pool's Arc is the one other word beside it. */
uint64_t st_pool_shut_down(struct st_member_paths *paths, struct st_rust_value value)
{
    if (st_slice_is(value.type->name, "&mut tokio::runtime::blocking::pool::BlockingPool")) {
        return st_follow(paths, value, "*spawner.inner*").addr;
    }
    if (!st_slice_is(value.type->name, "&mut tokio::runtime::blocking::shutdown::Receiver")) {
        return 0;
    }
    unsigned word = (unsigned)value.type->size;
    uint64_t receiver = st_follow(paths, value, "*").addr;
    uint64_t counts = st_cached_peek(&paths->reader->memory, receiver - word, word);
    return counts ? counts + 2ULL * word : 0;
}

uint64_t st_pool_run_in(struct st_member_paths *paths, struct st_rust_value value)
{
    bool is_pool = st_slice_is(value.type->name, "&tokio::runtime::blocking::pool::Inner");
    return is_pool ? st_follow(paths, value, "*").addr : 0;
}

/*
 * Sockets and timers
 */

static bool describe_socket(struct st_wait_query *query, struct st_rust_value io, bool is_writing)
{
    bool listens = io.type && st_slice_ends(io.type->name, "Listener");
    query->named = io.type;
    query->wait.kind = ST_WAIT_SOCKET;
    query->wait.direction = is_writing ? ST_TO_SEND : listens ? ST_TO_ACCEPT : ST_TO_RECEIVE;
    if (!st_follow_number(query->paths, io, "fd", &query->wait.socket.fd)) {
        query->wait.socket.fd = ST_UNKNOWN_COUNT;
    }
    return true;
}

static bool read_poll_evented(struct st_wait_query *query)
{
    struct st_rust_value shared = st_follow(query->paths, query->value, "registration.shared*");
    bool is_writing = st_would_wake(query, shared, "waiters.writer");
    bool is_reading = st_would_wake(query, shared, "waiters.reader");
    query->wait.addr = shared.addr;
    query->wait.socket.also_reads = is_writing && is_reading;
    return (is_writing || is_reading) &&
           describe_socket(query, st_follow(query->paths, query->value, "io?"), is_writing);
}

/* It knows only its registration. The socket is the `self` of a method that awaits it. */
static bool read_readiness(struct st_wait_query *query)
{
    enum {
        READABLE = 1,
        WRITABLE = 2
    };
    struct st_member_paths *paths = query->paths;
    uint64_t interest;
    query->wait.addr = st_follow(paths, query->value, "scheduled_io*").addr;
    if (!query->wait.addr || !st_follow_number(paths, query->value, "interest", &interest)) {
        return false;
    }

    struct st_rust_value io = {0};
    for (size_t i = 0; i < ST_MOST_ABOVE && !io.type; i++) {
        struct st_rust_value socket = st_coroutine_variable(paths, query->above[i], "self");
        if (st_follow(paths, socket, "registration.shared*").addr == query->wait.addr) {
            io = st_follow(paths, socket, "io.io?");
            io = io.type ? io : st_follow(paths, socket, "inner?");
        }
    }
    query->wait.status =
        st_follow_peek(paths, query->value, "is_ready") ? ST_WAIT_READY : ST_WAIT_WAITING;
    query->wait.socket.also_reads = (interest & WRITABLE) && (interest & READABLE);
    return describe_socket(query, io, interest & WRITABLE);
}

/* With the feature test-util, a runtime has a clock of its own, which can stand still. */
static bool read_test_clock(struct st_wait_query *query, struct st_rust_value driver)
{
    struct st_clock_reading *reading = &query->last_clock;
    uint64_t since;
    if (!st_follow_instant(query->paths, driver, "clock.base", &reading->now_ns)) {
        return false;
    }
    bool runs = st_follow_instant(query->paths, driver, "clock.unfrozen?", &since);
    reading->now_ns += runs && query->now_ns ? query->now_ns - since : 0;
    reading->clock = runs && !query->now_ns ? ST_CLOCK_AT_MOST : ST_CLOCK_EXACT;
    return true;
}

/* A core has no clock, but the timer wheel tells when it was last turned. */
static void read_clock(struct st_wait_query *query, struct st_rust_value runtime)
{
    struct st_member_paths *paths = query->paths;
    struct st_rust_value driver = st_follow(paths, runtime, "*driver");
    struct st_rust_value time = st_follow(paths, driver, "time?");
    struct st_clock_reading *reading = &query->last_clock;
    uint64_t start;
    uint64_t ms;
    *reading = (struct st_clock_reading){reading->runtime};
    if (read_test_clock(query, driver)) {
        return;
    }
    if (query->now_ns) {
        *reading = (struct st_clock_reading){reading->runtime, query->now_ns, ST_CLOCK_EXACT};
    } else if (st_follow_instant(paths, time, "start_time", &start) &&
               (st_follow_number(paths, time, "inner?wheel.elapsed", &ms) ||
                st_follow_number(paths, time, "wheels*elapsed", &ms) ||
                st_follow_number(paths, time, "wheels.data*elapsed", &ms))) {
        reading->now_ns = start + ms * ST_NS_PER_MS;
        reading->clock = ST_CLOCK_AT_MOST;
    }
}

static bool read_sleep(struct st_wait_query *query)
{
    const uint64_t fired = UINT64_MAX - 1; /* a state from here on is no tick */
    struct st_member_paths *paths = query->paths;
    struct st_rust_value sleep = query->value;
    bool is_lazy = st_follow(paths, sleep, "timer").type; /* it gets its entry when it is polled */
    struct st_rust_value entry = st_follow(paths, sleep, is_lazy ? "timer??" : "entry?");
    struct st_rust_value owner = is_lazy ? sleep : entry;
    uint64_t deadline;
    if (!st_follow_instant(paths, owner, "deadline", &deadline)) {
        return false;
    }

    struct st_rust_value shared = st_follow(paths, entry, "inner?");
    query->wait.kind = ST_WAIT_TIMER;
    query->wait.status = !shared.type                                            ? ST_WAIT_UNPOLLED
                         : st_follow_peek(paths, shared, "state.state") >= fired ? ST_WAIT_READY
                                                                                 : ST_WAIT_WAITING;

    struct st_rust_value runtime = st_follow(paths, owner, "driver?");
    uint64_t runtime_addr = st_follow_peek(paths, runtime, "");
    if (runtime_addr != query->last_clock.runtime) {
        query->last_clock.runtime = runtime_addr;
        read_clock(query, runtime);
    }
    query->wait.timer.clock = query->last_clock.clock;
    query->wait.timer.left = (int64_t)(deadline - query->last_clock.now_ns);
    return true;
}

static bool read_unix_signal(struct st_wait_query *query)
{
    query->wait.kind = ST_WAIT_SIGNAL;
    return true;
}

/*
 * Channels
 */

static bool is_within(struct st_rust_value part, struct st_rust_value whole)
{
    return whole.type && part.addr - whole.addr < whole.type->size;
}

static void describe_channel(struct st_wait_query *query, const char *flavor,
                             struct st_rust_value shared, enum st_wait_direction direction)
{
    query->flavor = flavor;
    query->named = shared.type;
    query->wait.kind = ST_WAIT_CHANNEL;
    query->wait.direction = (uint8_t)direction;
    query->wait.addr = shared.addr;
    query->wait.channel.length = query->wait.channel.capacity = ST_UNKNOWN_COUNT;
}

/* A weak sender can become one more. */
static void demand_sender(struct st_wait_query *query, struct st_rust_value shared,
                          uint64_t senders, bool has_weak_senders)
{
    if (query->wait.status == ST_WAIT_WAITING && senders == 0) {
        query->wait.status = ST_WAIT_CLOSED;
    }
    query->demand = (struct st_demand){
        st_resource_key(shared.addr, ST_SIDE_RECEIVE), shared, .wanted = 1,
        .total = has_weak_senders ? ST_UNKNOWN_COUNT : senders, .is_taken = true};
}

static bool read_mpsc(struct st_wait_query *query, struct st_rust_value chan,
                      enum st_wait_direction direction)
{
    struct st_member_paths *paths = query->paths;
    uint64_t tail;
    uint64_t head;
    uint64_t senders;
    if (!st_follow_number(paths, chan, "tx.tail_position", &tail) ||
        !st_follow_number(paths, chan, "rx_fields.index", &head) ||
        !st_follow_number(paths, chan, "tx_count", &senders)) {
        return false;
    }
    struct st_wait *wait = &query->wait;
    describe_channel(query, "mpsc", chan, direction);
    if (!st_follow_number(paths, chan, "semaphore.bound", &wait->channel.capacity)) {
        wait->channel.capacity = ST_UNKNOWN_COUNT;
    }

    /* The last sender takes one more slot to close it. */
    wait->channel.length = tail - head - (senders == 0 && tail != head);
    if (tail < head || senders > MOST_ITEMS || wait->channel.length > wait->channel.capacity) {
        return st_is_torn(query);
    }
    if (direction == ST_TO_RECEIVE) {
        wait->status = wait->channel.length > 0 ? ST_WAIT_READY : ST_WAIT_WAITING;
        demand_sender(query, chan, senders, st_follow_peek(paths, chan, "tx_weak_count") > 0);
    }
    return true;
}

static bool read_mpsc_receiver(struct st_wait_query *query)
{
    struct st_rust_value chan = st_follow(query->paths, query->value, "inner*");
    return (query->is_exact || st_would_wake(query, chan, "rx_waker.waker")) &&
           read_mpsc(query, chan, ST_TO_RECEIVE);
}

static struct st_wait_claim claim_sender(struct st_member_paths *paths, struct st_rust_value sender)
{
    struct st_rust_value shared = st_follow(paths, sender, "inner*");
    return (struct st_wait_claim){st_resource_key(shared.addr, ST_SIDE_RECEIVE), 1,
                                  .queue = shared};
}

static struct st_wait_claim claim_receiver(struct st_member_paths *paths,
                                           struct st_rust_value receiver)
{
    struct st_rust_value shared = st_follow(paths, receiver, "inner*");
    return (struct st_wait_claim){shared.type ? st_resource_key(shared.addr, ST_SIDE_SEND) : 0, 1,
                                  .queue = shared, .owns_queue = true};
}

/* The messages lie in a list of blocks, each with a bit for every slot that has been written. */
static bool list_messages(struct st_member_paths *paths, struct st_rust_value chan,
                          st_rust_values *out)
{
    uint64_t head;
    struct st_rust_type *message = st_rust_type_argument(chan.type, 0);
    struct st_rust_value block = st_follow(paths, chan, "rx_fields.list.head*");
    if (!message || !block.type || !st_follow_number(paths, chan, "rx_fields.index", &head)) {
        return false;
    }
    for (size_t count = 0; block.type; block = st_follow(paths, block, "header.next*")) {
        struct st_rust_value slots = st_follow(paths, block, "values?");
        uint64_t start;
        uint64_t ready;
        if (!slots.type || slots.type->kind != ST_RUST_ARRAY || slots.type->count >= 64 ||
            !st_follow_number(paths, block, "start_index", &start) ||
            !st_follow_number(paths, block, "ready_slots", &ready) ||
            (count += slots.type->count + 1) > MOST_ITEMS) {
            return false;
        }
        for (uint64_t i = 0; i < slots.type->count; i++) {
            if (start + i >= head && (ready >> i & 1)) {
                st_vec_add(out, (struct st_rust_value){st_rust_classify(message),
                                                       slots.addr + i * message->size,
                                                       ST_PART_ELSEWHERE});
            }
        }
    }
    return true;
}

static bool read_oneshot(struct st_wait_query *query, enum st_wait_direction direction)
{
    enum {
        RECEIVER_WAITS = 1,
        SENT = 2, /* or the sender was dropped */
        CLOSED = 4,
        SENDER_WAITS = 8
    };
    uint64_t state;
    struct st_rust_value inner = st_follow(query->paths, query->value, "inner*");
    if (!st_follow_number(query->paths, inner, "state", &state)) {
        return false;
    }
    if (state >= 2 * SENDER_WAITS) {
        return st_is_torn(query);
    }
    describe_channel(query, "oneshot", inner, direction);
    query->wait.kind = ST_WAIT_ONESHOT;
    if (direction == ST_TO_CLOSE) {
        return (state & (SENDER_WAITS | CLOSED)) == SENDER_WAITS;
    }

    bool has_value = (state & SENT) && st_follow(query->paths, inner, "value?").type;
    query->wait.status = has_value                 ? ST_WAIT_READY
                         : state & (SENT | CLOSED) ? ST_WAIT_CLOSED
                         : state & RECEIVER_WAITS  ? ST_WAIT_WAITING
                                                   : ST_WAIT_UNPOLLED;
    demand_sender(query, inner, 1, false);
    return true;
}

static bool read_oneshot_receiver(struct st_wait_query *query)
{
    return read_oneshot(query, ST_TO_RECEIVE);
}

static bool read_oneshot_sender(struct st_wait_query *query)
{
    return read_oneshot(query, ST_TO_CLOSE);
}

static struct st_wait_claim claim_shared_sender(struct st_member_paths *paths,
                                                struct st_rust_value sender)
{
    return (struct st_wait_claim){
        st_resource_key(st_follow(paths, sender, "shared*").addr, ST_SIDE_RECEIVE), 1};
}

static bool read_broadcast(struct st_wait_query *query)
{
    struct st_member_paths *paths = query->paths;
    struct st_rust_value shared = st_follow(paths, query->value, "receiver*shared*");
    uint64_t senders;
    uint64_t tail;
    uint64_t next;
    if (!st_follow_number(paths, shared, "num_tx", &senders) ||
        !st_follow_number(paths, shared, "tail.pos", &tail) ||
        !st_follow_number(paths, query->value, "receiver*next", &next)) {
        return false;
    }
    describe_channel(query, "broadcast", shared, ST_TO_RECEIVE);
    query->wait.channel.capacity = st_follow_peek(paths, shared, "mask") + 1;
    query->wait.channel.length = st_min(tail - next, query->wait.channel.capacity);
    query->wait.status = tail == next ? ST_WAIT_WAITING : ST_WAIT_READY;
    demand_sender(query, shared, senders, st_follow_peek(paths, shared, "num_weak_tx") > 0);
    return true;
}

/*
 * Notify, and the semaphore that the locks and the bounded channels are built on
 */

static bool is_method_in(struct st_rust_value future, const char *module)
{
    return future.type && st_slice_starts(st_slice_of(st_rust_full_name(future.type)), module);
}

/* The lock or the channel that has this part, from the variables of the methods above. */
static struct st_rust_value owner_of(struct st_wait_query *query, struct st_rust_value part)
{
    static const char *const routes[][2] = {
        {"self", ""}, {"self", "chan.inner*"}, {"self", "shared*"}, {"shared", ""}};
    for (size_t i = 0; i < ST_MOST_ABOVE && is_method_in(query->above[i], "tokio::"); i++) {
        for (size_t k = 0; k < ST_COUNT(routes); k++) {
            struct st_rust_value start =
                st_coroutine_variable(query->paths, query->above[i], routes[k][0]);
            struct st_rust_value owner = st_follow(query->paths, start, routes[k][1]);
            if (is_within(part, owner)) {
                return owner;
            }
        }
    }
    return (struct st_rust_value){0};
}

static bool read_notified(struct st_wait_query *query)
{
    enum {
        INIT,
        WAITING,
        DONE
    };
    struct st_member_paths *paths = query->paths;
    struct st_rust_value notify = st_follow(paths, query->value, "notify*");
    uint64_t state;
    if (!notify.type || !st_follow_number(paths, query->value, "state", &state)) {
        return false;
    }
    if (state > DONE) {
        return st_is_torn(query);
    }
    bool is_notified = state == DONE || st_follow_peek(paths, query->value, "notification");
    query->wait = (struct st_wait){ST_WAIT_NOTIFY, .name = "Notify", .addr = notify.addr};
    query->wait.status = is_notified     ? ST_WAIT_READY
                         : state == INIT ? ST_WAIT_UNPOLLED
                                         : ST_WAIT_WAITING;
    query->demand.value = notify;
    for (size_t i = 0; i < ST_MOST_ABOVE; i++) {
        if (is_method_in(query->above[i], "tokio::sync::barrier::")) {
            query->wait.name = "Barrier";
            return true;
        }
    }

    uint64_t senders;
    struct st_rust_value owner = owner_of(query, notify);
    if (is_within(notify, st_follow(paths, owner, "notify_rx_closed"))) {
        return read_mpsc(query, owner, ST_TO_CLOSE);
    }
    if (is_within(notify, st_follow(paths, owner, "notify_tx"))) {
        describe_channel(query, "watch", owner, ST_TO_CLOSE);
    } else if (st_follow_number(paths, owner, "ref_count_tx", &senders)) {
        describe_channel(query, "watch", owner, ST_TO_RECEIVE);
        demand_sender(query, owner, senders, false);
    }
    return true;
}

/* The room in a channel is with its receiver, who holds all that the messages take. */
static bool demand_room(struct st_wait_query *query, struct st_rust_value chan)
{
    if (!read_mpsc(query, chan, ST_TO_SEND)) {
        return false;
    }
    const struct st_wait *wait = &query->wait;
    query->demand.key = st_resource_key(chan.addr, ST_SIDE_SEND);
    query->demand.total = wait->channel.capacity - wait->channel.length + 1;
    return true;
}

/* A semaphore hands permits to its waiters before they are polled. */
static bool read_acquire(struct st_wait_query *query)
{
    struct st_member_paths *paths = query->paths;
    struct st_demand *demand = &query->demand;
    struct st_rust_value semaphore = st_follow(paths, query->value, "semaphore*");
    uint64_t state; /* bit 0 is "closed", and the rest counts free permits */
    uint64_t missing;
    uint64_t is_queued;
    if (!st_follow_number(paths, semaphore, "permits", &state) ||
        !st_follow_number(paths, query->value, "num_permits", &demand->wanted) ||
        !st_follow_number(paths, query->value, "node.state", &missing) ||
        !st_follow_number(paths, query->value, "queued", &is_queued)) {
        return false;
    }
    if (missing > demand->wanted || demand->wanted > UINT32_MAX || is_queued > 1 ||
        state >> 1 > UINT64_MAX >> 3) {
        return st_is_torn(query);
    }

    struct st_rust_value owner = owner_of(query, semaphore);
    struct st_slice name = owner.type ? st_rust_base_name(owner.type->name) : (struct st_slice){0};
    demand->value = owner.type ? owner : semaphore;
    demand->key = owner.type ? st_lock_key(semaphore) : 0;
    demand->granted = is_queued ? demand->wanted - missing : 0;
    demand->total = ST_UNKNOWN_COUNT;
    demand->is_taken = state == 0;
    query->named = demand->value.type;
    query->wait = (struct st_wait){ST_WAIT_SEMAPHORE, .addr = demand->value.addr,
                                   .permits = {(uint32_t)demand->wanted, 0, state >> 1}};
    query->wait.status = !is_queued     ? ST_WAIT_UNPOLLED
                         : missing == 0 ? ST_WAIT_READY
                         : state & 1    ? ST_WAIT_CLOSED
                                        : ST_WAIT_WAITING;
    if (st_slice_is(name, "Mutex") || st_slice_is(name, "RwLock")) {
        query->wait.kind = ST_WAIT_LOCK;
        demand->total = st_slice_is(name, "Mutex")
                            ? 1
                            : st_follow_peek(paths, owner, "mr") ?: ST_UNKNOWN_COUNT;
        return state >> 1 <= demand->total || st_is_torn(query);
    }
    return !st_slice_is(name, "Chan") || demand_room(query, owner);
}

static struct st_wait_claim claim_permit(struct st_member_paths *paths, struct st_rust_value permit)
{
    uint64_t amount = st_follow_peek(paths, permit, "permits");
    return (struct st_wait_claim){amount ? st_lock_key(st_follow(paths, permit, "sem*")) : 0,
                                  amount};
}

/* An optimized mem::forget leaves no trace. But it only matters if permits can be added again. */
static bool may_forget_permits(struct st_rust_index *index)
{
    const char *space = "tokio::sync::semaphore";
    bool shows_each_forget =
        st_rust_has_function(index, "core::mem", "forget<tokio::runtime::task::harness::", true);
    return st_rust_method_use(index, space, "SemaphorePermit", "forget") != ST_RUST_UNUSED ||
           st_rust_method_use(index, space, "OwnedSemaphorePermit", "forget") != ST_RUST_UNUSED ||
           st_rust_method_use(index, space, "Semaphore", "forget_permits") != ST_RUST_UNUSED ||
           st_rust_has_function(index, "core::mem", "forget<tokio::sync::semaphore::", false) ||
           (!shows_each_forget &&
            st_rust_method_use(index, space, "Semaphore", "add_permits") == ST_RUST_MAY_BE_USED);
}

static const struct st_known_leaf leaves[] = {
    {"tokio::time::sleep::Sleep", read_sleep},
    {"tokio::runtime::io::scheduled_io::Readiness", read_readiness},
    {"tokio::runtime::task::join::JoinHandle<", read_join_handle},
    {"tokio::task::join_set::"},
    {"tokio::signal::", read_unix_signal},
    {"tokio::sync::batch_semaphore::Acquire", read_acquire},
    {"tokio::sync::notify::Notified", read_notified},
    {"tokio::sync::notify::OwnedNotified", read_notified},
    {"tokio::sync::oneshot::Receiver<", read_oneshot_receiver},
    {"tokio::sync::broadcast::Recv<", read_broadcast},
    {"tokio::sync::mpsc::"},
    {"tokio_stream::stream_ext::next::Next<tokio_stream::wrappers::mpsc_"},
    {"futures_util::stream::stream::next::Next<tokio_stream::wrappers::mpsc_"},
    {0},
};

static const struct st_known_type types[] = {
    {"tokio::io::poll_evented", "PollEvented", ST_REACHES_SOURCE, read_poll_evented},
    {"tokio::task::join_set", "JoinSet", ST_REACHES_SOURCE, read_join_set},
    {"tokio::sync::mpsc::chan", "Rx", ST_REACHES_SOURCE | ST_REACHES_END, read_mpsc_receiver,
     claim_receiver},
    {"tokio::sync::mpsc::chan", "Tx", ST_REACHES_END, .read_claim = claim_sender},
    {"tokio::sync::mpsc::chan", "Chan", .list_items = list_messages},
    {"tokio::sync::oneshot", "Sender", ST_REACHES_SOURCE | ST_REACHES_END, read_oneshot_sender,
     claim_sender},
    {"tokio::sync::watch", "Sender", ST_REACHES_END, .read_claim = claim_shared_sender},
    {"tokio::sync::broadcast", "Sender", ST_REACHES_END, .read_claim = claim_shared_sender},
    {"tokio::sync::semaphore", "SemaphorePermit", ST_REACHES_GUARD, .read_claim = claim_permit,
     .may_be_forgotten = may_forget_permits},
    {"tokio::sync::semaphore", "OwnedSemaphorePermit", ST_REACHES_GUARD, .read_claim = claim_permit,
     .may_be_forgotten = may_forget_permits},
    {"tokio::sync::batch_semaphore", "Acquire", ST_REACHES_GUARD}, /* it may have been granted */
    {0},
};

static const struct st_known_call calls[] = {
    {"tokio::runtime::scheduler::multi_thread::worker::", "run", ST_IS_WORKER},
    {"tokio::runtime::scheduler::multi_thread::worker::", "block_in_place", ST_HANDS_OFF},
    {"tokio::runtime::scheduler::multi_thread::park::", "park", ST_IS_PARKED},
    {"tokio::runtime::scheduler::multi_thread::park::", "park_condvar", ST_IS_PARKED},
    {"tokio::runtime::scheduler::multi_thread::park::", "park_driver", ST_IS_PARKED},
    {"tokio::runtime::scheduler::current_thread::", "block_on", ST_RUNS_RUNTIME},
    {"tokio::task::local::", NULL, ST_RUNS_LOCAL_SET},
    {"tokio::runtime::time::", "park_internal", ST_TURNS_DRIVER},
    {"tokio::runtime::io::driver::", "turn", ST_TURNS_DRIVER},
    {"tokio::runtime::blocking::task::", "poll", ST_RUNS_JOB},
    {"tokio::runtime::blocking::pool::", "shutdown", ST_SHUTS_DOWN},
    {0},
};

const struct st_crate st_tokio_crate = {leaves, types, calls};
