//! Sizes in memory and on disk, which must not grow with time.

use std::fmt;
use std::time::{Duration, Instant};

/// How long a store keeps the id of a spent receipt: the hour that the receipt lasts, and on Redis an eighth more.
const ID_LIFE: Duration = Duration::from_secs(3600 + 3600 / 8);

pub struct Level {
    name: &'static str,
    /// Growth that is only warming up, such as buffers that are kept for reuse.
    allowance: u64,
    /// What a restart adds until the first ids expire, since each rule then starts a new range of ids.
    per_restart: u64,
    started: Instant,
    samples: Vec<u64>,
}

impl Level {
    pub fn new(name: &'static str, allowance: u64, per_restart: u64) -> Self {
        Self { name, allowance, per_restart, started: Instant::now(), samples: Vec::new() }
    }

    /// To be called once for each restart.
    pub fn sample(&mut self, bytes: u64) {
        if self.started.elapsed() < ID_LIFE {
            self.allowance += self.per_restart;
        }
        self.samples.push(bytes);
    }

    /// The peaks of the first and the last third of the samples.
    fn peaks(&self) -> [u64; 2] {
        let third = self.samples.len().div_ceil(3);
        [&self.samples[..third], &self.samples[self.samples.len() - third..]]
            .map(|samples| *samples.iter().max().expect("it was sampled"))
    }

    pub fn has_grown(&self) -> bool {
        let [early, late] = self.peaks();
        late > early + early / 4 + self.allowance
    }
}

impl fmt::Display for Level {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let [early, late] = self.peaks().map(|bytes| bytes >> 10);
        let [first, last] = [self.samples[0], self.samples[self.samples.len() - 1]].map(|bytes| bytes >> 10);
        write!(
            f,
            "{}: {first} to {last} KiB, with peaks of {early} and {late} in the first and last third",
            self.name
        )
    }
}

#[test]
fn a_level_may_swing_and_warm_up_but_not_climb() {
    let has_grown = |samples: &[u64]| Level { samples: samples.into(), ..Level::new("", 10, 0) }.has_grown();
    assert!(!has_grown(&[20, 100, 500, 20, 135, 20]));
    assert!(has_grown(&[90, 100, 110, 120, 130, 136]));
}
