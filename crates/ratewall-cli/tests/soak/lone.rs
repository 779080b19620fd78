//! One server with no Redis, killed every few seconds.

use std::path::Path;
use std::thread::sleep;
use std::time::Duration;

use tempfile::TempDir;

use crate::ledger::Violation::{BlockEndedEarly, ChargeLost, OverLimit, ReceiptUsedTwice, TooManyInFlight};
use crate::levels::Level;
use crate::run::{Run, patiently};
use crate::server::Server;

const KILL: &str = "server killed";

fn folder_bytes(folder: &Path) -> u64 {
    folder.read_dir().unwrap().map(|file| file.unwrap().metadata().unwrap().len()).sum()
}

#[test]
fn every_promise_holds_on_lone_server_through_kills() {
    let (state, mut random) = (TempDir::new().unwrap(), fastrand::Rng::with_seed(1));
    let mut server = Server::start(&["--state", state.path().to_str().unwrap()]);
    let mut run = Run::start("lone", std::slice::from_ref(&server), &[KILL]);
    let mut levels =
        [Level::new("the server's memory", 2 << 20, 1 << 10), Level::new("the state folder", 512 << 10, 512)];
    for life in 1.. {
        server.change_rules();
        // Some lives end about when the server compacts its files, which is after ten seconds.
        sleep(Duration::from_millis(random.u64(if life % 20 == 0 { 9500..12_000 } else { 0..2500 })));
        levels[0].sample(server.serve.process.anonymous_bytes());
        server.serve.kill();
        levels[1].sample(folder_bytes(state.path()));
        server.serve.restart();
        run.recover_from(KILL);
        if run.is_over(&levels) {
            break;
        }
    }
    run.finish(&server, &levels);
}

#[test]
fn a_server_that_goes_back_to_old_files_is_caught_breaking_every_promise() {
    let copy = |from: &TempDir, to: &TempDir| {
        to.path().read_dir().unwrap().for_each(|file| std::fs::remove_file(file.unwrap().path()).unwrap());
        for file in from.path().read_dir().unwrap().map(Result::unwrap) {
            std::fs::copy(file.path(), to.path().join(file.file_name())).unwrap();
        }
    };
    let (state, backup) = (TempDir::new().unwrap(), TempDir::new().unwrap());
    let mut server = Server::start(&["--state", state.path().to_str().unwrap()]);
    // The backup has no counts, but has the secret that opens receipts.
    server.serve.kill();
    copy(&state, &backup);
    server.serve.restart();
    let mut run = Run::start("planted", std::slice::from_ref(&server), &[KILL]);
    patiently("each fault is caught", || {
        run.recover_from(KILL);
        server.serve.kill();
        copy(&backup, &state);
        server.serve.restart();
        [OverLimit, TooManyInFlight, BlockEndedEarly, ReceiptUsedTwice, ChargeLost]
            .iter()
            .all(|violation| run.ledger().violations.contains_key(violation))
    });
}
