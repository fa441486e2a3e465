//! Other ways to own and run a process, for the example kernel. tests/support/kernel.py makes this
//! a module of its process.rs. A word that QEMU puts in memory chooses one by its low byte.
use alloc::{sync::Arc, vec};
use core::arch::asm;
use core::future::{pending, Future};
use core::hint::black_box;
use core::pin::Pin;
use core::task::{Context, Poll, RawWakerVTable, Waker};

use super::*;
use crate::executor::spawn;
use crate::loader;

const CHOICE: *const usize = 0x83ff_f000_usize as _;
const STACK: core::ops::Range<usize> = 0x7fff_c000..0x8000_0000;
const TURNS_TO_LIVE: usize = 12;

/// A pointer that says nothing of who may use it, as an Arc does not.
#[derive(Clone, Copy)]
struct Shared(*mut Process);
unsafe impl Send for Shared {}

impl Shared {
    fn get(self) -> &'static mut Process {
        unsafe { &mut *self.0 }
    }
}

async fn serve(process: &mut Process, cause: isize) {
    if cause == USER_CALL {
        let number = process.frame.x[A7];
        process.frame.x[A0] = system_call(process, number).await.unwrap_or(abi::FAILED);
        process.frame.pc += 4;
    }
    yield_now().await;
}

/// Like a parent that waits for its child: it knows the process, and never runs it.
async fn watch<T>(child: T) {
    pending::<()>().await;
    black_box(child);
}

async fn drive(process: Shared, turns: usize) {
    for _ in 0..turns {
        let cause = process.get().enter();
        serve(process.get(), cause).await;
    }
}

/// Its code does not show that it enters user mode.
async fn drive_indirectly(process: Shared) {
    loop {
        let cause = black_box::<fn(&mut Process) -> isize>(Process::enter)(process.get());
        serve(process.get(), cause).await;
    }
}

async fn drive_exclusively(process: &'static mut Process) {
    drive_indirectly(Shared(process)).await;
    black_box(process);
}

/// The process keeps its tables and its code, as freed pages do.
async fn drive_and_kill(process: Shared, wipes_stack: bool) {
    drive(process, TURNS_TO_LIVE).await;
    for address in STACK.filter(|_| wipes_stack) {
        *process.get().space.user_byte(address, WRITE).unwrap() = 0xaa;
    }
}

/// A second thread, or a second process in the tables of the first.
fn sibling(process: Shared, stack: usize) -> Shared {
    let space = unsafe { core::ptr::read(&process.get().space) };
    let sibling = Process::new(space, process.get().frame.pc, stack);
    Shared(Box::into_raw(Box::new(sibling)))
}

async fn drive_in_turn(first: Shared, second: Shared) {
    drive(first, TURNS_TO_LIVE).await;
    spawn(drive(second, usize::MAX));
}

/// It has the process and its future, and the executor polls that through an untyped handle.
struct Task {
    process: Process,
    future: Option<Pin<Box<dyn Future<Output = ()> + Send>>>,
}

struct Handle(usize);

impl Future for Handle {
    type Output = ();

    fn poll(self: Pin<&mut Self>, context: &mut Context) -> Poll<()> {
        let task = unsafe { &mut *(!self.0 as *mut Task) };
        task.future.as_mut().unwrap().as_mut().poll(context)
    }
}

static TASKS: Lock<Vec<&'static mut Task>> = Lock::new(Vec::new());

struct Child(*const Task);
unsafe impl Send for Child {}

fn start_task(process: Process) {
    let future = None;
    let task = Box::leak(Box::new(Task { process, future }));
    task.future = Some(Box::pin(drive_indirectly(Shared(&mut task.process))));
    spawn(watch(Child(task)));
    spawn(Handle(!(task as *mut Task as usize)));
    TASKS.with(|tasks| tasks.push(task));
}

/// No future shows that it has the process, as in a kernel with threads.
async fn drive_unseen(hidden: usize, is_killed: bool) {
    let get = || Shared(!hidden as _).get();
    for _ in 0..TURNS_TO_LIVE {
        let cause = black_box::<fn(&mut Process) -> isize>(Process::enter)(get());
        serve(get(), cause).await;
    }
    for address in STACK.filter(|_| is_killed) {
        *get().space.user_byte(address, WRITE).unwrap() = 0;
    }
}

