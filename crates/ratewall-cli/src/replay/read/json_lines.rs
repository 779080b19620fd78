//! JSON Lines. A nested field is named by its path, as in `request.client_ip`.

use std::borrow::Cow;
use std::fmt;

use indexmap::IndexMap;
use serde::Deserializer;
use serde::de::{DeserializeSeed, Error, IgnoredAny, MapAccess, SeqAccess, Visitor};
use serde_json::Value;
use serde_json::value::RawValue;

use super::fields::{Fields, Row, Uses};
use super::problem::Problem;
use super::wrapper::drop_colours;

/// Strangers choose the names of headers, so only this many are remembered in each object.
const MAX_REMEMBERED: usize = 1000;

/// A field that has been met before, so that its name need not be looked up again.
#[derive(Default)]
pub struct Field {
    /// With a dot at the end, unless it is the whole line.
    path: String,
    uses: Uses,
    holds_needed_fields: bool,
    members: IndexMap<Box<str>, Field, foldhash::fast::RandomState>,
}

impl Field {
    pub fn split(&mut self, line: &[u8], fields: &Fields, row: &mut Row) -> Result<(), Problem> {
        // nginx copies a request's bytes into its JSON, whether or not they are UTF-8.
        let line = str::from_utf8(line).map_or_else(|_| String::from_utf8_lossy(line), Cow::Borrowed);
        let mut json = serde_json::Deserializer::from_str(&line);
        let read = json.deserialize_map(Reader { field: self, fields, row }).and_then(|()| json.end());
        read.map_err(|error| {
            Problem::Unreadable(if error.is_eof() { "the JSON is cut short" } else { "not a JSON object" })
        })
    }

    /// The place of a member. Lines mostly repeat their order, so `expected` is tried first.
    fn place_of(&mut self, name: &str, expected: usize, fields: &Fields) -> usize {
        if self.members.get_index(expected).is_some_and(|(known, _)| **known == *name) {
            return expected;
        }
        self.members.get_index_of(name).unwrap_or_else(|| {
            let path = format!("{}{name}", self.path);
            let (uses, holds_needed_fields) = (fields.uses(&path), fields.lies_within(&path));
            self.members.truncate(MAX_REMEMBERED);
            self.members
                .insert_full(
                    name.into(),
                    Self { path: path + ".", uses, holds_needed_fields, ..Self::default() },
                )
                .0
        })
    }
}

pub fn is_object(line: &[u8]) -> bool {
    line.starts_with(b"{") && serde_json::from_str::<IgnoredAny>(&String::from_utf8_lossy(line)).is_ok()
}

/// The paths of a line's fields, or `None` if it is not an object.
pub fn names(line: &[u8]) -> Option<Vec<String>> {
    fn paths((name, value): (String, Value)) -> Vec<String> {
        let Value::Object(members) = value else { return vec![name] };
        members.into_iter().flat_map(paths).map(|path| format!("{name:.200}.{path}")).collect()
    }
    let object: serde_json::Map<_, _> = serde_json::from_str(&String::from_utf8_lossy(line)).ok()?;
    Some(object.into_iter().flat_map(paths).collect())
}

/// A value as text. A number keeps its digits, which a float would not, and a header's values are joined.
fn text_of(value: &RawValue) -> serde_json::Result<Cow<'_, [u8]>> {
    let json = value.get();
    // JSON writes a colour code as `\u001b`, which is not seen until the string is decoded.
    let plain = |text: String| {
        let mut text = text.into_bytes();
        drop_colours(&mut text);
        Cow::Owned(text)
    };
    Ok(match json.as_bytes() {
        b"null" | [b'{', ..] => Cow::default(),
        [b'"', inner @ .., _] if !inner.contains(&b'\\') => inner.into(),
        [b'"', ..] => plain(serde_json::from_str(json)?),
        [b'[', ..] => serde_json::from_str::<Vec<String>>(json)
            .map_or(json.as_bytes().into(), |all| plain(all.join(", "))),
        other => other.into(),
    })
}

/// Reads the line, or a field that may be an object with needed fields in it.
struct Reader<'a> {
    field: &'a mut Field,
    fields: &'a Fields,
    row: &'a mut Row,
}

#[derive(serde::Deserialize)]
struct Name<'a>(#[serde(borrow)] Cow<'a, str>);

impl<'de> DeserializeSeed<'de> for Reader<'_> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, json: D) -> Result<(), D::Error> {
        json.deserialize_any(self)
    }
}

macro_rules! ignore {
    ($($visit:ident($($type:ty)?)),*) => {$(
        fn $visit<E>(self $(, _: $type)?) -> Result<(), E> {
            Ok(())
        }
    )*};
}

impl<'de> Visitor<'de> for Reader<'_> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut members: A) -> Result<(), A::Error> {
        let mut expected = 0;
        while let Some(Name(name)) = members.next_key()? {
            let place = self.field.place_of(&name, expected, self.fields);
            let field = &mut self.field.members[place];
            expected = place + 1;
            if field.holds_needed_fields {
                members.next_value_seed(Reader { field, fields: self.fields, row: self.row })?;
            } else if field.uses.is_empty() {
                members.next_value::<IgnoredAny>()?;
            } else {
                self.row.set(&field.uses, &text_of(members.next_value()?).map_err(Error::custom)?);
            }
        }
        Ok(())
    }

    /// `request` is an object to Caddy, and the request line to nginx.
    fn visit_str<E>(self, text: &str) -> Result<(), E> {
        self.row.set(&self.field.uses, text.as_bytes());
        Ok(())
    }

    fn visit_seq<A: SeqAccess<'de>>(self, items: A) -> Result<(), A::Error> {
        IgnoredAny.visit_seq(items).map(drop)
    }

    ignore!(visit_unit(), visit_bool(bool), visit_u64(u64), visit_i64(i64), visit_f64(f64));
}
