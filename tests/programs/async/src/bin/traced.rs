// A hand-made executor, and a scene for each thing that tracing must get right.
#[path = "../counted.rs"]
mod counted;
use counted::{counted, Yield};
use std::future::Future;
use std::hint::black_box;
use std::io::BufRead;
use std::marker::PhantomData;
use std::panic::{catch_unwind, AssertUnwindSafe};
use std::pin::Pin;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::SeqCst};
use std::task::{Context, Poll, Waker};
use std::time::{Duration, Instant};

extern "C" {
    fn fork() -> i32;
    fn waitpid(pid: i32, status: *mut i32, options: i32) -> i32;
    fn signal(number: i32, handler: extern "C" fn(i32)) -> usize;
    fn raise(number: i32) -> i32;
}

type Task = Pin<Box<dyn Future<Output = ()>>>;

#[inline(never)]
fn poll_once(task: &mut Task) -> bool {
    black_box(task).as_mut().poll(&mut Context::from_waker(Waker::noop())).is_ready()
}

fn run_all(mut tasks: Vec<Task>) {
    while !tasks.is_empty() {
        tasks.retain_mut(|task| !poll_once(task));
    }
}

fn run(future: impl Future<Output = ()> + 'static) {
    run_all(vec![Box::pin(future)]);
}

#[inline(never)]
fn checksum(value: u64) -> u64 {
    black_box(value) * 31
}

async fn leaf(turns: u64) -> u64 {
    Yield(turns).await;
    checksum(turns)
}

// Its result is returned through memory, which moves the state's address to the next register.
async fn wide(turns: u64) -> [u64; 8] {
    [counted("leaf", leaf(turns)).await; 8]
}

async fn boxed(turns: u64) {
    Yield(turns).await;
}

async fn job(turns: u64) {
    for round in 0..3 {
        black_box(counted("wide", wide(turns + round)).await);
    }
    let child: Task = Box::pin(counted("boxed", boxed(turns)));
    black_box(child).await;
}

async fn bystander() {
    Yield(2).await;
    counted("leaf", leaf(40)).await;
}

/// A written future for each way in which a result is returned.
struct Gives<T>(u64, PhantomData<T>);

impl<T: Default> Future for Gives<T> {
    type Output = T;

    #[inline(never)]
    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<T> {
        let this = unsafe { self.get_unchecked_mut() };
        black_box(cx);
        if this.0 == 0 {
            return Poll::Ready(black_box(T::default()));
        }
        this.0 -= 1;
        Poll::Pending
    }
}

#[derive(Default)]
enum Either<A, B> {
    #[default]
    Neither,
    #[allow(dead_code)]
    Left(A),
    #[allow(dead_code)]
    Right(B),
}

async fn gives<T: Default>() -> T {
    for turns in 1..black_box(4) {
        black_box(Gives::<T>(turns, PhantomData).await);
    }
    T::default()
}

macro_rules! run_each {
    ($($result:ty),*) => { $(run(async { black_box(gives::<$result>().await); });)* };
}

fn results() {
    run_each!((), u8, bool, u32, u64, u128, f64, [u8; 3], [u32; 3], [u64; 1], [u64; 8], String);
    run_each!((u32, u32), (u64, bool), (u8, bool), Option<u64>, Box<u8>, Box<str>, Duration);
    run_each!(Either<u64, Box<u8>>, Either<u64, u32>, Either<u8, ()>, (f64, bool), char);
}

async fn short(turns: u64) {
    Yield(turns).await;
}

async fn doomed() {
    let _owned = black_box(String::from("needs a drop"));
    Yield(2).await;
    panic!("as planned");
}

async fn cancelled() {
    let _owned = black_box(vec![String::from("its drop glue is like no other")]);
    Yield(100).await;
}

static SIGNALS: AtomicU64 = AtomicU64::new(0);

extern "C" fn count_signal(_: i32) {
    SIGNALS.fetch_add(1, SeqCst);
}

