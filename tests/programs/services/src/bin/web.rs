//! An axum server on loopback. It prints "port N" once it is ready. The argument picks its clients:
//!
//! serve     none, and the server has no layers
//! wrappers  some that hang, each in another way
//! window    one whose unread HTTP/2 responses use up the connection's window
//! load      many that never rest

use axum::extract::State;
use axum::routing::{get, post};
use axum::Router;
use reqwest::Client;
use std::future::pending;
use std::net::SocketAddr;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::Arc;
use std::time::Duration;
use tokio::io::AsyncWriteExt;
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::Mutex;
use tokio::task::yield_now;
use tokio::time::sleep;

#[derive(Clone)]
struct App {
    db: Arc<Mutex<u64>>,
    client: Client,
    base: String,
}

static HITS: AtomicU64 = AtomicU64::new(0);
static ARRIVALS: AtomicU64 = AtomicU64::new(0);

async fn query() {
    yield_now().await // @query
}

/// It is polled twice for each request.
async fn fast() -> &'static str {
    HITS.fetch_add(1, Relaxed);
    query().await; // @fast
    "ok"
}

async fn hits() -> String {
    HITS.load(Relaxed).to_string()
}

async fn slow() {
    ARRIVALS.fetch_add(1, Relaxed);
    sleep(Duration::from_secs(3000)).await // @slow
}

async fn hog() {
    std::thread::sleep(Duration::from_millis(300)) // @hog
}

async fn wait() {
    sleep(Duration::from_millis(800)).await // @wait
}

async fn hold(State(app): State<App>) {
    ARRIVALS.fetch_add(1, Relaxed);
    let _guard = app.db.lock().await; // @hold_locks
    app.client.get(format!("{}/slow", app.base)).send().await.unwrap(); // @hold_asks
}

async fn count(State(app): State<App>) -> String {
    let mut total = app.db.lock().await;
    query().await;
    *total += tokio::task::spawn_blocking(|| 1).await.unwrap();
    total.to_string()
}

async fn echo(body: String) -> String {
    body
}

async fn large() -> Vec<u8> {
    vec![0; 8 << 20]
}

fn client(is_http2: bool) -> Client {
    let builder = Client::builder().no_proxy();
    if is_http2 { builder.http2_prior_knowledge() } else { builder }.build().unwrap()
}

async fn fetch(client: Client, url: String) {
    client.get(url).send().await.unwrap(); // @fetch
}

async fn impatient(url: String) {
    client(true).get(url).timeout(Duration::from_secs(2000)).send().await.unwrap();
}

async fn hang(addr: SocketAddr, app: &App) -> Vec<TcpStream> {
    let mut silent = Vec::new();
    for _ in 0..4 {
        silent.push(TcpStream::connect(addr).await.unwrap());
    }
    let half = b"POST /echo HTTP/1.1\r\nhost: x\r\ncontent-length: 100\r\n\r\nabc";
    silent[3].write_all(half).await.unwrap();
    for _ in 0..3 {
        tokio::spawn(fetch(app.client.clone(), format!("{}/hold", app.base)));
    }
    tokio::spawn(impatient(format!("{}/slow", app.base)));
    while ARRIVALS.load(Relaxed) < 5 {
        yield_now().await;
    }
    silent
}

async fn download(url: String, port: u16) {
    let client = client(true);
    let mut unread = Vec::new();
    for _ in 0..4 {
        unread.push(client.get(&url).send().await.unwrap());
    }
    let response = client.get(&url).send().await.unwrap();
    println!("port {port}");
    let body = response.bytes().await.unwrap(); // @download
    println!("{} {}", body.len(), unread.len());
}

async fn hammer(client: Client, base: String) {
    for path in ["fast", "count", "hits"].iter().cycle() {
        client.get(format!("{base}/{path}")).send().await.unwrap().bytes().await.unwrap();
    }
}

async fn serve(listener: TcpListener, router: Router) {
    axum::serve(listener, router).await.unwrap() // @serve
}

#[tokio::main(worker_threads = 2)]
async fn main() {
    let scene = std::env::args().nth(1).unwrap();
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let addr = listener.local_addr().unwrap();
    let app = App { db: Arc::default(), client: client(false), base: format!("http://{addr}") };
    let mut router = Router::new()
        .route("/fast", get(fast))
        .route("/hits", get(hits))
        .route("/slow", get(slow))
        .route("/hog", get(hog))
        .route("/wait", get(wait))
        .route("/hold", get(hold))
        .route("/count", get(count))
        .route("/large", get(large))
        .route("/echo", post(echo));
    if scene != "serve" {
        router = router
            .layer(tower_http::trace::TraceLayer::new_for_http())
            .layer(tower::limit::ConcurrencyLimitLayer::new(100_000));
    }
    tokio::spawn(serve(listener, router.with_state(app.clone())));

    let mut _silent = Vec::new();
    match scene.as_str() {
        "wrappers" => _silent = hang(addr, &app).await,
        "window" => download(format!("{}/large", app.base), addr.port()).await,
        "load" => (0..8).for_each(|n| _ = tokio::spawn(hammer(client(n % 2 == 0), app.base.clone()))),
        _ => {}
    }
    println!("port {}", addr.port());
    pending::<()>().await // @main
}
