//! Programs that hang, and healthy twins. The argument picks a scene.
//!
//! It prints "ready" early, so wait until its threads sleep. Short timers come only before that.

use futures_util::{stream, StreamExt};
use std::future::{pending, poll_fn, Future};
use std::hint::black_box;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, Waker};
use std::thread;
use std::time::Duration;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream, UdpSocket};
use tokio::runtime::Builder;
use tokio::sync::{broadcast, mpsc, oneshot, watch};
use tokio::sync::{Barrier, Mutex, Notify, OwnedMutexGuard, Semaphore};
use tokio::task::{spawn_blocking, spawn_local, yield_now, JoinHandle, JoinSet, LocalSet};
use tokio::time::{sleep, timeout};
use tokio::{join, pin, select, spawn};

const LONG: Duration = Duration::from_secs(10_000);

fn ready() {
    println!("ready");
}

async fn pause(turns: u32) {
    for _ in 0..turns {
        yield_now().await;
    }
}

/// Polls a future once, as a select! does whose other branch wins.
async fn start(future: impl Future + Unpin) {
    select! { biased; _ = future => unreachable!(), _ = async {} => {} }
}

// Futurelock

async fn touch(table: Arc<Mutex<u32>>) {
    *table.lock().await += 1;
}

async fn futurelock() {
    let table = Arc::new(Mutex::new(0));
    let early = table.clone().lock_owned().await;
    let mut first = Box::pin(touch(table.clone()));
    start(&mut first).await;
    drop(early);
    touch(table.clone()).await;
}

/// The future that it has started goes to another task, and only a stale pointer stays.
async fn handed_over() {
    let table = Arc::new(Mutex::new(0));
    let early = table.clone().lock_owned().await;
    let mut first = Box::pin(touch(table.clone()));
    start(&mut first).await;
    drop(early);
    spawn(async move { (sleep(LONG).await, first.await) });
    touch(table.clone()).await;
}

async fn submit(queue: &mpsc::Sender<i8>) {
    queue.send(1).await.unwrap();
}

async fn drain(mut queue: mpsc::Receiver<i8>) {
    loop {
        let _ = timeout(LONG, queue.recv()).await;
    }
}

async fn slot_lock() {
    let (queue, receiver) = mpsc::channel(1);
    submit(&queue).await;
    let first = submit(&queue);
    pin!(first);
    start(&mut first).await;
    spawn(drain(receiver));
    submit(&queue).await;
}

async fn query(pool: &Semaphore, turns: u32) {
    let _permit = pool.acquire().await.unwrap();
    pause(turns).await;
}

async fn buffered_permits() {
    let pool = Semaphore::new(2);
    let mut rows = stream::iter([1, 80, 80, 80]).map(|n| query(&pool, n)).buffer_unordered(4);
    while rows.next().await.is_some() {
        query(&pool, 1).await;
    }
}

/// Its other branch may add a permit.
async fn refilled() {
    let pool = Semaphore::new(1);
    let greedy = async { (pool.acquire().await, pool.acquire().await) };
    let _ = join!(greedy, async { (sleep(LONG).await, pool.add_permits(1)) });
}

/// The permit that it has forgotten stays among its locals.
async fn spend(bucket: Arc<Semaphore>) {
    let token = bucket.acquire().await.unwrap();
    black_box(&token);
    token.forget();
    bucket.acquire().await.unwrap().forget();
}

async fn token_bucket() {
    let bucket = Arc::new(Semaphore::new(1));
    spawn(spend(bucket.clone()));
    sleep(LONG).await;
    bucket.add_permits(1);
}

// Cycles

async fn left(mut inbox: mpsc::Receiver<u8>, peer: mpsc::Sender<u8>) {
    for n in 0..9 {
        peer.send(n).await.unwrap();
    }
    inbox.recv().await;
}

async fn right(mut inbox: mpsc::Receiver<u8>, peer: mpsc::Sender<u8>) {
    for n in 0..9 {
        peer.send(n).await.unwrap();
    }
    inbox.recv().await;
}