async fn eventful() {
    for _ in 0..10 {
        unsafe { raise(10) };
        Yield(1).await;
    }
    let child = unsafe { fork() };
    Yield(5).await;
    if child == 0 {
        std::process::exit(7);
    }
    let mut status = 0;
    unsafe { waitpid(child, &mut status, 0) };
    println!("child {} signals {}", status >> 8, SIGNALS.load(SeqCst));
}

fn rough() {
    unsafe { signal(10, count_signal) };
    let mut task: Task = Box::pin(doomed());
    let caught = catch_unwind(AssertUnwindSafe(|| while !poll_once(&mut task) {}));
    println!("caught {}", caught.is_err());
    drop(task);
    let mut task: Task = Box::pin(cancelled());
    for _ in 0..4 {
        poll_once(&mut task);
    }
    drop(task);
    run(counted("eventful", eventful()));
    std::process::exit(42);
}

async fn sleeper() {
    Yield(1).await;
    std::thread::sleep(Duration::from_millis(300));
    Yield(1).await;
}

async fn host() {
    counted("sleeper", sleeper()).await;
}

#[inline(never)]
fn milestone(turn: u64) {
    black_box(turn);
}

async fn marching() {
    for turn in 0..black_box(3) {
        Yield(10).await;
        milestone(turn); // @milestone
    }
}

async fn served() {
    loop {
        Yield(1).await; // @served
    }
}

/// Each line of input asks for that many polls, and is answered with the count so far.
fn serve() {
    let mut task: Task = Box::pin(served());
    let mut polls = 0;
    poll_once(&mut task);
    println!("ready");
    for line in std::io::stdin().lock().lines() {
        for _ in 0..line.unwrap().parse::<u64>().unwrap() {
            poll_once(&mut task);
            polls += 1;
        }
        println!("{polls}");
    }
    std::process::exit(0);
}

/// Threads poll without pause until the input ends.
fn churn() {
    static DONE: AtomicBool = AtomicBool::new(false);
    let work = || {
        while !DONE.load(SeqCst) {
            run(short(20));
            std::thread::yield_now();
        }
    };
    let threads = [std::thread::spawn(work), std::thread::spawn(work)];
    println!("ready");
    std::io::stdin().lock().lines().count();
    DONE.store(true, SeqCst);
    threads.into_iter().for_each(|thread| thread.join().unwrap());
    println!("unharmed");
}

struct Server<T>(T);

impl<T> Server<T> {
    async fn accept(&self) {
        async { Yield(1).await }.await;
    }
}

#[inline(never)]
fn deep(level: u64) -> Task {
    Box::pin(descend(level))
}

async fn descend(level: u64) {
    Yield(1).await;
    if level > 0 {
        deep(level - 1).await;
    }
}

/// The loser of each race is made anew at the same address, and has no drop glue to tell.
async fn races() {
    for _ in 0..black_box(3) {
        let (mut winner, mut loser) = (Yield(1), Yield(100));
        std::future::poll_fn(|cx| {
            let _ = Pin::new(&mut loser).poll(cx);
            Pin::new(&mut winner).poll(cx)
        })
        .await;
    }
}

fn main() {
    let arguments: Vec<String> = std::env::args().collect();
    let number = || arguments[2].parse::<u64>().unwrap();
    match arguments[1].as_str() {
        "jobs" => run_all(vec![
            Box::pin(counted("job", job(3))),
            Box::pin(counted("job", job(10))),
            Box::pin(bystander()),
        ]),
        "accepts" => run(async { Server(1u8).accept().await }),
        "descends" => run_all(vec![deep(number())]),
        "races" => run(races()),
        "results" => results(),
        "many" => (0..number()).for_each(|_| run(short(2))),
        "rough" => rough(),
        "blocks" => run(host()),
        "marches" => run(marching()),
        "serves" => serve(),
        "churns" => churn(),
        "times" => {
            let start = Instant::now();
            run(short(number() - 1));
            println!("nanoseconds {}", start.elapsed().as_nanos());
        }
        scene => panic!("no scene {scene}"),
    }
}
