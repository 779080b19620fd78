//! Keys: who is asking, and how that is written down.

use std::borrow::Cow;
use std::hash::Hasher;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};
use std::num::NonZeroU8;
use std::sync::Arc;

use siphasher::sip128::{Hasher128, SipHasher13};

/// Anything that usage can be counted by: text, bytes, integers, addresses and tuples of them.
///
/// Parts never run together, and kinds never mix: `("a_b", "c")` is not `("a", "b_c")`, and
/// the text `"1.2.3.4"` is not that address. Text and bytes are one kind, and so are integers
/// of every width. An IPv4-mapped IPv6 address is the IPv4 address.
///
/// Implement it for your own type by encoding its fields in turn:
///
/// ```
/// use ratewall::{Key, KeyEncoder, Limit, Limiter};
///
/// struct Member { tenant: u64, name: String }
///
/// impl Key for Member {
///     fn encode(&self, encoder: &mut KeyEncoder<'_>) {
///         (self.tenant, &self.name).encode(encoder);
///     }
/// }
///
/// let limiter = Limiter::new(Limit::per_minute(1).into());
/// assert!(limiter.check(Member { tenant: 7, name: "alice".into() }).is_allowed());
/// assert!(!limiter.check((7, "alice")).is_allowed());
/// ```
pub trait Key {
    /// Writes the key's parts. Equal keys must write the same parts each time.
    fn encode(&self, encoder: &mut KeyEncoder<'_>);
}

/// Receives the parts of a [`Key`].
pub struct KeyEncoder<'a>(Sink<'a>);

enum Sink<'a> {
    Empty,
    Short(StoredKey),
    Long,
    Stream(&'a mut dyn FnMut(&[u8])),
}

/// These numbers are part of the encoding, which no release may change.
#[derive(Clone, Copy)]
enum Kind {
    Bytes = 1,
    Unsigned = 2,
    Negative = 3,
    Address = 4,
}

impl KeyEncoder<'_> {
    #[inline]
    fn part(&mut self, kind: Kind, bytes: &[u8]) {
        match &mut self.0 {
            Sink::Empty if bytes.len() <= 16 => {
                let shape = bytes.len() as u8 * 4 + kind as u8;
                self.0 = Sink::Short(StoredKey::from_parts(short_words(bytes), shape));
            }
            Sink::Stream(write) => {
                write(&((bytes.len() as u64) << 8 | kind as u64).to_le_bytes());
                write(bytes);
            }
            _ => self.0 = Sink::Long,
        }
    }
}

/// Packs up to 16 bytes with two overlapping loads, which beats a copy of unknown
/// length. With the length beside them the words tell any two inputs apart.
#[inline]
fn short_words(bytes: &[u8]) -> [u64; 2] {
    if let (Some(first), Some(last)) = (bytes.first_chunk(), bytes.last_chunk()) {
        [u64::from_le_bytes(*first), u64::from_le_bytes(*last)]
    } else if let (Some(first), Some(last)) = (bytes.first_chunk(), bytes.last_chunk()) {
        [u32::from_le_bytes(*first).into(), u32::from_le_bytes(*last).into()]
    } else {
        [bytes.iter().fold(0, |word, &byte| word << 8 | u64::from(byte)), 0]
    }
}

/// Passes the key's encoding to `write`, piece by piece. Each part is its kind
/// (1 byte), its length (7 bytes, little-endian) and its bytes.
#[inline]
pub(crate) fn stream(key: &(impl Key + ?Sized), mut write: impl FnMut(&[u8])) {
    key.encode(&mut KeyEncoder(Sink::Stream(&mut write)));
}

#[inline]
fn siphash(key: &(impl Key + ?Sized), secret: [u64; 2]) -> [u64; 2] {
    let mut hasher = SipHasher13::new_with_keys(secret[0], secret[1]);
    stream(key, |bytes| hasher.write(bytes));
    let digest = hasher.finish128();
    [digest.h1, digest.h2]
}

/// The number that shifts a key's staggered windows; the same in every process and release.
pub(crate) fn stagger(key: &(impl Key + ?Sized)) -> u64 {
    siphash(key, [0, 0])[0]
}

/// A key at a fixed size: itself if it is one part of up to 16 bytes, otherwise a 128-bit digest.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct StoredKey {
    pub(crate) words: [u64; 2],
    /// The kind and length of a short key, from 1 to 68, or `DIGEST`.
    pub(crate) shape: NonZeroU8,
}

impl StoredKey {
    const DIGEST: u8 = u8::MAX;

    /// `secret` keys the digest, so that nobody can search for two keys that share one.
    #[inline]
    pub(crate) fn new(key: &(impl Key + ?Sized), secret: &[u64; 2]) -> Self {
        let mut encoder = KeyEncoder(Sink::Empty);
        key.encode(&mut encoder);
        match encoder.0 {
            Sink::Short(short) => short,
            _ => Self::digest(siphash(key, *secret)),
        }
    }

    pub(crate) fn digest(words: [u64; 2]) -> Self {
        Self::from_parts(words, Self::DIGEST)
    }

    #[inline]
    pub(crate) fn from_parts(words: [u64; 2], shape: u8) -> Self {
        Self { words, shape: NonZeroU8::new(shape).unwrap_or(NonZeroU8::MIN) }
    }
}

