//! Sizes as people type them.

use super::{
    reason::{Reason, Refusal},
    size::{Quantity, Size, split_number},
};

/// What a request's `size` says.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Typed {
    Absolute(Amount),
    Add(Amount),
    /// Millionths of a percent.
    Percent(u64),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Amount {
    pub size: Size,
    /// Typed in powers of 1000, which is less than people expect.
    pub decimal: bool,
}

impl Typed {
    pub fn parse(text: &str) -> Result<Self, Refusal> {
        Self::read(text.trim()).map_err(|hint| {
            Refusal::new(Reason::InvalidSize, format!("size {text:?} {hint}")).with("size", text)
        })
    }

    fn read(text: &str) -> Result<Self, String> {
        if text.is_empty() {
            return Err("is empty; give a size such as 150Gi, +20Gi or +25%".into());
        }
        if text.contains(',') {
            return Err(
                "has a comma, which could mean either 1.5 or 1500; use a point or no separator".into()
            );
        }
        if text.starts_with('-') {
            return Err("is negative, and volumes only grow; give a size such as 150Gi or +20Gi".into());
        }
        let (relative, rest) = text.strip_prefix('+').map_or((false, text), |rest| (true, rest.trim_start()));
        let (number, unit) = split_number(rest);
        match (relative, unit.trim_start()) {
            _ if number.is_empty() => Err(NOT_A_SIZE.into()),
            (true, "%") => {
                match Quantity::parse(&format!("{number}M")).map(|value| u64::try_from(value.ceil)) {
                    None => Err(NOT_A_SIZE.into()),
                    Some(Ok(0)) => Err(ZERO.into()),
                    Some(Ok(millionths)) => Ok(Self::Percent(millionths)),
                    Some(Err(_)) => Err(OVERFLOW.into()),
                }
            }
            (false, "%") => {
                Err(format!("is a percentage without a sign; write +{number}% to grow by that much"))
            }
            (true, unit) => Amount::read(number, unit).map(Self::Add),
            (false, unit) => Amount::read(number, unit).map(Self::Absolute),
        }
    }

    pub fn is_relative(self) -> bool {
        !matches!(self, Self::Absolute(_))
    }

    /// The absolute size, given the largest capacity.
    pub fn resolve(self, base: Size) -> Result<Size, Refusal> {
        let base = u128::from(base);
        let bytes = match self {
            Self::Absolute(amount) => amount.size.into(),
            Self::Add(amount) => typeable(base + u128::from(amount.size)),
            Self::Percent(millionths) => (base + (base * u128::from(millionths)).div_ceil(100_000_000))
                .next_multiple_of(Size::GI.into()),
        };
        if bytes > Size::MAX.into() {
            return Err(Refusal::new(Reason::InvalidSize, format!("the size {OVERFLOW}")));
        }
        Ok(Size::from_bytes(bytes))
    }
}

/// Rounds a sum up to a size that a person would type, since it ends up in manifests.
fn typeable(bytes: u128) -> u128 {
    let (mi, gi) = (u128::from(Size::MI), u128::from(Size::GI));
    let is_short = |unit: u128| bytes.is_multiple_of(unit) && bytes / unit < 10_000;
    if bytes.is_multiple_of(1_000_000_000) || is_short(1_000_000) || is_short(mi) {
        bytes
    } else {
        bytes.next_multiple_of(if bytes < gi { mi } else { gi })
    }
}

const NOT_A_SIZE: &str =
    "is not a size; write a number and a unit, such as 150Gi, 1.5Ti, 500G, +20Gi or +25%";
const ZERO: &str = "is zero; give a size such as 150Gi or +20Gi";
const OVERFLOW: &str = "is more than Kubernetes can count (8Ei); check the number and the unit";

