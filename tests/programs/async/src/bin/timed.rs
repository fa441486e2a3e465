//! Tasks whose times are known. Each scene says "ready" once it is under way.
//!
//! crowd TASKS MIB  so many tasks, spread over so large a heap, while others come and go
//! requests         requests that wait at two awaits and compute, until the input ends
//! spin             one task is polled without rest, and blocks from one line of input to the next
//! relay            one task wakes another a few times, and then the program ends

use std::hint::black_box;
use std::io::{stdin, BufRead};
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize, Ordering::SeqCst};
use std::time::{Duration, Instant};
use tokio::sync::mpsc::{channel, Receiver, Sender};
use tokio::task::yield_now;
use tokio::time::{sleep, timeout};

static ASLEEP: AtomicUsize = AtomicUsize::new(0);
static BLOCKS: AtomicBool = AtomicBool::new(false);
static ENDS: AtomicBool = AtomicBool::new(false);
static LONGEST_GAP_US: AtomicU64 = AtomicU64::new(0);
static IN_DATABASE_US: AtomicU64 = AtomicU64::new(0);
static IN_CACHE_US: AtomicU64 = AtomicU64::new(0);

async fn idle(buffer: Vec<u8>) {
    ASLEEP.fetch_add(1, SeqCst);
    sleep(Duration::from_secs(100_000)).await; // @idle
    black_box(buffer);
}

async fn brief(size: usize) {
    let buffer = vec![1u8; size];
    Box::pin(sleep(Duration::from_millis(2))).await;
    black_box(buffer);
}

async fn churn() {
    for round in 0.. {
        let tasks: Vec<_> = (0..20).map(|n| tokio::spawn(brief((round * 37 + n) % 900))).collect();
        for task in tasks {
            task.await.unwrap();
        }
    }
}

/// A stop of the process shows as a long gap between two short sleeps.
fn watch_for_stops() {
    let mut before = Instant::now();
    loop {
        std::thread::sleep(Duration::from_millis(1));
        let now = Instant::now();
        LONGEST_GAP_US.fetch_max((now - before).as_micros() as u64, SeqCst);
        before = now;
    }
}

/// Each line of input asks for the longest stop since the one before.
async fn crowd(count: usize, heap_mib: usize) {
    for _ in 0..count {
        tokio::spawn(idle(vec![1; (heap_mib << 20) / count]));
    }
    while ASLEEP.load(SeqCst) < count {
        yield_now().await;
    }
    tokio::spawn(churn());
    std::thread::spawn(watch_for_stops);
    println!("ready");
    for _ in stdin().lock().lines() {
        println!("{}", LONGEST_GAP_US.swap(0, SeqCst));
    }
}

async fn pause(ms: u64, total_us: &AtomicU64) {
    let start = Instant::now();
    sleep(Duration::from_millis(ms)).await;
    total_us.fetch_add(start.elapsed().as_micros() as u64, SeqCst);
}

async fn query_database() {
    pause(30, &IN_DATABASE_US).await
}

async fn query_cache() {
    pause(10, &IN_CACHE_US).await
}

#[inline(never)]
fn checksum(rounds: u64) -> u64 {
    (0..rounds).fold(0, |sum, n| black_box(sum ^ n))
}

async fn render() {
    black_box(checksum(if cfg!(debug_assertions) { 4_000 } else { 100_000 })); // @render
}

async fn request() {
    query_database().await; // @database
    query_cache().await; // @cache
    render().await;
}

async fn client(number: u64) {
    sleep(Duration::from_millis(number)).await;
    loop {
        tokio::spawn(request()).await.unwrap();
    }
}

async fn requests() {
    for number in 0..40 {
        tokio::spawn(client(number));
    }
    println!("ready");
    let input = tokio::task::spawn_blocking(|| stdin().lock().lines().count());
    input.await.unwrap(); // @input
    println!("database {} cache {}", IN_DATABASE_US.load(SeqCst), IN_CACHE_US.load(SeqCst));
}

/// On one thread, the consumer cannot run before the producer's sleep is over.
async fn producer(sender: Sender<u32>) {
    for number in 0..5 {
        sleep(Duration::from_millis(5)).await; // @producer
        sender.try_send(number).unwrap();
        std::thread::sleep(Duration::from_millis(20));
    }
}

async fn consumer(mut receiver: Receiver<u32>) {
    for _ in 0..5 {
        receiver.recv().await; // @consumer
    }
}

async fn forgotten() {
    sleep(Duration::from_secs(100_000)).await // @forgotten
}

async fn relay() {
    let (sender, receiver) = channel(8);
    let last = tokio::spawn(consumer(receiver));
    yield_now().await;
    tokio::spawn(producer(sender));
    last.await.unwrap();
    timeout(Duration::from_millis(30), forgotten()).await.unwrap_err();
}

async fn spinner() {
    let mut polls = 1u64;
    while !ENDS.load(SeqCst) {
        if BLOCKS.load(SeqCst) {
            println!("blocked");
            while BLOCKS.load(SeqCst) {
                std::thread::sleep(Duration::from_millis(1));
            }
            println!("free");
        }
        std::thread::sleep(Duration::from_micros(20));
        yield_now().await;
        polls += 1;
    }
    println!("polls spinner {polls}");
}

async fn spin() {
    let task = tokio::spawn(spinner());
    println!("ready");
    std::thread::spawn(|| {
        stdin().lock().lines().for_each(|_| _ = BLOCKS.fetch_xor(true, SeqCst));
        ENDS.store(true, SeqCst);
    });
    task.await.unwrap();
}

async fn play(arguments: Vec<String>) {
    match arguments[1].as_str() {
        "crowd" => crowd(arguments[2].parse().unwrap(), arguments[3].parse().unwrap()).await,
        "requests" => requests().await,
        "spin" => spin().await,
        _ => relay().await,
    }
}

fn main() {
    let arguments: Vec<String> = std::env::args().collect();
    let mut builder = match arguments[1].as_str() {
        "relay" => tokio::runtime::Builder::new_current_thread(),
        _ => tokio::runtime::Builder::new_multi_thread(),
    };
    builder.worker_threads(2).enable_time().build().unwrap().block_on(play(arguments));
}
