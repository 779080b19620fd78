//! What a record holds, as bytes. No release may change what these mean.

use integer_encoding::VarInt;

use super::file::{FRAME, seal};
use super::output::Output;
use crate::algorithm::State;
use crate::clock::{END_OF_TIME, Micros};
use crate::key::StoredKey;
use crate::memory::Change;
use crate::policy::{MAX_COUNT, TrackId};
use crate::receipt::Lifespan;

const CLOCK: u64 = 1;
const NAME: u64 = 2;
const STATE: u64 = 3;
const CHARGE: u64 = 4;
const REFUND: u64 = 5;
const REMOVE: u64 = 6;
const RESET: u64 = 7;
/// As [`RESETS`], after a key. It is only read.
const KEYED_RESETS: u64 = 8;
const RESETS: u64 = 9;
/// As [`SPENT`], without the time of issue. It is only read.
const SPENT_UNDATED: u64 = 10;
const SPENT: u64 = 11;
const DROPPED_IDS: u64 = 12;

/// The store number of a record that is about no store.
pub(super) const NO_STORE: u64 = 0;

pub(super) enum Entry<'a> {
    /// The stores' time, and how far the system's date was ahead of it.
    Clock {
        time: Micros,
        date_ahead: Micros,
    },
    /// Says which store has the record's number.
    Name(&'a str),
    Change(Change<State>),
}

/// A record being made: the number of a store, and then entries, which take effect all or not at all.
#[derive(Default)]
pub(super) struct Encoder {
    output: Output,
    /// Room for a state's numbers, which is reused.
    numbers: Vec<u64>,
}

impl Encoder {
    #[inline]
    pub(super) fn begin(&mut self, store: u64) {
        self.output.clear();
        self.output.put(&[0; FRAME], &[store]);
    }

    pub(super) fn len(&self) -> usize {
        self.output.len()
    }

    #[inline]
    pub(super) fn finish(&mut self) -> &[u8] {
        let record = self.output.as_mut_slice();
        seal(record);
        record
    }

    pub(super) fn clock(&mut self, time: Micros, date_ahead: Micros) {
        self.put(CLOCK, &[time, date_ahead]);
    }

    pub(super) fn name(&mut self, name: &str) {
        self.put(NAME, &[name.len() as u64]);
        self.output.put(name.as_bytes(), &[]);
    }

    #[inline]
    pub(super) fn change(&mut self, change: &Change<&State>) {
        match *change {
            Change::Charge { key, track, time, cost, count } => {
                self.output.put(&keyed(CHARGE, key), &[track.code(), time, cost, count]);
            }
            Change::State { key, track, birth, state } => self.state(key, track, birth, state),
            Change::Refund { key, track, charged_at, amount } => {
                self.put_keyed(REFUND, key, &[track.code(), charged_at, amount]);
            }
            Change::Remove { key, track } => self.put_keyed(REMOVE, key, &[track.code()]),
            Change::Reset { key, resets } => self.put_keyed(RESET, key, &[resets.into()]),
            Change::Resets(resets) => self.put(RESETS, &[resets.into()]),
            Change::Spent { group, bits, lifespan: Lifespan { issued_at, expires_at } } => {
                self.put(SPENT, &[group as u64, (group >> 64) as u64, bits, expires_at, issued_at]);
            }
            Change::DroppedIds(Lifespan { issued_at, expires_at }) => {
                self.put(DROPPED_IDS, &[expires_at, issued_at]);
            }
        }
    }

    #[inline(never)]
    fn state(&mut self, key: StoredKey, track: TrackId, birth: Option<u32>, state: &State) {
        self.numbers.clear();
        state.export(track.window(), &mut self.numbers);
        let birth = birth.map_or(0, |birth| u64::from(birth) + 1);
        self.output.put(&keyed(STATE, key), &[track.code(), birth, self.numbers.len() as u64]);
        self.output.put(&[], &self.numbers);
    }

    #[inline(never)]
    fn put(&mut self, kind: u64, numbers: &[u64]) {
        self.output.put(&[kind as u8], numbers);
    }

    #[inline(never)]
    fn put_keyed(&mut self, kind: u64, key: StoredKey, numbers: &[u64]) {
        self.output.put(&keyed(kind, key), numbers);
    }
}

