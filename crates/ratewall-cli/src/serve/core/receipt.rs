//! Receipts as text, which only a server on the same store can make or read.
//!
//! A receipt is `RULE.` and then, in base64: an id, the sealed contents and the seal's tag. The contents are
//! the library's receipt, the policy's text and, if the check had an anchor, a zero byte and that time.
//! A check stores nothing for its receipt. Using the receipt spends the id, in the store.

use std::ops::Range;
use std::time::SystemTime;

use base64_simd::URL_SAFE_NO_PAD as BASE64;
use jiff::Timestamp;
use ratewall::Receipt;
use ring::aead::{Aad, MAX_TAG_LEN, NONCE_LEN, Nonce};
use smallvec::SmallVec;

use super::answer::Answer;
use super::secrets::Secrets;

const CHARGE: Range<usize> = NONCE_LEN..NONCE_LEN + 48;

/// Holds a receipt under any usual policy without allocating.
type Buffer = SmallVec<[u8; 160]>;

pub struct Receipts {
    pub(super) secrets: Secrets,
}

/// What a receipt says.
pub(super) struct Opened<'t> {
    pub rule: &'t [u8],
    pub id: u128,
    pub charge: Receipt,
    pub policy_text: Buffer,
    pub anchor: Option<SystemTime>,
}

impl Receipts {
    /// Appends the receipt if the check was charged, and says whether it was.
    /// A receipt is ASCII letters, digits, `-`, `_` and `.`.
    #[inline]
    pub fn write(&self, Answer { terms, decision }: &mut Answer<'_>, out: &mut Vec<u8>) -> bool {
        let Some(charge) = decision.take_receipt() else { return false };
        let (under, id) = (&*terms.under, terms.under.rule.next_receipt_id());
        let mut bytes = Buffer::from_buf_and_len([0; _], CHARGE.end);
        bytes[..NONCE_LEN].copy_from_slice(&id);
        bytes[CHARGE].copy_from_slice(&charge.into_bytes());
        // A settle may charge more, so it needs the policy and anchor that the check had, whatever the rules are by then.
        bytes.extend_from_slice(&under.policy_text);
        if let Some(anchor) = terms.anchor.and_then(|time| Timestamp::try_from(time).ok()) {
            bytes.push(0);
            bytes.extend_from_slice(&anchor.as_microsecond().to_le_bytes());
        }
        let (nonce, rule) = (Nonce::assume_unique_for_key(id), under.rule.name.as_bytes());
        let contents = &mut bytes[NONCE_LEN..];
        let tag = self
            .secrets
            .seal_with(|cipher| cipher.seal_in_place_separate_tag(nonce, Aad::from(rule), contents));
        bytes.extend_from_slice(tag.expect("it is short").as_ref());

        out.extend_from_slice(rule);
        out.push(b'.');
        BASE64.encode_append(&bytes, out);
        true
    }

    /// `None` if the receipt is damaged or forged, or was sealed with a secret that this server lacks.
    pub(super) fn open<'t>(&self, text: &'t [u8]) -> Option<Opened<'t>> {
        let (rule, encoded) = text.split_at(memchr::memrchr(b'.', text)?);
        let bytes = BASE64.decode_to_vec(&encoded[1..]).ok()?;
        let (id, sealed) = bytes.split_first_chunk::<NONCE_LEN>()?;
        let contents = self.secrets.open_with(|cipher| {
            let mut contents = Buffer::from_slice(sealed);
            cipher.open_in_place(Nonce::assume_unique_for_key(*id), Aad::from(rule), &mut contents).ok()?;
            contents.truncate(sealed.len() - MAX_TAG_LEN);
            Some(contents)
        })?;
        let (charge, rest) = contents.split_first_chunk()?;
        let (policy_text, anchor) = rest.split_at(memchr::memchr(0, rest).unwrap_or(rest.len()));
        let anchor =
            anchor.last_chunk().map(|&micros| Timestamp::from_microsecond(i64::from_le_bytes(micros)));
        Some(Opened {
            rule,
            id: id.iter().fold(0, |id, &byte| id << 8 | u128::from(byte)),
            charge: Receipt::from_bytes(*charge),
            policy_text: Buffer::from_slice(policy_text),
            anchor: anchor.and_then(|time| time.and_then(SystemTime::try_from).ok()),
        })
    }
}
