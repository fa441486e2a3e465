//! What the programs share: a clock on SysTick, and a console.
#![no_std]

use core::cell::RefCell;
use core::sync::atomic::{AtomicU32, Ordering::Relaxed};
use core::task::Waker;
use cortex_m::peripheral::syst::SystClkSource;
use critical_section::Mutex;
use embassy_time_queue_utils::Queue;

const UART_DATA: *mut u8 = 0x4000_c000 as *mut u8;
const CYCLES_PER_TICK: u32 = 120_000;

struct Clock {
    ticks: AtomicU32,
    queue: Mutex<RefCell<Queue>>,
}

embassy_time_driver::time_driver_impl!(static CLOCK: Clock = Clock {
    ticks: AtomicU32::new(0),
    queue: Mutex::new(RefCell::new(Queue::new())),
});

impl embassy_time_driver::Driver for Clock {
    fn now(&self) -> u64 {
        self.ticks.load(Relaxed).into()
    }

    fn schedule_wake(&self, at: u64, waker: &Waker) {
        critical_section::with(|cs| self.queue.borrow_ref_mut(cs).schedule_wake(at, waker));
    }
}

#[cortex_m_rt::exception]
fn SysTick() {
    let now = CLOCK.ticks.fetch_add(1, Relaxed) + 1;
    critical_section::with(|cs| CLOCK.queue.borrow_ref_mut(cs).next_expiration(now.into()));
}

pub fn start_clock() {
    let mut tick = cortex_m::Peripherals::take().unwrap().SYST;
    tick.set_clock_source(SystClkSource::Core);
    tick.set_reload(CYCLES_PER_TICK);
    tick.enable_interrupt();
    tick.enable_counter();
}

pub fn print(text: &str) {
    for byte in text.bytes() {
        unsafe { UART_DATA.write_volatile(byte) };
    }
}

#[panic_handler]
fn halt(info: &core::panic::PanicInfo) -> ! {
    core::hint::black_box(info.location()); // as a handler that prints it
    print("panic\n");
    loop {}
}
