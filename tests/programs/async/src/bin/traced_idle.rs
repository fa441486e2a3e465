//! An idle service. `main` is polled for each line of input, and answers it.
use std::time::Duration;
use tokio::sync::{mpsc, oneshot};

async fn event_loop(mut events: mpsc::Receiver<()>, begun: oneshot::Sender<()>) {
    begun.send(()).unwrap();
    let deadline = tokio::time::sleep(Duration::from_secs(1000));
    tokio::pin!(deadline);
    tokio::select! { // @select
        _ = &mut deadline => {}
        _ = events.recv() => {}
    }
}

#[tokio::main(worker_threads = 2)]
async fn main() {
    let (events, receiver) = mpsc::channel(1);
    std::mem::forget(events); // the loop never gets to its end
    let (sender, mut lines) = mpsc::unbounded_channel();
    std::thread::spawn(move || std::io::stdin().lines().for_each(|line| drop(sender.send(line))));
    let (begun, has_begun) = oneshot::channel();
    tokio::spawn(event_loop(receiver, begun));
    has_begun.await.unwrap();
    println!("ready");
    while let Some(Ok(line)) = lines.recv().await {
        println!("{line}");
    }
}