impl Amount {
    fn read(number: &str, unit: &str) -> Result<Self, String> {
        let suffix = suffix(unit);
        let quantity = Quantity::parse(&format!("{number}{suffix}")).ok_or(NOT_A_SIZE)?;
        if quantity.ceil == 0 {
            return Err(ZERO.into());
        }
        // No disk is under 1Mi, so a smaller count of bytes is a forgotten unit.
        let tiny = quantity.ceil < Size::MI.into();
        if tiny && unit.is_empty() {
            return Err(format!("has no unit and would mean {number} bytes; did you mean {number}Gi?"));
        }
        if tiny && matches!(unit, "m" | "u" | "n") {
            return Err(format!("is in fractions of a byte; did you mean {number}Mi or {number}Gi?"));
        }
        let unit = if quantity.fractional { Size::MI.into() } else { 1 };
        let bytes = quantity.ceil.checked_next_multiple_of(unit).filter(|&bytes| bytes <= Size::MAX.into());
        let decimal = matches!(suffix.as_str(), "k" | "M" | "G" | "T" | "P" | "E");
        Ok(Self { size: Size::from_bytes(bytes.ok_or(OVERFLOW)?), decimal })
    }
}

/// The Kubernetes suffix for a unit in any letter case, with or without a `B`.
fn suffix(unit: &str) -> String {
    let lower = unit.to_ascii_lowercase();
    match *lower.as_bytes() {
        // Here Kubernetes has a meaning of its own: milli, and an exponent without its digits.
        _ if matches!(unit, "m" | "e") => unit.to_owned(),
        [b'k'] | [b'k', b'b'] => "k".to_owned(),
        [prefix] | [prefix, b'b'] if b"mgtpe".contains(&prefix) => {
            char::from(prefix.to_ascii_uppercase()).into()
        }
        [prefix, b'i'] | [prefix, b'i', b'b'] => format!("{}i", char::from(prefix.to_ascii_uppercase())),
        _ => unit.to_owned(),
    }
}

/// Reads a flag's value, which cannot be relative.
pub fn absolute(text: &str) -> Result<Size, String> {
    match Typed::parse(text) {
        Ok(Typed::Absolute(amount)) => Ok(amount.size),
        Ok(_) => Err("give an absolute size, such as 500Gi".into()),
        Err(refusal) => Err(refusal.message),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn from_10gi(text: &str) -> Result<String, String> {
        let size = Typed::parse(text).and_then(|typed| typed.resolve(Size::from_gib(10)));
        size.map(|size| size.to_string()).map_err(|refusal| refusal.message)
    }

    #[test]
    fn common_spellings_mean_what_people_expect() {
        for (expected, spellings) in [
            ("150Gi", &["150Gi", "150GiB", "150 Gi", "150gi", " 150GIB ", "161061273600"][..]),
            ("150G", &["150G", "150GB", "150gb", "150g", "150e9"]),
            ("30Gi", &["+20Gi", "+ 20 GiB", "+200%"]),
            ("13Gi", &["+25%", "+ 25 %", "+20.5%"]),
            ("1127Mi", &["1.1Gi", "1181116006400m"]),
        ] {
            for text in spellings {
                assert_eq!(from_10gi(text).as_deref(), Ok(expected), "{text}");
            }
        }
    }

    #[test]
    fn a_sum_ends_on_a_size_that_a_person_would_type() {
        for (base, added, expected) in [
            ("20Gi", "+10G", "30Gi"),
            ("50G", "+10Gi", "57Gi"),
            ("50G", "+10G", "60G"),
            ("20Gi", "+500Mi", "21Gi"),
            ("1Gi", "+512Mi", "1536Mi"),
            ("100Mi", "+100M", "196Mi"),
            ("1Ti", "+1T", "1956Gi"),
        ] {
            let sum = Typed::parse(added).unwrap().resolve(absolute(base).unwrap()).unwrap();
            assert_eq!(sum.to_string(), expected, "{base} {added}");
        }
    }

    #[test]
    fn a_likely_slip_is_refused_with_a_hint() {
        for (text, hint) in [
            ("150", "did you mean 150Gi"),
            ("+20", "did you mean 20Gi"),
            ("500m", "did you mean 500Mi"),
            ("1,5Gi", "comma"),
            ("0Gi", "zero"),
            ("+0%", "zero"),
            ("-5Gi", "negative"),
            ("25%", "+25%"),
            ("8Ei", "more than Kubernetes can count"),
            ("+1e40", "more than Kubernetes can count"),
            ("+999999999999%", "more than Kubernetes can count"),
            ("", "empty"),
            ("Gi", "not a size"),
            ("++1Gi", "not a size"),
            ("+-1Gi", "not a size"),
            ("1e", "not a size"),
            ("十Gi", "not a size"),
        ] {
            let message = from_10gi(text).unwrap_err();
            assert!(message.contains(hint), "{text}: {message}");
        }
    }
}
