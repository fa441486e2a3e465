//! A kernel thread for each process. A system call that must wait is a `block_on` on its stack.

use alloc::{sync::Arc, task::Wake, vec, vec::Vec};
use core::cell::UnsafeCell;
use core::future::Future;
use core::pin::pin;
use core::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use core::task::{Context, Poll, Waker};

use super::{system_call, Process, A0, A7, USER_CALL};
use crate::lock::Lock;
use crate::{loader, machine};

core::arch::global_asm!(include_str!("threads.s"), WORD = const size_of::<usize>());

#[expect(improper_ctypes, reason = "the assembly only passes the thread on")]
extern "C" {
    fn switch_thread(from: *mut Registers, to: *const Registers, thread: &Thread);
}

const STACK_SIZE: usize = 64 * 1024;

#[derive(Default)]
#[repr(C)]
struct Registers {
    ra: usize,
    sp: usize,
    s: [usize; 12],
}

#[repr(C)]
struct Thread {
    registers: UnsafeCell<Registers>,
    scheduler: AtomicUsize, // the address of the registers of the hart that runs it
    image: &'static [u8],
    stack: Vec<u128>,
    is_woken: AtomicBool,
    is_running: AtomicBool,
}

unsafe impl Sync for Thread {}

static THREADS: Lock<Vec<Arc<Thread>>> = Lock::new(Vec::new());

/// The turns that are wanted or under way.
static BUSY: AtomicUsize = AtomicUsize::new(0);

impl Wake for Thread {
    fn wake(self: Arc<Self>) {
        if !self.is_woken.swap(true, SeqCst) {
            BUSY.fetch_add(1, SeqCst);
        }
    }
}

impl Thread {
    /// Returns once it has been woken.
    fn sleep(&self) {
        let scheduler = self.scheduler.load(SeqCst) as *const Registers;
        unsafe { switch_thread(self.registers.get(), scheduler, self) };
    }

    fn waker(&self) -> Waker {
        unsafe { Arc::increment_strong_count(self) };
        Waker::from(unsafe { Arc::from_raw(self) })
    }

    #[inline(never)]
    fn block_on<F: Future>(&self, future: F) -> F::Output {
        let mut future = pin!(future);
        core::hint::black_box(&mut future); // one as small as ours would be all in registers
        let waker = self.waker();
        loop {
            match future.as_mut().poll(&mut Context::from_waker(&waker)) {
                Poll::Ready(output) => return output,
                Poll::Pending => self.sleep(),
            }
        }
    }

    fn take_turn(&self) {
        let mut scheduler = Registers::default();
        self.scheduler.store(&raw mut scheduler as usize, SeqCst);
        unsafe { switch_thread(&mut scheduler, self.registers.get(), self) };
    }
}

/// The first switch to a thread returns here, with the arguments of that switch.
extern "C" fn thread_main(_: usize, _: usize, thread: &Thread) -> ! {
    let mut process: Process = loader::load(thread.image);
    loop {
        match (process.enter(), process.frame.x[A7]) {
            (USER_CALL, abi::EXIT) => break,
            (USER_CALL, number) => {
                let result = thread.block_on(system_call(&mut process, number));
                process.frame.x[A0] = result.unwrap_or(abi::FAILED);
                process.frame.pc += 4;
            }
            _ => {}
        }
        thread.waker().wake();
        thread.sleep();
    }

    // Its page tables and its code stay in memory, as freed pages do.
    THREADS.with(|threads| threads.retain(|other| !core::ptr::eq(&**other, thread)));
    loop {
        thread.sleep();
    }
}

pub fn spawn_all() {
    for image in loader::images() {
        let stack = vec![0; STACK_SIZE / size_of::<u128>()];
        let registers = Registers {
            ra: thread_main as *const () as usize,
            sp: stack.as_ptr_range().end as usize,
            ..Registers::default()
        };
        let thread = Arc::new(Thread {
            registers: UnsafeCell::new(registers),
            scheduler: AtomicUsize::new(0),
            image,
            stack,
            is_woken: AtomicBool::new(false),
            is_running: AtomicBool::new(false),
        });
        THREADS.with(|threads| threads.push(thread.clone()));
        thread.wake();
    }
}

fn thread_at(index: usize) -> Option<Arc<Thread>> {
    THREADS.with(|threads| threads.get(index).cloned())
}

pub fn run() -> ! {
    loop {
        for thread in (0..).map_while(thread_at) {
            if thread.is_running.swap(true, SeqCst) {
                continue;
            }
            if thread.is_woken.swap(false, SeqCst) {
                thread.take_turn();
                if BUSY.fetch_sub(1, SeqCst) == 1 {
                    crate::report_idle();
                }
            }
            thread.is_running.store(false, SeqCst);
        }
        if BUSY.load(SeqCst) == 0 {
            machine::nap();
        }
    }
}