/// A task whose waker is a bare pointer to it. It runs in the tables of a process.
struct BareTask {
    future: Pin<Box<dyn Future<Output = ()>>>,
    satp: usize,
}

/// It stays empty, and only its type is of use.
static BARE_QUEUE: core::sync::atomic::AtomicPtr<BareTask> =
    core::sync::atomic::AtomicPtr::new(core::ptr::null_mut());
static SLEEPERS: Lock<Vec<Waker>> = Lock::new(Vec::new());
static BARE_VTABLE: RawWakerVTable = RawWakerVTable::new(|_| unreachable!(), drop, drop, drop);

async fn sleeper(sleeps: bool) {
    if sleeps {
        pending::<()>().await;
    }
}

async fn answer_later(result: usize) {
    pending::<()>().await;
    black_box(result);
}

fn park(satp: usize, future: impl Future<Output = ()> + 'static) {
    let future = Box::pin(future);
    let task = Box::leak(Box::new(BareTask { future, satp }));
    let waker = unsafe { Waker::new((&raw const *task).cast(), &BARE_VTABLE) };
    let _ = task.future.as_mut().poll(&mut Context::from_waker(&waker));
    black_box((&BARE_QUEUE, task.satp));
    SLEEPERS.with(|sleepers| sleepers.push(waker));
}

fn park_and_lose(satp: usize) {
    park(satp, sleeper(false));
    let nothing = Box::leak(Box::new([0_usize; 64]));
    let waker = unsafe { Waker::new(nothing.as_ptr().cast(), &BARE_VTABLE) };
    SLEEPERS.with(|sleepers| sleepers.push(waker));
}

/// The hart takes a task in hand and stops. It has a living Arc in a register, or a dropped one, or
/// a Box in its per-CPU data.
fn hold(way: usize) -> ! {
    let mut future = Box::pin(sleeper(true));
    let waker = unsafe { Waker::new(core::ptr::null(), &BARE_VTABLE) };
    let _ = future.as_mut().poll(&mut Context::from_waker(&waker));
    let task = core::mem::ManuallyDrop::new(BareTask { future, satp: 0 });
    black_box(&BARE_QUEUE);

    let (mut register, mut per_cpu) = (0, vec![0; 8]);
    match way {
        0 => register = Arc::into_raw(Arc::new(task)) as usize,
        1 => register = Arc::as_ptr(&Arc::new(task)) as usize,
        _ => per_cpu[1] = Box::into_raw(Box::new(task)) as usize,
    }
    unsafe { asm!("mv gp, {}", in(reg) per_cpu.as_ptr()) };
    println!("kernel: holding");
    unsafe { asm!("2: wfi", "j 2b", in("a0") register, options(noreturn)) }
}

pub fn start(image: &[u8]) {
    let process = Shared(Box::into_raw(Box::new(loader::load(image))));
    let word = unsafe { CHOICE.read_volatile() };
    let (choice, argument) = (word as u8, word >> 8);
    if choice <= 2 || choice == 5 {
        spawn(watch(process));
    }
    match choice {
        0 => spawn(drive(process, usize::MAX)),
        1 => spawn(drive_exclusively(process.get())),
        2 => spawn(drive_indirectly(process)),
        3 => start_task(unsafe { process.0.read() }),
        4 => spawn(drive_and_kill(process, true)),
        5 => spawn(drive_and_kill(process, false)),
        6 => spawn(drive_unseen(!(process.0 as usize), true)),
        7 => spawn(drive_unseen(!(process.0 as usize), false)),
        8 => spawn(drive_in_turn(process, sibling(process, STACK.end - 1024))),
        10..=12 => {
            let satp = process.get().space.satp();
            match choice {
                10 => park(satp, sleeper(true)),
                11 => park_and_lose(satp),
                _ => park(satp, answer_later(argument)),
            }
            spawn(drive(process, usize::MAX));
        }
        13 => hold(argument),
        _ => {
            spawn(drive(sibling(process, STACK.start + STACK.len() / 2), usize::MAX));
            spawn(drive(process, usize::MAX));
        }
    }
}