async fn channel_cycle(is_patient: bool) {
    let ((to_left, left_in), (to_right, right_in)) = (mpsc::channel(2), mpsc::channel(4));
    let first = spawn(left(left_in, to_right));
    if is_patient {
        let _ = join!(first, spawn(right(right_in, to_left)));
    } else {
        let _ = join!(first, spawn(timeout(LONG, right(right_in, to_left))));
    }
}

async fn abortable_cycle() {
    let ((to_left, left_in), (to_right, right_in)) = (mpsc::channel(2), mpsc::channel(4));
    let (second, _handle) = futures_util::future::abortable(right(right_in, to_left));
    let _ = join!(spawn(left(left_in, to_right)), spawn(second));
}

async fn pump(mut inbox: futures_channel::mpsc::Receiver<u8>, mut peer: futures_channel::mpsc::Sender<u8>) {
    while let Some(message) = inbox.next().await {
        peer.try_send(message).unwrap();
    }
}

type Request = oneshot::Sender<u16>;

async fn ask(peer: &mpsc::Sender<Request>) -> u16 {
    let (reply, answer) = oneshot::channel();
    peer.send(reply).await.unwrap();
    answer.await.unwrap()
}

/// It answers each request by asking its peer.
async fn actor(mut inbox: mpsc::Receiver<Request>, peer: mpsc::Sender<Request>) {
    while let Some(reply) = inbox.recv().await {
        let answer = ask(&peer).await;
        let _ = reply.send(answer);
    }
}

async fn actors() {
    let ((to_a, a), (to_b, b)) = (mpsc::channel(8), mpsc::channel(8));
    spawn(actor(a, to_b));
    spawn(actor(b, to_a.clone()));
    ask(&to_a).await;
}

async fn consumer<T>(mut work: mpsc::UnboundedReceiver<T>) {
    while work.recv().await.is_some() {}
}

/// It waits for its consumer to end, and has not dropped its sender.
async fn undropped() {
    let (sender, work) = mpsc::unbounded_channel();
    sender.send(1u32).unwrap();
    spawn(consumer(work)).await.unwrap();
}

/// The same, but a thread has a sender too.
async fn helped() {
    let (sender, work) = mpsc::unbounded_channel();
    let other = sender.clone();
    thread::spawn(move || (thread::sleep(LONG), other.send(1i64)));
    spawn(consumer(work)).await.unwrap();
}

/// A stale copy of the sender stays with the one that waits.
async fn delegated() {
    let (reply, answer) = oneshot::channel::<i16>();
    black_box(reply.is_closed());
    let (queue, jobs) = std::sync::mpsc::channel();
    queue.send(reply).unwrap();
    thread::spawn(move || (thread::sleep(LONG), jobs.recv().map(|reply| reply.send(1))));
    answer.await.unwrap();
}

/// Unsound code has freed the channel under its receiver.
async fn freed() {
    let (sender, mut receiver) = oneshot::channel::<u64>();
    start(&mut receiver).await;
    drop(unsafe { std::ptr::read(&receiver) });
    drop(sender);
    poll_fn(|_| (black_box(&mut receiver), Poll::<()>::Pending).1).await;
}

async fn supervise(table: Arc<Mutex<u32>>) {
    let _all = table.lock().await;
    let mut members = JoinSet::new();
    (0..3).for_each(|_| _ = members.spawn(touch(table.clone())));
    members.join_next().await;
}

