//! An idle service. `main` is polled for each line of input, and answers it.
use std::time::Duration;
use tokio::sync::mpsc;

async fn event_loop(mut events: mpsc::Receiver<()>) {
    let deadline = tokio::time::sleep(Duration::from_secs(1000));
    tokio::pin!(deadline);
    tokio::select! { // @select
        _ = &mut deadline => {}
        _ = events.recv() => {}
    }
}

#[tokio::main(worker_threads = 2)]
async fn main() {
    let (_events, receiver) = mpsc::channel(1);
    let (sender, mut lines) = mpsc::unbounded_channel();
    std::thread::spawn(move || std::io::stdin().lines().for_each(|line| drop(sender.send(line))));
    tokio::spawn(event_loop(receiver));
    println!("ready");
    while let Some(Ok(line)) = lines.recv().await {
        println!("{line}");
    }
}
