//! The script, how a batch of calls is packed into one run of it, and how its reply is shared out.
//!
//! script/prelude.lua describes the arguments and the reply.

use std::collections::HashMap;
use std::sync::LazyLock;

use redis::{Cmd, Script, Value};

use super::answer::{self, Answer};
use super::call::{self, Shape};
use crate::clock::Micros;

const SCRIPT: &str = concat!(
    include_str!("script/prelude.lua"),
    include_str!("script/counters.lua"),
    include_str!("script/log.lua"),
    include_str!("script/shortcut.lua"),
    include_str!("script/sections.lua"),
    include_str!("script/extras.lua"),
    include_str!("script/refunds.lua"),
    include_str!("script/pages.lua"),
    include_str!("script/step.lua"),
    include_str!("script/main.lua"),
);

static SCRIPT_HASH: LazyLock<String> = LazyLock::new(|| Script::new(SCRIPT).get_hash().into());

const BATCH_HEAD: usize = 13;
/// A span's first and last key (2 each), its first answer (2), its times (1) and where its request is (4).
const SPAN_BYTES: usize = 11;
/// A step's key (2), where its request is (4) and its times (1).
const STEP_BYTES: usize = 7;

/// A step as the script runs it, for one call or for several identical checks.
struct Merged {
    key: u16,
    request: u16,
    times: u8,
    shape: Shape,
}

/// Which part of a batch's reply is whose.
pub(super) struct Layout {
    /// For each call: its first step, how many it has, and how many calls are ahead of it in that step.
    calls: Vec<(usize, usize, u8)>,
    /// For each step, how many calls it stands for.
    times: Vec<u8>,
}

/// Numbers distinct items in the order of their first use.
#[derive(Default)]
struct Numbering<'a> {
    items: Vec<&'a [u8]>,
    numbers: HashMap<&'a [u8], u16>,
}

impl<'a> Numbering<'a> {
    fn number(&mut self, item: &'a [u8]) -> u16 {
        if self.items.last() == Some(&item) {
            return self.items.len() as u16 - 1;
        }
        *self.numbers.entry(item).or_insert_with(|| {
            self.items.push(item);
            self.items.len() as u16 - 1
        })
    }
}

/// The command that runs `calls`, each given as its keys and payload. `with_text` sends the script in place of its hash.
pub(super) fn command<'a>(
    calls: impl Iterator<Item = (&'a [String], &'a [u8])>,
    is_cluster: bool,
    with_text: bool,
) -> (Cmd, Layout) {
    let (mut keys, mut requests) = (Numbering::default(), Numbering::default());
    let (mut steps, mut last_step_of_key, mut places) = (Vec::<Merged>::new(), Vec::new(), Vec::new());
    for (names, payload) in calls {
        let mut place = (steps.len(), 0, 0);
        // A key may be declared and have no step.
        names.iter().for_each(|name| _ = keys.number(name.as_bytes()));
        for call::Encoded { key, request, shape } in call::steps(payload) {
            let (key, request) = (usize::from(keys.number(names[key].as_bytes())), requests.number(request));
            last_step_of_key.resize(keys.items.len(), usize::MAX);
            place.1 += 1;
            // Identical checks of one key are decided together, unless another step of that key came between them.
            match steps.get_mut(last_step_of_key[key]) {
                Some(last)
                    if shape != Shape::Other
                        && last.shape != Shape::Other
                        && last.request == request
                        && last.times < u8::MAX =>
                {
                    (place.0, place.2) = (last_step_of_key[key], last.times);
                    last.times += 1;
                }
                earlier => {
                    // The shortcut runs before all other steps, so it may take only a key's first.
                    let shape = if earlier.is_some() { shape.min(Shape::LoneCheck) } else { shape };
                    last_step_of_key[key] = steps.len();
                    steps.push(Merged { key: key as u16, request, times: 1, shape });
                }
            }
        }
        places.push(place);
    }

    let batch = pack(&steps, &requests.items, is_cluster);
    let mut command = redis::cmd(if with_text { "EVAL" } else { "EVALSHA" });
    command.arg(if with_text { SCRIPT } else { &SCRIPT_HASH }).arg(keys.items.len());
    keys.items.into_iter().chain([&batch[..]]).for_each(|bytes| _ = command.arg(bytes));
    (command, Layout { calls: places, times: steps.iter().map(|step| step.times).collect() })
}

/// The steps for the shortcut, in spans that differ only by counting through the keys. Each comes with its first step's index.
fn spans(steps: &[Merged]) -> Vec<(usize, &[Merged])> {
    let continues = |last: &Merged, next: &Merged| {
        (last.shape, last.request, last.times, last.key + 1)
            == (next.shape, next.request, next.times, next.key)
    };
    let spans = steps.chunk_by(continues).scan(0, |end, span| {
        *end += span.len();
        Some((*end - span.len(), span))
    });
    spans.filter(|(_, span)| span[0].shape == Shape::SimpleCheck).collect()
}

/// The script's one argument. Lua counts keys and bytes from 1, and the answer to the first step is its second.
fn pack(steps: &[Merged], requests: &[&[u8]], is_cluster: bool) -> Vec<u8> {
    let spans = spans(steps);
    let first_step = (BATCH_HEAD + SPAN_BYTES * spans.len() + 1) as u32;
    let mut place = first_step + (STEP_BYTES * steps.len()) as u32;
    let mut batch = Vec::with_capacity(256);
    batch.extend(fastrand::u32(..).to_le_bytes());
    batch.push(is_cluster.into());
    batch.extend([first_step, place - STEP_BYTES as u32].map(u32::to_le_bytes).as_flattened());
    let next_place = |request: &&[u8]| {
        place += request.len() as u32;
        place - request.len() as u32
    };
    let request_places: Vec<_> = requests.iter().map(next_place).collect();
    for (index, span) in spans {
        let Merged { key, request, times, .. } = span[0];
        batch.extend(
            [key + 1, key + span.len() as u16, index as u16 + 2].map(u16::to_le_bytes).as_flattened(),
        );
        batch.push(times);
        batch.extend(request_places[usize::from(request)].to_le_bytes());
    }
    for step in steps {
        batch.extend((step.key + 1).to_le_bytes());
        batch.extend(request_places[usize::from(step.request)].to_le_bytes());
        batch.push(step.times);
    }
    batch.extend(requests.iter().copied().flatten());
    batch
}

impl Layout {
    /// For each call, the answer to each of its steps, unless the reply is malformed.
    pub(super) fn answers(&self, reply: &Value) -> Option<Vec<Vec<Answer>>> {
        let lone;
        let (clock, steps) = match reply {
            Value::BulkString(bytes) => {
                let (clock, answer) = bytes.split_first_chunk()?;
                lone = [Value::BulkString(answer.into())];
                (f64::from_le_bytes(*clock) as Micros, &lone[..])
            }
            _ => match reply.as_sequence()? {
                [Value::Int(clock), steps @ ..] => ((*clock).try_into().ok()?, steps),
                _ => return None,
            },
        };
        let answers_of = |&(first, count, ahead): &(usize, usize, u8)| {
            let answer = |index| answer::read(steps.get(index)?, clock, self.times[index], ahead);
            (first..first + count).map(answer).collect()
        };
        self.calls.iter().map(answers_of).collect()
    }
}
