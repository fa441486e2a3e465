//! A small kernel for QEMU's `virt` machine, in which each user process is driven by a future.
#![no_std]
#![no_main]
#![cfg_attr(any(feature = "table", feature = "threads"), allow(dead_code))]

extern crate alloc;

mod executor;
mod heap;
mod loader;
mod lock;
mod machine;
mod paging;
mod pipe;
mod process;

use core::sync::atomic::{AtomicBool, Ordering};

core::arch::global_asm!(include_str!("start.s"), WORD = const size_of::<usize>(), start = sym start);

/// How many turns each program gets before the next one is loaded.
const HEAD_START: usize = 20;

async fn init() {
    for image in loader::images() {
        executor::spawn(process::run_process(loader::load(image)));
        for _ in 0..HEAD_START {
            executor::yield_now().await;
        }
    }
}

extern "C" fn start(hart: usize) -> ! {
    static IS_SET_UP: AtomicBool = AtomicBool::new(false);
    if hart == 0 {
        #[cfg(not(any(feature = "table", feature = "threads")))]
        executor::spawn(init());
        #[cfg(feature = "table")]
        executor::spawn(process::table::init());
        #[cfg(feature = "threads")]
        process::threads::spawn_all();
        IS_SET_UP.store(true, Ordering::Release);
    }
    while !IS_SET_UP.load(Ordering::Acquire) {
        machine::nap();
    }
    machine::set_satp(paging::AddressSpace::new().satp());
    #[cfg(feature = "threads")]
    process::threads::run();
    #[cfg(not(feature = "threads"))]
    executor::run()
}

/// Runs once no task can go on.
#[inline(never)]
fn report_idle() {
    for (number, polls) in executor::poll_counts().enumerate() {
        println!("kernel: task {number} was polled {polls} times");
    }
    println!("kernel: idle after {} switches", process::switch_count());
}

#[panic_handler]
fn panic(info: &core::panic::PanicInfo) -> ! {
    println!("kernel: {info}");
    machine::fail()
}
