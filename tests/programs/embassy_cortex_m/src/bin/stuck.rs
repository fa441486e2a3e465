//! A ticker, a lock-order deadlock, a full channel and a lost signal.
#![no_std]
#![no_main]

use core::hint::black_box;
use embassy_executor::{task, Spawner};
use embassy_futures::select::select;
use embassy_sync::blocking_mutex::raw::CriticalSectionRawMutex as Raw;
use embassy_sync::{channel::Channel, mutex::Mutex, signal::Signal};
use embassy_time::{with_timeout, Duration, Timer};

static SPI: Mutex<Raw, u8> = Mutex::new(0);
static I2C: Mutex<Raw, u16> = Mutex::new(0);
static SAMPLES: Channel<Raw, u32, 4> = Channel::new();
static BUTTON: Signal<Raw, ()> = Signal::new();

/// A snapshot has no need of these two, nor of the buffer in `logger`.
static mut FRAME: [u8; 20_000] = [0; 20_000];
static FONT: [u8; 100_000] = [1; 100_000];

#[inline(never)]
fn toggle() {
    board::print("blink\n");
}

#[task]
async fn blink() {
    loop {
        Timer::after_millis(100).await; // @blink
        toggle(); // @toggle
    }
}

#[task]
async fn display() {
    let _spi = SPI.lock().await;
    Timer::after_millis(50).await;
    *I2C.lock().await += 1; // @display
}

#[task]
async fn sensor() {
    let _i2c = I2C.lock().await;
    Timer::after_millis(50).await;
    *SPI.lock().await += 1; // @sensor
}

#[task]
async fn sampler() {
    loop {
        SAMPLES.send(1).await; // @sampler
    }
}

/// The first of its pool ends at once.
#[task(pool_size = 3)]
async fn logger(seconds: u64) {
    let mut buffer = [0u8; 6000];
    Timer::after_secs(seconds).await; // @logger
    black_box(&mut buffer);
}

#[embassy_executor::main]
async fn main(spawner: Spawner) {
    board::start_clock();
    black_box((&raw mut FRAME, &FONT));
    spawner.spawn(blink().unwrap());
    spawner.spawn(display().unwrap());
    spawner.spawn(sensor().unwrap());
    spawner.spawn(sampler().unwrap());
    spawner.spawn(logger(0).unwrap());
    spawner.spawn(logger(5000).unwrap());
    let pressed = select(BUTTON.wait(), Timer::after_secs(8000));
    let _ = with_timeout(Duration::from_secs(9000), pressed).await; // @main
}
