//! Tokio tasks that wait for locks. The argument picks a scene. It says "ready" once all hang.

use futures_util::future::{abortable, join_all};
use std::future::{pending, Future};
use std::hint::black_box;
use std::sync::{mpsc, Arc};
use std::thread;
use std::time::Duration;
use tokio::sync::{Mutex, Notify, OwnedMutexGuard, RwLock, Semaphore};
use tokio::task::{spawn_blocking, yield_now};
use tokio::time::timeout;
use tokio::{join, pin, select, spawn};

const LONG: Duration = Duration::from_secs(100_000);

/// A guard that may be out of sight puts all locks of its type in doubt, so scenes differ in types.
#[derive(Default)]
struct Data<const SCENE: u8>(u8);

fn new<T: Default>() -> Arc<T> {
    Arc::default()
}

async fn pause(turns: u32) {
    for _ in 0..turns {
        yield_now().await;
    }
}

async fn twice(lock: Arc<Mutex<u8>>) {
    let _first = lock.clone().lock_owned().await;
    let _second = lock.lock().await;
}

async fn writer(table: Arc<RwLock<u16>>, lock: Arc<Mutex<u8>>) {
    let _writing = table.write().await;
    yield_now().await;
    let _locked = lock.lock().await;
}

async fn reader(table: Arc<RwLock<u16>>, lock: Arc<Mutex<u8>>) {
    let _locked = lock.lock().await;
    yield_now().await;
    let _reading = table.read().await;
}

async fn cross(first: Arc<Mutex<u8>>, second: Arc<Mutex<u8>>) {
    let _held = first.lock().await;
    pause(2).await;
    let _wanted = second.lock().await;
}

/// The compiler describes only the first local of a name.
async fn shadow(lock: Arc<Mutex<u8>>, second: Arc<Mutex<u8>>) {
    let mut lock = lock.lock().await;
    pause(2).await;
    *lock += *second.lock().await;
}

async fn cross_futures(locks: [Arc<futures_util::lock::Mutex<u8>>; 2]) {
    let _held = locks[0].lock().await;
    pause(2).await;
    let _wanted = locks[1].lock().await;
}

async fn cross_smol(locks: [Arc<smol::lock::Mutex<u8>>; 2]) {
    let _held = locks[0].lock().await;
    pause(2).await;
    let _wanted = locks[1].lock().await;
}

async fn reread(table: Arc<RwLock<u16>>) {
    let _outer = table.read().await;
    pause(4).await;
    let _inner = table.read().await;
}

async fn upgrade(table: Arc<RwLock<u16>>) {
    let _reading = table.read().await;
    pause(2).await;
    let _writing = table.write().await;
}

async fn browse(table: Arc<RwLock<u16>>) {
    let _browsing = table.read().await;
    pending::<()>().await;
}

async fn update(table: Arc<RwLock<u16>>) {
    *table.write().await += 1;
}

/// Its first guard stays in its state after the drop, so it seems to wait for itself.
async fn polite<const N: u8>(lock: &Mutex<Data<N>>, rival: impl FnOnce()) {
    let mut early = lock.lock().await;
    early.0 += 1;
    yield_now().await;
    drop(early);
    rival();
    pause(2).await;
    let _late = lock.lock().await;
}

/// So does a guard that it has given away.
async fn generous<const N: u8>(give: impl FnOnce(OwnedMutexGuard<Data<N>>)) {
    let lock = new::<Mutex<Data<N>>>();
    let mut given = lock.clone().lock_owned().await;
    given.0 += 1;
    give(given);
    pause(2).await;
    let _late = lock.lock().await;
}

async fn sleeper<const N: u8>(lock: Arc<Mutex<Data<N>>>) {
    let _kept = lock.lock().await;
    pending::<()>().await;
}

async fn heir<const N: u8>(_inherited: OwnedMutexGuard<Data<N>>) {
    pending::<()>().await;
}

fn rest(started: mpsc::Sender<()>) -> u8 {
    started.send(()).unwrap();
    thread::sleep(LONG);
    black_box(1)
}

fn backup(lock: &Mutex<Data<1>>, started: mpsc::Sender<()>) {
    let _all = lock.blocking_lock();
    rest(started);
}

static GLOBAL: Mutex<Data<2>> = Mutex::const_new(Data(0));

/// Its guard is a temporary, and has no variable.
fn nameless(started: mpsc::Sender<()>) {
    black_box((GLOBAL.blocking_lock().0, rest(started)));
}

/// Returns once the job has said that it has started.
fn start(job: impl FnOnce(mpsc::Sender<()>) + Send + 'static) {
    let (started, wait) = mpsc::channel();
    spawn_blocking(move || job(started));
    wait.recv().unwrap();
}

/// The lock is handed to a future that is not polled again.
async fn granted() {
    let lock = Mutex::new(Data::<8>(0));
    let mut early = lock.lock().await;
    early.0 += 1;
    let next = lock.lock();
    pin!(next);
    select! { biased; _ = &mut next => {}, _ = yield_now() => {} }
    drop(early);
    let _late = lock.lock().await;
}

