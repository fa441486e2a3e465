//! A task of an interrupt executor takes the processor from one that is being polled, for good.
#![no_std]
#![no_main]

use core::hint::black_box;
use embassy_executor::{task, InterruptExecutor, Spawner};
use embassy_futures::yield_now;
use embassy_sync::blocking_mutex::raw::CriticalSectionRawMutex as Raw;
use embassy_sync::signal::Signal;

static URGENT: InterruptExecutor = InterruptExecutor::new();
static ALARM: Signal<Raw, ()> = Signal::new();

#[derive(Clone, Copy)]
struct FirstInterrupt;

unsafe impl cortex_m::interrupt::InterruptNumber for FirstInterrupt {
    fn number(self) -> u16 {
        0
    }
}

#[cortex_m_rt::exception]
unsafe fn DefaultHandler(_: i16) {
    URGENT.on_interrupt()
}

#[inline(never)]
fn sound() {
    board::print("alarm\n");
    while black_box(true) {}
}

#[task]
async fn siren() {
    ALARM.wait().await;
    sound(); // @siren
}

#[inline(never)]
fn measure() {
    ALARM.signal(());
    while black_box(true) {}
}

#[task]
async fn monitor() {
    yield_now().await;
    measure(); // @monitor
}

#[embassy_executor::main]
async fn main(spawner: Spawner) {
    URGENT.start(FirstInterrupt).spawn(siren().unwrap());
    spawner.spawn(monitor().unwrap());
}
