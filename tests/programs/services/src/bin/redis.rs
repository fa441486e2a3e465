//! mini-redis on loopback, with clients that never rest. It prints "port N" once it is ready.

use mini_redis::{client, server};
use std::future::pending;
use std::net::SocketAddr;
use std::time::Duration;
use tokio::net::TcpListener;

async fn writer(addr: SocketAddr, key: String) {
    let mut client = client::connect(addr).await.unwrap();
    loop {
        client.set_expires(&key, "value".into(), Duration::from_millis(5)).await.unwrap();
        client.get(&key).await.unwrap();
        client.publish("news", "more".into()).await.unwrap();
    }
}

async fn subscriber(addr: SocketAddr) {
    let client = client::connect(addr).await.unwrap();
    let mut news = client.subscribe(vec!["news".into()]).await.unwrap();
    while news.next_message().await.unwrap().is_some() {}
}

#[tokio::main(worker_threads = 2)]
async fn main() {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let addr = listener.local_addr().unwrap();
    for n in 0..6 {
        tokio::spawn(writer(addr, format!("key {n}")));
    }
    tokio::spawn(subscriber(addr));
    println!("port {}", addr.port());
    server::run(listener, pending::<()>()).await.unwrap();
}
