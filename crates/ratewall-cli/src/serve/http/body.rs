//! Reads the JSON body of a verb, in one pass. No error quotes a value, which may be a key.

use std::borrow::Cow;
use std::fmt;

use itertools::Itertools;
use serde::de::{Deserialize, Deserializer, Error, MapAccess, SeqAccess, Visitor};
use serde_json::value::RawValue;

use crate::serve::core::{DecideError, KeyText, MAX_LIST};

/// Up to here a float holds every whole number exactly.
const MAX_EXACT_FLOAT: f64 = (1_u64 << 53) as f64;

/// A body, or one entry of its list. A field that is `null` is left out.
pub struct Fields<'a>(Vec<(Cow<'a, str>, Value<'a>)>);

pub enum Value<'a> {
    Text(Cow<'a, str>),
    Whole(u64),
    /// That of `key`, whose meaning depends on the rule.
    Key(&'a RawValue),
    List(Vec<Value<'a>>),
    Object(Fields<'a>),
    Null,
    /// One that no field takes, such as `true` or `-1`.
    Other,
}

impl<'a> Value<'a> {
    #[inline]
    pub fn parse(bytes: &'a [u8]) -> Result<Self, DecideError> {
        let text = str::from_utf8(bytes).map_err(|_| DecideError::bad_input("the body is not UTF-8"))?;
        let text = text.strip_prefix('\u{feff}').unwrap_or(text);
        if !text.trim_ascii_start().starts_with('{') {
            return Ok(Self::Other);
        }
        serde_json::from_str(text).map_err(|error| DecideError::BadInput(format!("malformed JSON: {error}")))
    }

    #[inline]
    pub fn fields(&self) -> Result<&Fields<'a>, DecideError> {
        match self {
            Self::Object(fields) => Ok(fields),
            _ => Err(DecideError::bad_input(r#"this must be a JSON object, such as {"key":"alice"}"#)),
        }
    }
}

impl<'a> Fields<'a> {
    /// Refuses a field that is repeated or is not one of these, since it would silently do nothing.
    #[inline]
    pub fn has_only(&self, allowed: impl Iterator<Item = &'static str> + Clone) -> Result<(), DecideError> {
        let mut seen = 0_u32;
        for (name, _) in &self.0 {
            match allowed.clone().position(|own| own == name) {
                Some(position) if seen >> position & 1 == 0 => seen |= 1 << position,
                Some(_) => return Err(DecideError::bad_input(format_args!("duplicate field `{name}`"))),
                None => {
                    let expected = allowed.format("`, `");
                    let message = format!("unknown field `{name:.64}`, expected one of `{expected}`");
                    return Err(DecideError::BadInput(message));
                }
            }
        }
        Ok(())
    }

    /// Inlined, the comparison with a constant name needs no call.
    #[inline(always)]
    fn get(&self, name: &str) -> Option<&Value<'a>> {
        for (own, value) in &self.0 {
            if own == name {
                return Some(value);
            }
        }
        None
    }

    #[inline]
    pub fn key(&self) -> KeyText<'a> {
        if let Some(Value::Key(json)) = self.get("key") { KeyText::Json(json) } else { KeyText::Missing }
    }

    #[inline(always)]
    pub fn text(&self, name: &str) -> Result<Option<&[u8]>, DecideError> {
        match self.get(name) {
            None => Ok(None),
            Some(Value::Text(text)) => Ok(Some(text.as_bytes())),
            Some(_) => Err(wrong_type(name, &"a string")),
        }
    }

    #[inline(always)]
    pub fn number(&self, name: &str) -> Result<Option<u64>, DecideError> {
        match self.get(name) {
            None => Ok(None),
            Some(Value::Whole(number)) => Ok(Some(*number)),
            Some(_) => Err(wrong_type(name, &format_args!("a whole number from 0 to {}", u64::MAX))),
        }
    }

    #[inline]
    pub fn list(&self, name: &str) -> Result<Option<&[Value<'a>]>, DecideError> {
        match self.get(name) {
            None => Ok(None),
            Some(Value::List(entries)) if (1..=MAX_LIST).contains(&entries.len()) => Ok(Some(entries)),
            Some(Value::List(entries)) => Err(DecideError::BadInput(format!(
                "{name:?} holds 1 to {MAX_LIST} entries, not {}",
                entries.len()
            ))),
            Some(_) => Err(wrong_type(name, &"a list")),
        }
    }
}

#[cold]
fn wrong_type(name: &str, wanted: &dyn fmt::Display) -> DecideError {
    DecideError::BadInput(format!("the {name} must be {wanted}"))
}

impl<'a> Deserialize<'a> for Value<'a> {
    #[inline]
    fn deserialize<D: Deserializer<'a>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(AnyValue)
    }
}

struct AnyValue;

impl<'a> Visitor<'a> for AnyValue {
    type Value = Value<'a>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("any JSON")
    }

    fn visit_borrowed_str<E: Error>(self, text: &'a str) -> Result<Value<'a>, E> {
        Ok(Value::Text(text.into()))
    }

    fn visit_str<E: Error>(self, text: &str) -> Result<Value<'a>, E> {
        Ok(Value::Text(text.to_owned().into()))
    }

    fn visit_u64<E: Error>(self, number: u64) -> Result<Value<'a>, E> {
        Ok(Value::Whole(number))
    }

    /// Some languages write every number with a fraction.
    fn visit_f64<E: Error>(self, number: f64) -> Result<Value<'a>, E> {
        let is_whole = number.fract() == 0.0 && (0.0..=MAX_EXACT_FLOAT).contains(&number);
        Ok(if is_whole { Value::Whole(number as u64) } else { Value::Other })
    }

    fn visit_i64<E: Error>(self, _negative: i64) -> Result<Value<'a>, E> {
        Ok(Value::Other)
    }

    fn visit_bool<E: Error>(self, _: bool) -> Result<Value<'a>, E> {
        Ok(Value::Other)
    }

    fn visit_unit<E: Error>(self) -> Result<Value<'a>, E> {
        Ok(Value::Null)
    }

    fn visit_seq<A: SeqAccess<'a>>(self, mut list: A) -> Result<Value<'a>, A::Error> {
        let mut entries = Vec::with_capacity(16);
        while let Some(entry) = list.next_element()? {
            entries.push(entry);
        }
        Ok(Value::List(entries))
    }

    fn visit_map<A: MapAccess<'a>>(self, mut object: A) -> Result<Value<'a>, A::Error> {
        let mut fields = Vec::with_capacity(4);
        while let Some(Value::Text(name)) = object.next_key()? {
            let value = match &*name {
                "key" => object.next_value::<Option<_>>()?.map_or(Value::Null, Value::Key),
                _ => object.next_value()?,
            };
            if !matches!(value, Value::Null) {
                fields.push((name, value));
            }
        }
        Ok(Value::Object(Fields(fields)))
    }
}
