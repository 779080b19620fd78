//! The names of keys, and of the states in them. They outlive the process, so no release may change them.

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use sha2::{Digest as _, Sha256};

use crate::clock::Micros;
use crate::key::{self, StoredKey};
use crate::policy::Kind;
use crate::{Algorithm, Key, Limit, Policy};

// A tag is a window in milliseconds and, in its low byte, an algorithm. Other states take windows that no limit can
// have, so that a release which knows only the algorithms carries them along.
const SLOTS: u64 = 1 << 35;
const CALENDARS: u64 = 1 << 36;
const TURNS: u64 = 1 << 39;
const FIXED_WINDOW: u64 = 3;
pub(super) const BLOCK_TAG: u64 = (CALENDARS + 16) << 8 | FIXED_WINDOW;
/// The value then fits one of Redis's 256-byte allocations. More would make a refund slower.
pub(super) const IDS_PER_KEY: u64 = 1800;

/// The first 128 bits of the SHA-256 of a key's encoding.
fn digest(key: &(impl Key + ?Sized)) -> u128 {
    let mut hasher = Sha256::new();
    key::stream(key, |bytes| hasher.update(bytes));
    u128::from_le_bytes(*hasher.finalize().first_chunk().expect("SHA-256 has 32 bytes"))
}

/// Steps on Redis hold their key as its digest.
pub(super) fn stored_key(key: &(impl Key + ?Sized)) -> StoredKey {
    let digest = digest(key);
    StoredKey::digest([digest as u64, (digest >> 64) as u64])
}

/// How the Redis keys of the limiter called `name` begin. With no braces, the whole key picks the slot.
pub(super) fn key_prefix(name: &str) -> String {
    const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.');
    format!("rw:{}:", utf8_percent_encode(name, ESCAPED))
}

pub(super) fn key_name(prefix: &str, key: StoredKey) -> String {
    let mut name = String::with_capacity(prefix.len() + 22);
    name.push_str(prefix);
    URL_SAFE_NO_PAD.encode_string(key.words.map(u64::to_le_bytes).as_flattened(), &mut name);
    name
}

/// The key that says which ids near `id` are spent.
pub(super) fn ids_key_name(prefix: &str, id: u128) -> String {
    format!("{prefix}ids:{:x}", id / u128::from(IDS_PER_KEY))
}

/// The key that says that the step with `id` has been applied to the key called `name`. It is in the same slot.
pub(super) fn flag_name(name: &str, id: u128) -> String {
    format!("rw:{{{name}}}:{id:x}")
}

/// Names a limit's state within a stored value.
pub(super) fn tag(limit: &Limit) -> u64 {
    let algorithm = match limit.algorithm() {
        Algorithm::StrictWindow => 1,
        Algorithm::SlidingLog => 2,
        Algorithm::FixedWindow => FIXED_WINDOW,
        Algorithm::SlidingCounter => 4,
        Algorithm::TokenBucket => 5,
    };
    let window = match limit.kind {
        Kind::Window(_) | Kind::Staggered => limit.window / 1000,
        Kind::BucketAcrossWindows => 0,
        Kind::Concurrent => SLOTS + limit.window / 1000,
        Kind::Calendar(calendar) => CALENDARS + calendar.unit as u64,
    };
    window << 8 | algorithm
}

/// Names the claim of the waiters under `policy`.
pub(super) fn turn_tag(policy: &Policy) -> u64 {
    (TURNS + digest(&policy.to_string()) as u64 % TURNS) << 8 | FIXED_WINDOW
}

/// Names, in a receipt, the limiter and the states that were charged, in any order.
pub(super) fn scope(prefix: &str, policy: &Policy) -> u64 {
    let scope_of = |limit| digest(&(prefix, tag(limit))) as u64;
    policy.limits().iter().fold(0, |scope, limit| scope ^ scope_of(limit))
}

/// How many low bytes of a time tell it from every other within one window.
pub(super) fn time_width(window: Micros) -> usize {
    (window.ilog(256) as usize + 1).max(2)
}