/// It is named as a guard and points at a lock, but it holds none.
struct TicketGuard(#[allow(dead_code)] Arc<Mutex<Data<9>>>);

async fn ticketed(lock: Arc<Mutex<Data<9>>>) {
    let _ticket = TicketGuard(lock.clone());
    let _late = lock.lock().await;
}

async fn greedy(permits: Arc<Semaphore>) {
    let _one = permits.acquire().await;
    let _two = permits.acquire_many(2).await;
}

/// Two tasks take two locks in opposite orders. `around` wraps the second.
fn crossed<F: Future + Send + 'static>(
    around: impl FnOnce(Arc<Mutex<u8>>, Arc<Mutex<u8>>) -> F,
) -> Arc<Mutex<u8>>
where
    F::Output: Send,
{
    let (a, b) = (new::<Mutex<u8>>(), new::<Mutex<u8>>());
    spawn(cross(a.clone(), b.clone()));
    spawn(around(b, a.clone()));
    a
}

async fn deadlock(scene: &str) {
    let (lock, other) = (new::<Mutex<u8>>(), new::<Mutex<u8>>());
    let table = new::<RwLock<u16>>();
    match scene {
        "twice" => drop(spawn(twice(lock))),
        "mixed" => drop((spawn(writer(table.clone(), lock.clone())), spawn(reader(table, lock)))),
        "reread" => drop((spawn(reread(table.clone())), spawn(update(table)))),
        "upgrade" => drop((spawn(upgrade(table.clone())), spawn(browse(table)))),
        "shadow" => drop(crossed(shadow)),
        "joined" => drop(spawn(async move {
            join!(cross(lock.clone(), other.clone()), cross(other, lock), pending::<()>())
        })),
        "all" => drop(spawn(join_all([cross(lock.clone(), other.clone()), cross(other, lock)]))),
        "futures" => {
            let (a, b) = (new::<futures_util::lock::Mutex<u8>>(), new::<futures_util::lock::Mutex<u8>>());
            drop((spawn(cross_futures([a.clone(), b.clone()])), spawn(cross_futures([b, a]))))
        }
        "smol" => {
            let (a, b) = (new::<smol::lock::Mutex<u8>>(), new::<smol::lock::Mutex<u8>>());
            drop((spawn(cross_smol([a.clone(), b.clone()])), spawn(cross_smol([b, a]))))
        }
        "bystanders" => {
            let lock = crossed(cross);
            pause(8).await;
            let (watched, wanted) = (lock.clone(), lock.clone());
            spawn(async move { timeout(LONG, lock.lock()).await.is_ok() });
            start(move |started| drop((rest(started), watched)));
            start(move |started| drop((started.send(()), wanted.blocking_lock())));
        }
        _ => {}
    }
}

async fn healthy(scene: &str) {
    match scene {
        "dropped" => {
            let lock = new::<Mutex<Data<0>>>();
            let rival = lock.clone();
            spawn(async move { polite(&lock, || drop(spawn(sleeper(rival)))).await });
        }
        "job" => {
            let lock = new::<Mutex<Data<1>>>();
            let rival = lock.clone();
            spawn(async move { polite(&lock, || start(move |to| backup(&rival, to))).await });
        }
        "temporary" => drop(spawn(polite(&GLOBAL, || start(nameless)))),
        "task" => drop(spawn(generous::<3>(|guard| drop(spawn(heir(guard)))))),
        "channel" => {
            let (sender, receiver) = tokio::sync::mpsc::unbounded_channel();
            spawn(generous::<4>(move |guard| drop(sender.send((7, guard)))));
            spawn(async move { (pending::<()>().await, receiver) });
        }
        "boxed" => drop(spawn(generous::<5>(|guard| {
            let any: Box<dyn Send> = Box::new(guard);
            spawn(async move { (pending::<()>().await, black_box(any)) });
        }))),
        "queued" => {
            (0..2).for_each(|_| start(|started| _ = rest(started)));
            spawn(generous::<6>(|guard| drop(spawn_blocking(move || drop(guard)))));
        }
        "output" => drop(spawn(generous::<7>(|guard| {
            let handle = spawn(async move { guard });
            spawn(async move { (pending::<()>().await, handle) });
        }))),
        "granted" => drop(spawn(granted())),
        "ticket" => {
            let lock = new::<Mutex<Data<9>>>();
            drop((spawn(sleeper(lock.clone())), spawn(ticketed(lock))));
        }
        "semaphore" => drop(spawn(greedy(Arc::new(Semaphore::new(2))))),
        "timeout" => drop(crossed(|a, b| timeout(LONG, cross(a, b)))),
        "select" => drop(crossed(|a, b| async {
            let stop = Notify::new();
            select! { _ = cross(a, b) => {}, _ = stop.notified() => {} }
        })),
        "abortable" => drop(crossed(|a, b| abortable(cross(a, b)).0)),
        "impatient" => {
            let table = new::<RwLock<u16>>();
            drop((spawn(reread(table.clone())), spawn(timeout(LONG, update(table)))));
        }
        _ => {}
    }
}

fn main() {
    let scene = std::env::args().nth(1).unwrap();
    let mut builder = tokio::runtime::Builder::new_current_thread();
    let runtime = builder.enable_time().max_blocking_threads(2).build().unwrap();
    runtime.block_on(async {
        deadlock(&scene).await;
        healthy(&scene).await;
        pause(20).await;
        println!("ready");
        pending::<()>().await;
    })
}