struct Transaction(#[allow(dead_code)] OwnedMutexGuard<u64>);

async fn lock_all(rows: Vec<Arc<Mutex<u64>>>, halfway: Arc<Barrier>) {
    let mut held = Vec::new();
    for row in rows {
        held.push(row.lock_owned().await);
        halfway.wait().await;
    }
}

async fn commit(first: Arc<Mutex<u64>>, second: Arc<Mutex<u64>>, halfway: Arc<Barrier>) {
    let _txn = Transaction(first.lock_owned().await);
    halfway.wait().await;
    *second.lock().await += 1;
}

async fn guard_in_vec() {
    let (a, b, halfway) = (Arc::<Mutex<u64>>::default(), Arc::default(), Arc::new(Barrier::new(2)));
    spawn(lock_all(vec![a.clone(), Arc::clone(&b)], halfway.clone()));
    spawn(commit(b, a, halfway)).await.unwrap();
}

type Pool = deadpool::unmanaged::Pool<u32>;

async fn request(pool: Pool, halfway: Arc<Barrier>) {
    let _transaction = pool.get().await.unwrap();
    halfway.wait().await;
    let _lookup = pool.get().await.unwrap();
}

async fn report(pool: Pool, halfway: Arc<Barrier>) {
    let _cursor = pool.get().await.unwrap();
    halfway.wait().await;
    sleep(LONG).await;
}

async fn pool(is_exhausted: bool) {
    let (pool, halfway) = (Pool::from(vec![1, 2]), Arc::new(Barrier::new(2)));
    spawn(request(pool.clone(), halfway.clone()));
    let last = if is_exhausted { spawn(request(pool, halfway)) } else { spawn(report(pool, halfway)) };
    last.await.unwrap();
}

// Blocking locks

async fn refresh(cache: &std::sync::Mutex<u32>) {
    let mut entry = cache.lock().unwrap();
    yield_now().await;
    *entry += 1;
}

async fn lookup(cache: &std::sync::Mutex<u32>) -> u32 {
    *cache.lock().unwrap()
}

async fn std_mutex() {
    let cache = std::sync::Mutex::new(0);
    join!(refresh(&cache), lookup(&cache));
}

async fn scan(index: &std::sync::RwLock<u32>) {
    let _rows = index.read().unwrap();
    yield_now().await;
}

async fn std_rwlock() {
    let index = std::sync::RwLock::new(0);
    join!(scan(&index), async { *index.write().unwrap() += 1 });
}

static STATS: parking_lot::Mutex<u32> = parking_lot::Mutex::new(0);

async fn flush() {
    let _stats = STATS.lock();
    sleep(LONG).await;
}

async fn record() {
    *STATS.lock() += 1;
}

async fn local_tasks() {
    let tasks = LocalSet::new();
    tasks.run_until(async { _ = join!(spawn_local(flush()), spawn_local(record())) }).await;
}

/// The thread that waits is not the one that polls the holder.
async fn other_thread() {
    let holder = flush();
    pin!(holder);
    start(&mut holder).await;
    spawn(record());
    holder.await;
}

// Tasks that never run again

static WAITING: std::sync::Mutex<Vec<Waker>> = std::sync::Mutex::new(Vec::new());

struct Gate {
    registers: bool,
}

impl Future for Gate {
    type Output = ();

    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<()> {
        if self.registers {
            WAITING.lock().unwrap().push(cx.waker().clone());
        }
        Poll::Pending
    }
}

async fn visitor(registers: bool) {
    Gate { registers }.await
}

async fn work(n: u32) -> u32 {
    sleep(LONG).await;
    n
}

async fn batch(width: usize) {
    stream::iter(0..9).map(work).buffer_unordered(width).count().await;
}

async fn heartbeat() {
    loop {
        sleep(Duration::from_millis(20)).await;
    }
}

async fn victim(go: oneshot::Receiver<()>, waits: oneshot::Sender<()>) {
    pin!(go);
    start(&mut go).await;
    waits.send(()).unwrap();
    go.await.unwrap();
}

async fn hog(has_heartbeat: bool) {
    let ((go, gone), (waits, waiting)) = (oneshot::channel(), oneshot::channel());
    if has_heartbeat {
        spawn(heartbeat());
    }
    spawn(victim(gone, waits));
    waiting.await.unwrap();
    pause(100).await;
    go.send(()).unwrap();
    thread::sleep(LONG); // @hog
}

/// It blocks as tokio allows, so the task that it wakes gets another worker.
async fn polite_hog() {
    spawn(sleep(LONG));
    tokio::task::block_in_place(|| thread::sleep(LONG));
}

/// Its only worker is blocked, so the task that it aborts is not dropped.
async fn abort() {
    let doomed = spawn(work(0));
    pause(4).await;
    doomed.abort();
    thread::sleep(LONG);
}

#[inline(never)]
fn wait_for_key(keys: std::sync::mpsc::Receiver<u8>, started: oneshot::Sender<()>) {
    started.send(()).unwrap();
    black_box(keys.recv().is_ok()); // @job
}

async fn start_job() -> JoinHandle<()> {
    let ((keyboard, keys), (started, start)) = (std::sync::mpsc::channel(), oneshot::channel());
    std::mem::forget(keyboard);
    let job = spawn_blocking(move || wait_for_key(keys, started));
    start.await.unwrap();
    job
}

/// The runtime that is dropped has no part in the job and the worker of the one around it.
async fn inner_shutdown() {
    spawn_blocking(|| thread::sleep(LONG));
    spawn(polite_hog());
    let inner = || Builder::new_current_thread().build().unwrap().block_on(start_job());
    spawn_blocking(inner).await.unwrap();
}

/// Nothing tells how long this call will take.
async fn slow_call() {
    spawn(heartbeat());
    pause(100).await;
    std::net::UdpSocket::bind("127.0.0.1:0").unwrap().recv(&mut [0]).unwrap();
}

// One task for each kind of leaf

async fn event_loop(mut events: mpsc::Receiver<u8>) {
    let deadline = sleep(Duration::ZERO);
    pin!(deadline);
    (&mut deadline).await;
    let armed = black_box(false);
    ready();
    select! { _ = &mut deadline, if armed => {}, _ = events.recv() => {} }
}

async fn acceptor(listener: TcpListener) {
    listener.accept().await.unwrap();
}

async fn reader(mut stream: TcpStream) {
    stream.read_u8().await.unwrap();
}

async fn writer(mut stream: TcpStream) {
    loop {
        stream.write_all(&vec![0; 1 << 20]).await.unwrap();
    }
}

async fn duplex(mut stream: TcpStream) {
    let (mut input, mut output) = stream.split();
    let flood = async { while output.write_all(&vec![0; 1 << 20]).await.is_ok() {} };
    let _ = join!(input.read_u8(), flood);
}

/// One future reads and writes, as a connection of hyper's does.
async fn relay(mut stream: TcpStream) {
    let mut endless = tokio::io::join(tokio::io::repeat(0), tokio::io::sink());
    let _ = tokio::io::copy_bidirectional(&mut stream, &mut endless).await;
}

async fn both_ways() {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let addr = listener.local_addr().unwrap();
    spawn(duplex(TcpStream::connect(addr).await.unwrap()));
    spawn(relay(TcpStream::connect(addr).await.unwrap()));
    pending::<()>().await;
}

async fn datagrams(socket: UdpSocket) {
    socket.recv(&mut [0]).await.unwrap();
}

async fn sleeper() {
    sleep(LONG).await
}

async fn watcher(mut config: watch::Receiver<u8>) {
    config.changed().await.unwrap();
}

async fn subscriber(mut news: broadcast::Receiver<u8>) {
    news.recv().await.unwrap();
}

static WAKE_UP: Notify = Notify::const_new();
static LIMIT: Semaphore = Semaphore::const_new(1);

async fn notified() {
    WAKE_UP.notified().await
}

async fn limited() {
    let _three = LIMIT.acquire_many(3).await;
}

async fn parent(child: JoinHandle<()>) {
    child.await.unwrap()
}

async fn employer() {
    start_job().await.await.unwrap()
}

async fn leader() {
    let mut members = JoinSet::new();
    (0..2).for_each(|n| _ = members.spawn(work(n)));
    members.join_next().await;
}

/// It has two receivers, and polls one.
async fn picky(mut polled: mpsc::Receiver<u16>, ignored: mpsc::Receiver<u64>) {
    poll_fn(move |cx| (black_box(&ignored), polled.poll_recv(cx)).1).await;
}

async fn promised(answer: futures_channel::oneshot::Receiver<u8>) {
    answer.await.unwrap();
}

async fn leaves() {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let addr = listener.local_addr().unwrap();
    spawn(reader(TcpStream::connect(addr).await.unwrap()));
    spawn(writer(TcpStream::connect(addr).await.unwrap()));
    let _peers = (listener.accept().await, listener.accept().await);
    spawn(acceptor(listener));
    spawn(datagrams(UdpSocket::bind("127.0.0.1:0").await.unwrap()));

    let (config, news) = (watch::channel(0), broadcast::channel(4));
    let (polled, ignored, events) = (mpsc::channel(3), mpsc::channel(5), mpsc::channel(7));
    let promise = futures_channel::oneshot::channel();
    spawn(watcher(config.1));
    spawn(subscriber(news.1));
    spawn(picky(polled.1, ignored.1));
    spawn(promised(promise.1));
    spawn(notified());
    spawn(limited());
    spawn(parent(spawn(sleeper())));
    spawn(employer());
    spawn(leader());
    spawn(event_loop(events.1));
    pending::<()>().await;
}

fn feeder(sender: mpsc::Sender<u8>) {
    thread::sleep(LONG);
    black_box(&sender);
}

async fn fed_by_thread() {
    let (sender, mut receiver) = mpsc::channel(1);
    thread::spawn(move || feeder(sender));
    receiver.recv().await;
}

async fn play(scene: &str) {
    match scene {
        "futurelock" => futurelock().await,
        "handed_over" => handed_over().await,
        "slot_lock" => slot_lock().await,
        "buffered_permits" => buffered_permits().await,
        "refilled" => refilled().await,
        "token_bucket" => token_bucket().await,
        "both_ways" => both_ways().await,
        "channel_cycle" => channel_cycle(true).await,
        "channel_timeout" => channel_cycle(false).await,
        "abortable_cycle" => abortable_cycle().await,
        "futures_cycle" => {
            let (a, b) = (futures_channel::mpsc::channel(1), futures_channel::mpsc::channel(1));
            let _ = join!(spawn(pump(a.1, b.0)), spawn(pump(b.1, a.0)));
        }
        "actors" => actors().await,
        "undropped" => undropped().await,
        "helped" => helped().await,
        "delegated" => delegated().await,
        "freed" => freed().await,
        "join_set" => supervise(Arc::default()).await,
        "guard_in_vec" => guard_in_vec().await,
        "pool_exhausted" => pool(true).await,
        "pool_busy" => pool(false).await,
        "std_mutex" => std_mutex().await,
        "std_rwlock" => std_rwlock().await,
        "local_tasks" => local_tasks().await,
        "other_thread" => other_thread().await,
        "lost_waker" => drop(join!(spawn(visitor(true)), spawn(visitor(false)))),
        "kept_waker" => spawn(visitor(true)).await.unwrap(),
        "buffered_zero" => spawn(batch(0)).await.unwrap(),
        "buffered_one" => spawn(batch(1)).await.unwrap(),
        "stalled_driver" => spawn(hog(true)).await.unwrap(),
        "starved" => spawn(hog(false)).await.unwrap(),
        "block_in_place" => spawn(polite_hog()).await.unwrap(),
        "abort" => spawn(abort()).await.unwrap(),
        "shutdown_blocking" => drop(start_job().await),
        "inner_shutdown" => inner_shutdown().await,
        "slow_call" => spawn(slow_call()).await.unwrap(),
        "fed_by_thread" => spawn(fed_by_thread()).await.unwrap(),
        "leaves" => leaves().await,
        _ => panic!("no such scene"),
    }
}

fn main() {
    let scene = std::env::args().nth(1).unwrap();
    let has_one_worker = ["stalled_driver", "abort", "slow_call"].contains(&scene.as_str());
    let workers = if has_one_worker { 1 } else { 2 };
    if scene != "leaves" {
        ready();
    }
    let runtime = Builder::new_multi_thread().worker_threads(workers).enable_all().build();
    runtime.unwrap().block_on(play(&scene));
}