/// Implements `Key` for each type by the expression after it.
macro_rules! keys {
    ($(<$($generic:ident),*> $($type:ty),+ => |$key:ident, $encoder:ident| $body:expr;)*) => {
        $(keys!(@each [$($generic),*] $key $encoder $body; $($type),+);)*
    };
    (@each $generics:tt $key:ident $encoder:ident $body:expr; $($type:ty),+) => {
        $(keys!(@one $generics $key $encoder $body; $type);)+
    };
    (@one [$($generic:ident),*] $key:ident $encoder:ident $body:expr; $type:ty) => {
        impl<$($generic: Key + ?Sized),*> Key for $type {
            #[inline]
            fn encode(&self, $encoder: &mut KeyEncoder<'_>) {
                let $key = self;
                $body
            }
        }
    };
}

keys! {
    <> [u8], Vec<u8> => |bytes, encoder| encoder.part(Kind::Bytes, bytes);
    <> str, String, Cow<'_, str> => |text, encoder| text.as_bytes().encode(encoder);
    <> u64 => |number, encoder| encoder.part(Kind::Unsigned, &number.to_le_bytes());
    <> u8, u16, u32, usize => |number, encoder| (*number as u64).encode(encoder);
    <> u128 => |number, encoder| match u64::try_from(*number) {
        Ok(small) => small.encode(encoder),
        Err(_) => encoder.part(Kind::Unsigned, &number.to_le_bytes()),
    };
    <> i64 => |number, encoder| {
        encoder.part(if *number < 0 { Kind::Negative } else { Kind::Unsigned }, &number.to_le_bytes())
    };
    <> i8, i16, i32, isize => |number, encoder| (*number as i64).encode(encoder);
    <> i128 => |number, encoder| match (u128::try_from(*number), i64::try_from(*number)) {
        (Ok(unsigned), _) => unsigned.encode(encoder),
        (_, Ok(small)) => small.encode(encoder),
        _ => encoder.part(Kind::Negative, &number.to_le_bytes()),
    };
    <> Ipv4Addr => |address, encoder| encoder.part(Kind::Address, &address.octets());
    <> Ipv6Addr => |address, encoder| match address.to_ipv4_mapped() {
        Some(v4) => v4.encode(encoder),
        None => encoder.part(Kind::Address, &address.octets()),
    };
    <> IpAddr => |address, encoder| match address {
        IpAddr::V4(v4) => v4.encode(encoder),
        IpAddr::V6(v6) => v6.encode(encoder),
    };
    <K> &K, Box<K>, Arc<K> => |pointer, encoder| (**pointer).encode(encoder);
}

impl<const N: usize> Key for [u8; N] {
    #[inline]
    fn encode(&self, encoder: &mut KeyEncoder<'_>) {
        self.as_slice().encode(encoder);
    }
}

macro_rules! tuple_keys {
    ($(($($part:ident $index:tt),*))*) => {$(
        impl<$($part: Key),*> Key for ($($part,)*) {
            #[inline]
            fn encode(&self, _encoder: &mut KeyEncoder<'_>) {
                $(self.$index.encode(_encoder);)*
            }
        }
    )*};
}

tuple_keys!(() (A 0) (A 0, B 1) (A 0, B 1, C 2) (A 0, B 1, C 2, D 3) (A 0, B 1, C 2, D 3, E 4));

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use super::*;

    fn encoded(key: impl Key) -> String {
        let mut hex = String::new();
        stream(&key, |bytes| hex.extend(bytes.iter().map(|byte| format!("{byte:02x}"))));
        hex
    }

    #[test]
    fn the_encoding_is_pinned() {
        assert_eq!(encoded("alice"), "0105000000000000616c696365");
        assert_eq!(encoded(""), "0100000000000000");
        assert_eq!(encoded(()), "");
        assert_eq!(encoded(258_u64), "02080000000000000201000000000000");
        assert_eq!(encoded(-2), "0308000000000000feffffffffffffff");
        assert_eq!(encoded(1_u128 << 64), "021000000000000000000000000000000100000000000000");
        assert_eq!(encoded(Ipv4Addr::new(192, 0, 2, 1)), "0404000000000000c0000201");
        assert_eq!(encoded(Ipv6Addr::LOCALHOST), "041000000000000000000000000000000000000000000001");
        assert_eq!(encoded(("a", "b")), "010100000000000061010100000000000062");
    }

    #[test]
    fn the_stagger_is_pinned() {
        assert_eq!(stagger("alice"), 16_069_488_873_144_991_872);
    }

    #[test]
    fn spellings_of_one_key_agree() {
        assert_eq!(encoded("ab"), encoded(b"ab"));
        assert_eq!([encoded(7_u16), encoded(7_i32), encoded(7_u128)], [(); 3].map(|()| encoded(7_u64)));
        assert_eq!([encoded(7_u8), encoded(7_i128)], [(); 2].map(|()| encoded(7)));
        assert_eq!([encoded(-7_i8), encoded(-7_isize), encoded(-7_i128)], [(); 3].map(|()| encoded(-7)));
        let v4 = Ipv4Addr::new(192, 0, 2, 1);
        assert_eq!(encoded(IpAddr::V6(v4.to_ipv6_mapped())), encoded(v4));
    }

    #[test]
    fn every_byte_and_the_length_tell_stored_keys_apart() {
        let mut seen = HashSet::new();
        for length in 0..40 {
            for changed in 0..=length {
                let bytes: Vec<u8> = (0..length).map(|index| u8::from(index == changed)).collect();
                assert!(seen.insert(StoredKey::new(&bytes, &[1, 2])), "{bytes:?}");
            }
        }
    }
}
