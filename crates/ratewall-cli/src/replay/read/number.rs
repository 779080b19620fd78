//! Decimal numbers, read exactly.

use super::problem::Problem;

/// `digits` × 10^`exponent`.
#[derive(Clone, Copy)]
pub struct Decimal {
    digits: u128,
    exponent: i32,
}

impl Decimal {
    /// Reads `12`, `12.5`, `12,5` or `1.25E+1`.
    pub fn parse(text: &[u8]) -> Option<Self> {
        let mut number = Self { digits: 0, exponent: 0 };
        let (mut has_point, mut has_digit) = (false, false);
        for (at, &byte) in text.iter().enumerate() {
            match byte {
                b'0'..=b'9' if number.digits < u128::MAX / 16 => {
                    number.digits = number.digits * 10 + u128::from(byte - b'0');
                    number.exponent -= i32::from(has_point);
                    has_digit = true;
                }
                b'.' | b',' if !has_point => has_point = true,
                b'e' | b'E' => {
                    number.exponent += i32::from(str::from_utf8(&text[at + 1..]).ok()?.parse::<i16>().ok()?);
                    break;
                }
                _ => return None,
            }
        }
        has_digit.then_some(number)
    }

    /// The whole part of this times 10^`power`, if it fits.
    pub fn scaled(self, power: i32) -> Option<u64> {
        let power = self.exponent + power;
        let factor = 10_u128.checked_pow(power.unsigned_abs());
        let whole = if power < 0 {
            factor.map_or(0, |factor| self.digits / factor)
        } else {
            self.digits.checked_mul(factor?)?
        };
        whole.try_into().ok()
    }

    fn is_whole(self) -> bool {
        self.exponent >= 0 || self.digits.is_multiple_of(10_u128.saturating_pow(self.exponent.unsigned_abs()))
    }
}

pub fn parse_cost(text: &[u8]) -> Result<u64, Problem> {
    if text == b"-" {
        return Ok(0);
    }
    if !text.iter().all(u8::is_ascii_digit)
        && let Ok(cost) = str::from_utf8(text)
        && has_thousands_separator(cost)
    {
        return Err(Problem::Ambiguous(format!(
            "the cost {cost:?} is ambiguous; write whole numbers, with no decimals or thousands separators"
        )));
    }
    let cost = Decimal::parse(text).filter(|cost| cost.is_whole()).and_then(|cost| cost.scaled(0));
    cost.ok_or(Problem::Unreadable(
        "the cost is not a whole number of 0 or more; --cost 1 counts requests instead",
    ))
}

/// As `1.000` may: it is one in some countries and a thousand in others.
fn has_thousands_separator(text: &str) -> bool {
    let groups: Vec<_> =
        text.split(|letter: char| letter.is_whitespace() || ",.'".contains(letter)).collect();
    let [first, rest @ ..] = groups.as_slice() else { return false };
    let is_group = |group: &&str| group.len() == 3 && group.bytes().all(|byte| byte.is_ascii_digit());
    !rest.is_empty() && matches!(first.parse(), Ok(1..=999_u16)) && rest.iter().all(is_group)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_cost_is_a_whole_number_however_it_is_written() {
        for text in ["4808", "4808.0", "4808,00", "4.808E+03", "04808", "48080e-1"] {
            assert_eq!(parse_cost(text.as_bytes()), Ok(4808), "{text}");
        }
        for text in ["-5", "1.5", "0.001", "NaN", "inf", "1e99", "e3", ".", "12 kB", "99999999999999999999"] {
            assert!(matches!(parse_cost(text.as_bytes()), Err(Problem::Unreadable(_))), "{text}");
        }
        for text in ["1.000", "4,808", "1 234 567", "1\u{a0}200"] {
            assert!(matches!(parse_cost(text.as_bytes()), Err(Problem::Ambiguous(_))), "{text}");
        }
    }
}
