//! Receipts as text, which any number of servers on one store refund at most once.
//!
//! A check stores nothing for its receipt. Each has an id of its own, and a refund
//! first spends that id against a limit of one per window, on the same store.

use std::cell::Cell;

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD as BASE64;
use ratewall::{AnyLimiter, Limit, Policy, Receipt};
use ring::aead::{AES_128_GCM, Aad, LessSafeKey, Nonce, UnboundKey};
use ring::rand::SystemRandom;

use super::{Fault, Live, Server, Store};

const ID: usize = 12;
const CHARGE: usize = 48;
const SEALED: usize = CHARGE + 8;
const TAG: usize = 16;
const LENGTH: usize = ID + SEALED + TAG;

/// Lets a refund find the policy that was charged, in another process or after a reload.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct PolicyMark {
    /// Of the algorithms and windows, which must be the same.
    windows: [u8; 4],
    /// Of the counts too, which may have changed.
    whole: [u8; 4],
}

impl PolicyMark {
    pub fn of(policy: &Policy) -> Self {
        let hash = |text: String| crc32fast::hash(text.as_bytes());
        let window = |limit: &Limit| hash(format!("{} {}", limit.algorithm(), limit.window().as_millis()));
        let windows = policy.limits().iter().map(window).fold(0, u32::wrapping_add);
        Self { windows: windows.to_le_bytes(), whole: hash(policy.to_string()).to_le_bytes() }
    }
}

pub struct Receipts {
    /// "Less safe" because the nonces, which are the ids, are ours to keep unique.
    cipher: LessSafeKey,
    spent: AnyLimiter,
}

fn random() -> [u8; 16] {
    ring::rand::generate(&SystemRandom::new()).expect("the system has random numbers").expose()
}

impl Receipts {
    pub fn new(store: &Store) -> Self {
        // In memory a charge may hold its key, which the cipher hides. In Redis it holds only a
        // digest, and the servers share no secret, so the cipher just detects damage. Forging a
        // receipt would gain nothing: whoever may refund may also reset.
        let key = if store.is_shared() { *b"ratewall receipt" } else { random() };
        Self {
            cipher: LessSafeKey::new(UnboundKey::new(&AES_128_GCM, &key).expect("it is 128 bits")),
            spent: store.open("receipts:spent", Limit::per_second(1).into()),
        }
    }

    /// Appends `RULE.SEALED`.
    #[inline]
    pub fn write(&self, receipt: Receipt, rule: &str, mark: PolicyMark, out: &mut Vec<u8>) {
        thread_local!(static LAST_ID: Cell<u128> = Cell::new(u128::from_le_bytes(random())));
        LAST_ID.set(LAST_ID.get().wrapping_add(1));
        let id: [u8; ID] = *LAST_ID.get().to_le_bytes().first_chunk().expect("it is longer");

        let mut bytes = [0; LENGTH];
        bytes[..ID].copy_from_slice(&id);
        let (sealed, tag) = bytes[ID..].split_at_mut(SEALED);
        sealed[..CHARGE].copy_from_slice(&receipt.into_bytes());
        sealed[CHARGE..].copy_from_slice([mark.windows, mark.whole].as_flattened());
        let made =
            self.cipher.seal_in_place_separate_tag(Nonce::assume_unique_for_key(id), Aad::from(rule), sealed);
        tag.copy_from_slice(made.expect("it is short").as_ref());

        let mut text = [0; LENGTH / 3 * 4];
        BASE64.encode_slice(bytes, &mut text).expect("it fits");
        out.extend_from_slice(rule.as_bytes());
        out.push(b'.');
        out.extend_from_slice(&text);
    }

    fn read<'a>(&self, text: &'a [u8]) -> Option<(&'a [u8], [u8; ID], Receipt, PolicyMark)> {
        let (rule, text) = text.split_at(memchr::memrchr(b'.', text)?);
        let mut bytes: [u8; LENGTH] = BASE64.decode(&text[1..]).ok()?.try_into().ok()?;
        let (id, rest) = bytes.split_first_chunk_mut::<ID>()?;
        let sealed =
            self.cipher.open_in_place(Nonce::assume_unique_for_key(*id), Aad::from(rule), rest).ok()?;
        let (charge, mark) = sealed.split_first_chunk()?;
        let mark = PolicyMark { windows: *mark.first_chunk()?, whole: *mark.last_chunk()? };
        Some((rule, *id, Receipt::from_bytes(*charge), mark))
    }
}

impl Server {
    /// Gives back up to `amount` of a receipt's charge, and returns how much that was.
    /// It is 0 for a receipt that is spent or too old, or whose rule has lost its windows.
    pub async fn refund(&self, live: &Live, text: &[u8], amount: u64) -> Result<u64, Fault> {
        let (name, id, receipt, mark) = self.receipts.read(text).ok_or_else(|| {
            Fault::Request("this receipt is damaged, or is from another store or before a restart".to_owned())
        })?;
        let Ok(rule) = live.find(Some(name)) else { return Ok(0) };
        let marks = || live.extras[rule].policies.iter().map(|(_, mark)| mark);
        let policy = marks()
            .position(|own| *own == mark)
            .or_else(|| marks().position(|own| own.windows == mark.windows));
        let Some(policy) = policy else { return Ok(0) };
        let limiter = live.limiters.get(rule, policy);

        // No limit refunds a charge that is older than its window, so the id need last no longer.
        let window = limiter.policy().limits().iter().map(Limit::window).max().unwrap_or_default();
        let once = Limit::new(1, window).expect("a limit already has this window");
        let refunded = async {
            let is_first = self.receipts.spent.with_policy(once.into()).check(id).await?.is_allowed();
            if is_first { limiter.refund(receipt, amount).await } else { Ok(0) }
        };
        refunded.await.map_err(|error| self.store_fault(error))
    }
}
