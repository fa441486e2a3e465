//! Two tokio tasks take two mutexes in opposite orders, and hang.
//! `symtrail async tree --pid PID` says who holds what, and who waits for it.

use std::sync::Arc;
use std::time::Duration;
use tokio::sync::{Barrier, Mutex};

struct Accounts(u64);
struct Ledger(u64);

struct Bank {
    accounts: Mutex<Accounts>,
    ledger: Mutex<Ledger>,
    halfway: Barrier, // it turns bad luck into certainty
}

async fn transfer(bank: Arc<Bank>, amount: u64) {
    let mut accounts = bank.accounts.lock().await;
    bank.halfway.wait().await;
    let mut ledger = bank.ledger.lock().await;
    accounts.0 += amount;
    ledger.0 += amount;
}

async fn audit(bank: Arc<Bank>) {
    let ledger = bank.ledger.lock().await;
    bank.halfway.wait().await;
    let accounts = bank.accounts.lock().await;
    assert_eq!(accounts.0, ledger.0);
}

#[tokio::main]
async fn main() {
    let bank = Arc::new(Bank {
        accounts: Mutex::new(Accounts(0)),
        ledger: Mutex::new(Ledger(0)),
        halfway: Barrier::new(2),
    });
    let transfer = tokio::spawn(transfer(bank.clone(), 100));
    tokio::spawn(audit(bank));

    tokio::time::sleep(Duration::from_millis(100)).await;
    println!("process {} hangs", std::process::id());
    transfer.await.unwrap();
}
