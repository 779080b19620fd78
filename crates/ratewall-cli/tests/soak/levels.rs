//! Sizes in memory and on disk, which must not grow with time.

use std::fmt;

pub struct Level {
    name: &'static str,
    /// Growth that is only warming up, such as buffers that are kept for reuse.
    allowance: u64,
    samples: Vec<u64>,
}

impl Level {
    pub fn new(name: &'static str, allowance: u64) -> Self {
        Self { name, allowance, samples: Vec::new() }
    }

    pub fn sample(&mut self, bytes: u64) {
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
    let has_grown = |samples: &[u64]| Level { name: "", allowance: 10, samples: samples.into() }.has_grown();
    assert!(!has_grown(&[20, 100, 500, 20, 135, 20]));
    assert!(has_grown(&[90, 100, 110, 120, 130, 136]));
}
