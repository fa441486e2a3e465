//! embassy on the host: timers, a lock-order deadlock, a full channel, an empty one and a signal.

use embassy_executor::{task, Spawner};
use embassy_futures::{select::select, yield_now};
use embassy_sync::blocking_mutex::raw::CriticalSectionRawMutex as Raw;
use embassy_sync::{channel::Channel, mutex::Mutex, signal::Signal};
use embassy_time::{with_timeout, Duration, Timer};

static SPI: Mutex<Raw, u8> = Mutex::new(0);
static I2C: Mutex<Raw, u16> = Mutex::new(0);
static SAMPLES: Channel<Raw, u32, 4> = Channel::new();
static COMMANDS: Channel<Raw, u8, 2> = Channel::new();
static BUTTON: Signal<Raw, ()> = Signal::new();

#[task]
async fn display() {
    let _spi = SPI.lock().await;
    yield_now().await;
    *I2C.lock().await += 1;
}

#[task]
async fn sensor() {
    let _i2c = I2C.lock().await;
    yield_now().await;
    *SPI.lock().await += 1;
}

#[task]
async fn sampler() {
    loop {
        SAMPLES.send(1).await;
    }
}

#[task]
async fn shell() {
    COMMANDS.receive().await;
}

#[task]
async fn alarm() {
    Timer::at(embassy_time::Instant::from_ticks(5_000_000_000)).await
}

#[embassy_executor::main]
async fn main(spawner: Spawner) {
    spawner.spawn(display().unwrap());
    spawner.spawn(sensor().unwrap());
    spawner.spawn(sampler().unwrap());
    spawner.spawn(shell().unwrap());
    spawner.spawn(alarm().unwrap());
    for _ in 0..8 {
        yield_now().await;
    }
    println!("ready");
    let pressed = select(BUTTON.wait(), Timer::after_secs(8000));
    let _ = with_timeout(Duration::from_secs(9000), pressed).await;
}