/// The start of an entry that is about a key.
#[inline]
fn keyed(kind: u64, key: StoredKey) -> [u8; 18] {
    let mut bytes = [kind as u8; 18];
    bytes[1] = key.shape.get();
    bytes[2..].copy_from_slice(key.words.map(u64::to_le_bytes).as_flattened());
    bytes
}

/// Reads one record. Each method returns `None` for bytes that no [`Encoder`] made.
pub(super) struct Decoder<'a> {
    rest: &'a [u8],
    numbers: &'a mut Vec<u64>,
}

impl<'a> Decoder<'a> {
    /// Also returns the record's store number. `numbers` is room to work in.
    pub(super) fn new(record: &'a [u8], numbers: &'a mut Vec<u64>) -> Option<(u64, Self)> {
        let mut decoder = Self { rest: record, numbers };
        // Each new store takes the next number, so there must be some left.
        Some((decoder.number().filter(|&store| store < 1 << 63)?, decoder))
    }

    pub(super) fn is_done(&self) -> bool {
        self.rest.is_empty()
    }

    #[inline]
    pub(super) fn entry(&mut self) -> Option<Entry<'a>> {
        Some(Entry::Change(match self.number()? {
            CLOCK => return Some(Entry::Clock { time: self.time()?, date_ahead: self.time()? }),
            NAME => {
                let length = self.number()?.try_into().ok()?;
                return str::from_utf8(self.rest.split_off(..length)?).ok().map(Entry::Name);
            }
            STATE => {
                let (key, track) = (self.key()?, self.track()?);
                let birth = self.number()?.checked_sub(1).map(u32::try_from).transpose().ok()?;
                self.numbers.clear();
                for _ in 0..self.number()? {
                    let number = self.number()?;
                    self.numbers.push(number);
                }
                Change::State { key, track, birth, state: State::import(track, self.numbers)? }
            }
            CHARGE => Change::Charge {
                key: self.key()?,
                track: self.track().filter(|track| track.is_log())?,
                time: self.time()?,
                cost: self.number().filter(|&cost| cost > 0)?,
                count: self.number().filter(|&count| count <= MAX_COUNT)?,
            },
            REFUND => Change::Refund {
                key: self.key()?,
                track: self.track().filter(|track| track.is_log())?,
                charged_at: self.number()?,
                amount: self.number()?,
            },
            REMOVE => Change::Remove { key: self.key()?, track: self.track()? },
            RESET => Change::Reset { key: self.key()?, resets: self.resets()? },
            KEYED_RESETS => Change::Resets(self.key().and_then(|_| self.resets())?),
            RESETS => Change::Resets(self.resets()?),
            kind @ (SPENT | SPENT_UNDATED) => {
                let group = u128::from(self.number()?) | u128::from(self.number()?) << 64;
                let (bits, expires_at) = (self.number()?, self.number()?);
                let issued_at = if kind == SPENT { self.number()? } else { expires_at };
                Change::Spent { group, bits, lifespan: Lifespan { issued_at, expires_at } }
            }
            DROPPED_IDS => {
                Change::DroppedIds(Lifespan { expires_at: self.number()?, issued_at: self.number()? })
            }
            _ => return None,
        }))
    }

    #[inline]
    fn number(&mut self) -> Option<u64> {
        let (number, length) = u64::decode_var(self.rest)?;
        self.rest = &self.rest[length..];
        Some(number)
    }

    fn time(&mut self) -> Option<Micros> {
        self.number().filter(|&time| time <= END_OF_TIME)
    }

    fn resets(&mut self) -> Option<u32> {
        self.number()?.try_into().ok()
    }

    fn track(&mut self) -> Option<TrackId> {
        TrackId::from_code(self.number()?)
    }

    fn key(&mut self) -> Option<StoredKey> {
        let (&[shape], rest) = self.rest.split_first_chunk()?;
        let (first, rest) = rest.split_first_chunk()?;
        let (second, rest) = rest.split_first_chunk()?;
        self.rest = rest;
        Some(StoredKey::from_parts([*first, *second].map(u64::from_le_bytes), shape))
    }
}
