//! A call: the steps that the script applies all or nothing, as the bytes that script/step.lua reads.
//!
//! A step is a key and a request. A request is a few numbers, then a [`Part`] for each state that it touches.

use super::names;
use crate::clock::{Clock, Micros, system_date};
use crate::effect::Effect;
use crate::policy::span::HOUR;
use crate::policy::{Kind, MAX_COUNT};
use crate::step::Step;
use crate::{Algorithm, Limit};

/// What a step does besides its parts.
#[derive(Clone, Copy)]
pub(super) enum Mode {
    Ordinary = 0,
    /// The call goes no further unless a slot was renewed.
    Renew = 1,
    /// Only reports, whether or not there is room.
    Report = 2,
    /// Lets a long log have pages. This mode and those below have no parts.
    MakeHash = 3,
    Reset = 4,
    ShareSecret = 5,
    Id = 6,
}

/// What a step asks of one of its key's states.
#[derive(Clone, Copy)]
pub(super) enum Part<'a> {
    /// `step` brings the key's stagger and anchor, and the receipt's mark.
    Limit {
        limit: &'a Limit,
        need: u64,
        effect: Effect,
        step: &'a Step,
    },
    /// Blocks the key for this long, or with 0 lifts its block.
    Block(Micros),
    Turn(Turn),
}

/// What a step does to an id. Unless it expires the key, the step goes ahead only if the id is unspent.
#[derive(Clone, Copy)]
pub(super) enum IdEffect {
    Keep,
    Spend,
    /// Has the id's whole key expire.
    Expire {
        after: Micros,
    },
}

/// What a batch may do with a step, to save Redis work.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Shape {
    Other = 0,
    /// It is a whole call, and records just what it needs. Copies of it can be decided together.
    LoneCheck = 1,
    /// A lone check of one limit that is not a calendar's, which script/shortcut.lua can try.
    SimpleCheck = 2,
}

/// A waiter's business with the claim of its line.
#[derive(Clone, Copy)]
pub(super) struct Turn {
    pub(super) tag: u64,
    /// Not 0, and below 2^40.
    pub(super) waiter: u64,
    pub(super) waited: Micros,
    /// Whether the step is denied while an older waiter's claim stands.
    pub(super) is_needed: bool,
    /// How long to claim the turn for; 0 gives up the waiter's claim.
    pub(super) length: Micros,
}

/// How the script treats a part.
#[derive(Clone, Copy)]
enum PartKind {
    StrictWindow = 0,
    SlidingLog = 1,
    SlotFreed = 2,
    SlotRenewed = 3,
    FixedWindow = 4,
    SlidingCounter = 5,
    TokenBucket = 6,
    Calendar = 7,
    Block = 8,
    Turn = 9,
    Clear = 10,
}

/// The numbers with which every part starts. Their names are a limit's; step.lua says what other parts use them for.
#[derive(Default)]
struct Numbers {
    tag: u64,
    window: Micros,
    count: u64,
    /// The most that may be in use, if the part needs room.
    most: Option<i64>,
    /// Negative for a refund.
    amount: i64,
    extra: u64,
}

/// In a payload, each request comes after its key's number (2), its [`Shape`] (1) and its length (2).
const STEP_HEAD: usize = 5;
const REQUEST_HEAD: usize = 5 * size_of::<f64>();
const ANY_MARK: f64 = -1.0;
/// For a refund of no charge in particular: the latest time, and any mark.
const ANY_CHARGE: [f64; 2] = [f64::INFINITY, ANY_MARK];

pub(super) struct Call {
    pub(super) keys: Vec<String>,
    pub(super) payload: Vec<u8>,
    /// A manual clock's time. With none, the script reads the server's.
    pub(super) clock: Option<Micros>,
    step_count: usize,
}

impl Call {
    pub(super) fn new(clock: &Clock) -> Self {
        let clock = if let Clock::Manual(clock) = clock { Some(clock.micros()) } else { None };
        Self { keys: Vec::new(), payload: Vec::with_capacity(128), clock, step_count: 0 }
    }

