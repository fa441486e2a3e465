//! Guests order from one cook, on tokio.

use tokio::sync::{mpsc, oneshot};

type Order = (u32, oneshot::Sender<String>);

fn brew(table: u32) -> String {
    format!("coffee for table {table}")
}

async fn serve((table, guest): Order) {
    tokio::task::yield_now().await;
    guest.send(brew(table)).unwrap();
}

async fn cook(mut orders: mpsc::Receiver<Order>) {
    while let Some(order) = orders.recv().await {
        serve(order).await;
    }
}

async fn order(table: u32, counter: &mpsc::Sender<Order>) -> String {
    let (sender, receiver) = oneshot::channel();
    counter.send((table, sender)).await.unwrap();
    receiver.await.unwrap()
}

async fn guest(table: u32, counter: mpsc::Sender<Order>) {
    for _ in 0..3 {
        println!("{}", order(table, &counter).await);
    }
}

#[tokio::main(flavor = "current_thread")]
async fn main() {
    let (counter, orders) = mpsc::channel(4);
    tokio::spawn(guest(1, counter.clone()));
    tokio::spawn(guest(2, counter));
    tokio::spawn(cook(orders)).await.unwrap();
}
