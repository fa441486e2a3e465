//! A hand-made executor, with no crate. The argument picks a scene. It says "ready" once it hangs.

use std::cell::RefCell;
use std::collections::{BTreeMap, HashMap, VecDeque};
use std::future::Future;
use std::hint::black_box;
use std::pin::{pin, Pin};
use std::task::{Context, Poll, Waker};

type Task = Pin<Box<dyn Future<Output = ()>>>;

struct Never;

impl Future for Never {
    type Output = ();
    fn poll(self: Pin<&mut Self>, _: &mut Context) -> Poll<()> {
        black_box(Poll::Pending)
    }
}

struct Both<A, B>(Pin<Box<A>>, Option<Pin<Box<B>>>);

impl<A: Future, B: Future> Future for Both<A, B> {
    type Output = ();
    fn poll(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<()> {
        let _ = self.0.as_mut().poll(context); // @both
        if let Some(second) = &mut self.1 {
            let _ = second.as_mut().poll(context);
        }
        Poll::Pending
    }
}

#[inline(never)]
fn hang() {
    println!("ready");
    while black_box(true) {
        std::thread::park(); // @hang
    }
}

fn poll(future: Pin<&mut dyn Future<Output = ()>>) -> bool {
    black_box(future).poll(&mut Context::from_waker(Waker::noop())).is_ready()
}

async fn leaf() { // @leaf_head
    Never.await; // @leaf
}

async fn middle() {
    async {}.await;
    leaf().await; // @middle
}

async fn both() {
    Both(Box::pin(leaf()), Some(Box::pin(middle()))).await; // @in_both
}

async fn quick() {}

async fn doomed() {
    let ballast = black_box([0u8; 40]);
    Never.await;
    black_box(&ballast);
}

async fn blocker() {
    hang(); // @blocker
    Never.await;
}

async fn outer() {
    Both(Box::pin(blocker()), Some(Box::pin(leaf()))).await; // @outer
}

#[allow(dead_code)]
enum Mode {
    Idle,
    Retry(u8),
    Limit { most: i32 },
}

#[allow(dead_code)]
struct Point {
    x: i16,
    y: f64,
}

async fn values() {
    let count = black_box(-42i64);
    let flag = black_box(true);
    let letter = black_box('é');
    let word = black_box("a \"word\"\n");
    let owned = black_box(String::from("owned"));
    let list = black_box(vec![1u16, 2, 3]);
    let modes = black_box([Mode::Idle, Mode::Retry(3), Mode::Limit { most: -1 }]);
    let point = black_box(Point { x: -1, y: 2.5 });
    let some = black_box(Some(Box::new(7u8)));
    let none = black_box(None::<String>);
    let pair = black_box((1u8, std::cmp::Ordering::Less));
    Never.await;
    black_box((&count, &flag, &letter, &word, &owned, &list, &modes, &point, &some, &none, &pair));
}

async fn holder(child: Task) {
    child.await; // @holder
}

/// Polls each task once. Those that end or are doomed leave their remains in the queue and heap.
fn run(queue: &mut VecDeque<Task>) {
    let mut doomed: Vec<Task> = (0..20).map(|_| Box::pin(doomed()) as Task).collect();
    queue.extend([Box::pin(quick()) as Task, Box::pin(middle()), Box::pin(both())]);
    for _ in 0..queue.len() {
        let mut task = queue.pop_front().unwrap();
        if !poll(task.as_mut()) {
            queue.push_back(task);
        }
    }
    doomed.retain_mut(|task| !poll(task.as_mut()));
    drop(doomed);
}

fn started(future: impl Future<Output = ()> + 'static) -> Task {
    let mut task: Task = Box::pin(future);
    poll(task.as_mut());
    task
}

/// Gives a task whose awaited child the caller may damage, through its data and vtable pointers.
fn damaged(damage: impl FnOnce(&mut [usize; 2], [usize; 2])) -> Task {
    let child: Task = Box::pin(doomed());
    let words = |task: &Task| unsafe { std::mem::transmute_copy::<_, [usize; 2]>(task) };
    let wanted = words(&child);
    let task = started(holder(child));
    let size = std::mem::size_of_val(&*task) / 8;
    let state = unsafe { std::slice::from_raw_parts_mut(words(&task)[0] as *mut usize, size) };
    let at = (0..size - 1).rfind(|&at| state[at..at + 2] == wanted).unwrap();
    damage((&mut state[at..at + 2]).try_into().unwrap(), words(&task));
    task
}

/// A task that only its waker keeps alive, as in the executors of textbooks.
struct Woken(std::sync::Mutex<Pin<Box<dyn Future<Output = ()> + Send>>>);

impl std::task::Wake for Woken {
    fn wake(self: std::sync::Arc<Self>) {
        let waker = Waker::from(self.clone());
        let _ = self.0.lock().unwrap().as_mut().poll(&mut Context::from_waker(&waker));
    }
}

fn recurse(depth: usize) -> Task {
    let mut task: Task = Box::pin(leaf());
    for _ in 0..depth {
        task = Box::pin(holder(task));
    }
    task
}

static REACTOR: std::sync::OnceLock<Vec<Waker>> = std::sync::OnceLock::new();
thread_local!(static HIDDEN: RefCell<VecDeque<Task>> = RefCell::default());
static mut MAP: BTreeMap<u32, Task> = BTreeMap::new();

#[inline(never)]
fn early() {
    let unpolled = middle();
    hang(); // @early
    black_box(&unpolled);
}

#[allow(static_mut_refs)]
fn main() {
    print!(""); // the buffer for output must not take the place of a freed future
    let mut queue = VecDeque::new();
    let mut table = HashMap::new();
    match std::env::args().nth(1).unwrap().as_str() {
        "queue" => run(&mut queue),
        "hidden" => HIDDEN.with_borrow_mut(run),
        "maps" => {
            for key in 0..40 {
                unsafe { MAP.insert(key, started(leaf())) };
                table.insert(key, started(middle()));
            }
            unsafe { MAP.retain(|key, _| key % 4 != 0) };
            table.retain(|key, _| key % 2 != 0);
        }
        "stack" => {
            let mut future = pin!(middle());
            poll(future.as_mut());
            hang();
            poll(future);
        }
        "running" => {
            queue.extend([started(middle()), Box::pin(outer())]);
            poll(queue[1].as_mut());
        }
        "wakers" => {
            let waker = |future| Waker::from(std::sync::Arc::new(Woken(std::sync::Mutex::new(future))));
            REACTOR.get_or_init(|| vec![waker(Box::pin(middle())), waker(Box::pin(quick())), waker(Box::pin(leaf()))])[..2].iter().for_each(Waker::wake_by_ref);
        }
        "deep" => queue.push_back(started(recurse(5000))),
        "values" => queue.push_back(started(values())),
        "damaged" => queue.extend([
            damaged(|child, _| child[0] = 0x10_000),
            damaged(|child, _| child[1] = 8),
            damaged(|child, parent| *child = parent),
            damaged(|child, _| unsafe {
                (child[0] as *mut u8).write_bytes(0xee, std::mem::size_of_val(&doomed()))
            }),
            damaged(|child, _| drop(unsafe { std::mem::transmute::<_, Task>(*child) })),
        ]),
        _ => early(), // @main
    }
    hang();
    black_box((&queue, &table));
}