    /// Declares a key, and returns its number.
    pub(super) fn key(&mut self, name: String) -> usize {
        self.keys.push(name);
        self.keys.len() - 1
    }

    /// Adds a step, and returns its place among the answers. A lack of room starts a block of length `lockout`.
    pub(super) fn step<'a>(
        &mut self,
        key: usize,
        mode: Mode,
        parts: impl IntoIterator<Item = Part<'a>>,
        lockout: Option<Micros>,
    ) -> usize {
        let start = self.start_step(key, mode);
        parts.into_iter().for_each(|part| self.part(part));
        let stop = self.payload.len();
        lockout.into_iter().for_each(|length| self.part(Part::Block(length)));
        self.end_step(start, stop)
    }

    /// Adds a step that stores `offer` under its key, unless that has a value.
    pub(super) fn share_secret(&mut self, key: usize, offer: &[u8]) {
        let start = self.start_step(key, Mode::ShareSecret);
        let stop = self.payload.len();
        self.payload.extend(offer);
        self.end_step(start, stop);
    }

    /// Adds a step on the id `number`, of those that its key holds in `bytes`. From `spent_until` the id counts as spent.
    pub(super) fn id(
        &mut self,
        key: usize,
        number: u64,
        bytes: u64,
        spent_until: Micros,
        effect: IdEffect,
    ) -> usize {
        let start = self.start_step(key, Mode::Id);
        let (action, time) = match effect {
            IdEffect::Keep => (0, spent_until),
            IdEffect::Spend => (1, spent_until),
            IdEffect::Expire { after } => (2, after),
        };
        self.numbers([action, number, bytes, time].map(|number| number as f64));
        self.end_step(start, self.payload.len())
    }

    /// For a call of one step.
    pub(super) fn set_shape(&mut self, shape: Shape) {
        self.payload[2] = shape as u8;
    }

    fn start_step(&mut self, key: usize, mode: Mode) -> usize {
        let start = self.payload.len();
        self.payload.extend((key as u16).to_le_bytes().into_iter().chain([0; 3]));
        let (follows, clock) = (u8::from(self.step_count > 0), self.clock.map_or(-1.0, |time| time as f64));
        // The last two are the lengths of the parts and of what comes after them, which are not known yet.
        self.numbers([(mode as u8).into(), follows.into(), clock, 0.0, 0.0]);
        start
    }

    /// The step's parts end at `stop`.
    fn end_step(&mut self, start: usize, stop: usize) -> usize {
        let first = start + STEP_HEAD + REQUEST_HEAD;
        let lengths = [stop - first, self.payload.len() - stop].map(|length| (length as f64).to_le_bytes());
        self.payload[first - 16..first].copy_from_slice(lengths.as_flattened());
        let length = (self.payload.len() - start - STEP_HEAD) as u16;
        self.payload[start + 3..][..2].copy_from_slice(&length.to_le_bytes());
        self.step_count += 1;
        self.step_count - 1
    }

    fn part(&mut self, part: Part<'_>) {
        match part {
            Part::Limit { limit, need, effect, step } => self.limit(limit, need, effect, step),
            Part::Block(window) => {
                self.head(PartKind::Block, Numbers { tag: names::BLOCK_TAG, window, ..Numbers::default() });
            }
            Part::Turn(Turn { tag, waiter, waited, is_needed, length }) => {
                let (window, count, most) = (length, waited, is_needed.then_some(0));
                self.head(PartKind::Turn, Numbers { tag, window, count, most, amount: 0, extra: waiter });
            }
        }
    }

    fn limit(&mut self, limit: &Limit, need: u64, effect: Effect, step: &Step) {
        let tag = names::tag(limit);
        // Every amount past the largest count has the same effect.
        let capped = |amount: u64| amount.min(MAX_COUNT + 1) as i64;
        // A slot is known by when its lease began, so that resetting another limit does not strand it.
        let mark = step.claim.filter(|_| !limit.is_concurrent()).map_or(ANY_MARK, |claim| claim.mark.into());
        let charge = |time: Micros| [time as f64, mark];
        let (amount, charge) = match effect {
            Effect::Keep => (0, None),
            Effect::Record(cost) => (capped(cost), None),
            Effect::Refund { charged_at, amount } => (-capped(amount), Some(charge(charged_at))),
            Effect::Refill(amount) => (-capped(amount), Some(ANY_CHARGE)),
            Effect::Renew { leased_at } => (-1, Some(charge(leased_at))),
            Effect::Clear => return self.head(PartKind::Clear, Numbers { tag, ..Numbers::default() }),
        };
        let time_width = || names::time_width(limit.window) as u64;
        let (kind, extra) = match limit.algorithm() {
            _ if matches!(effect, Effect::Renew { .. }) => (PartKind::SlotRenewed, time_width()),
            _ if limit.is_concurrent() && amount < 0 => (PartKind::SlotFreed, time_width()),
            _ if limit.is_calendar() => (PartKind::Calendar, 0),
            _ if limit.is_staggered() => (PartKind::FixedWindow, step.stagger % limit.window),
            Algorithm::StrictWindow => (PartKind::StrictWindow, time_width()),
            Algorithm::SlidingLog => (PartKind::SlidingLog, time_width()),
            Algorithm::FixedWindow => (PartKind::FixedWindow, 0),
            Algorithm::SlidingCounter => (PartKind::SlidingCounter, 0),
            Algorithm::TokenBucket => (PartKind::TokenBucket, 0),
        };
        // A calendar period's own state says whether a charge is too old to refund.
        let window = if limit.is_calendar() { Micros::MAX } else { limit.window };
        let most = (need > 0).then(|| capped(limit.capacity) - capped(need));
        self.head(kind, Numbers { tag, window, count: limit.count, most, amount, extra });
        charge.filter(|_| amount < 0).into_iter().for_each(|charge| self.numbers(charge));
        if let Kind::Calendar(calendar) = limit.kind {
            // The server's clock picks among three periods, from about one period ago by this machine's.
            let now = self.clock.unwrap_or_else(system_date);
            let (calendar, mut turn) =
                (calendar.anchored(step.anchor), (now - now % HOUR).saturating_sub(limit.window));
            self.numbers([turn as f64]);
            self.numbers([(); 3].map(|()| {
                turn = calendar.next_turn(turn);
                turn as f64
            }));
        }
    }

    fn head(&mut self, kind: PartKind, Numbers { tag, window, count, most, amount, extra }: Numbers) {
        self.numbers([kind as u64, tag, window, count].map(|number| number as f64));
        self.numbers([most.map_or(f64::INFINITY, |most| most as f64), amount as f64, extra as f64]);
    }

    fn numbers<const N: usize>(&mut self, numbers: [f64; N]) {
        self.payload.extend(numbers.map(f64::to_le_bytes).as_flattened());
    }
}

/// A step within a call's payload.
pub(super) struct Encoded<'a> {
    /// Which of the call's keys it is for.
    pub(super) key: usize,
    pub(super) request: &'a [u8],
    pub(super) shape: Shape,
}

pub(super) fn steps(mut payload: &[u8]) -> impl Iterator<Item = Encoded<'_>> {
    std::iter::from_fn(move || {
        let (head, rest) = payload.split_first_chunk::<STEP_HEAD>()?;
        let [key, length] = [0, 3].map(|at| usize::from(u16::from_le_bytes([head[at], head[at + 1]])));
        let request;
        (request, payload) = rest.split_at(length);
        let shape = [Shape::Other, Shape::LoneCheck, Shape::SimpleCheck][usize::from(head[2])];
        Some(Encoded { key, request, shape })
    })
}
