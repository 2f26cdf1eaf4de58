//! A number of bytes, and the Kubernetes quantities that spell one.

use std::fmt;

use serde::{Deserialize, Serialize};

const BINARY: [(&str, u32); 6] = [("Ei", 60), ("Pi", 50), ("Ti", 40), ("Gi", 30), ("Mi", 20), ("Ki", 10)];
const DECIMAL: [(&str, i32); 9] =
    [("E", 18), ("P", 15), ("T", 12), ("G", 9), ("M", 6), ("k", 3), ("m", -3), ("u", -6), ("n", -9)];

/// Bytes, at most `i64::MAX` as in Kubernetes. Displays as a quantity that loses nothing.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Size(u64);

impl Size {
    pub const ZERO: Self = Self(0);
    pub const MI: Self = Self(1 << 20);
    pub const GI: Self = Self(1 << 30);
    pub const MAX: Self = Self(i64::MAX as u64);

    /// Saturates at [`Size::MAX`].
    pub fn from_bytes(bytes: u128) -> Self {
        Self(bytes.min(Self::MAX.0.into()) as u64)
    }

    pub fn from_gib(gib: u64) -> Self {
        Self::from_bytes(u128::from(gib) << 30)
    }

    /// Reads a quantity from a Kubernetes object as Kubernetes does: rounded up, capped, never negative.
    pub fn from_quantity(text: &str) -> Option<Self> {
        let quantity = Quantity::parse(text.trim())?;
        Some(if quantity.negative { Self::ZERO } else { Self::from_bytes(quantity.ceil) })
    }

    pub fn bytes(self) -> i64 {
        i64::try_from(self.0).unwrap_or(i64::MAX)
    }

    /// Whole GiB, rounded up, as EBS counts.
    pub fn gib(self) -> u64 {
        self.0.div_ceil(Self::GI.0)
    }

    pub fn round_up(self, unit: Self) -> Self {
        let unit = unit.0.max(1);
        Self::from_bytes(u128::from(self.0.div_ceil(unit)) * u128::from(unit))
    }

    /// The smallest whole Gi that is larger.
    pub fn next_gi(self) -> Self {
        Self::from_gib(self.0 / Self::GI.0 + 1)
    }

    pub fn plus(self, other: Self) -> Self {
        Self::from_bytes(u128::from(self) + u128::from(other))
    }

    /// Zero if `other` is larger.
    pub fn minus(self, other: Self) -> Self {
        Self(self.0.saturating_sub(other.0))
    }

    /// The size in Gi, for messages that compare two sizes: `465.66Gi`.
    pub fn in_gi(self) -> String {
        if self.0.is_multiple_of(Self::GI.0) {
            format!("{}Gi", self.gib())
        } else {
            format!("{:.2}Gi", self.0 as f64 / Self::GI.0 as f64)
        }
    }
}

impl From<Size> for u128 {
    fn from(size: Size) -> Self {
        size.0.into()
    }
}

impl std::iter::Sum for Size {
    fn sum<I: Iterator<Item = Self>>(sizes: I) -> Self {
        sizes.fold(Self::ZERO, Self::plus)
    }
}

impl fmt::Display for Size {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let binary = BINARY.iter().map(|&(suffix, shift)| (suffix, 1 << shift));
        let decimal =
            DECIMAL.iter().filter_map(|&(suffix, power)| Some((suffix, 10u64.pow(power.try_into().ok()?))));
        let whole = binary.chain(decimal).filter(|&(_, unit)| self.0 >= unit && self.0.is_multiple_of(unit));
        match whole.max_by_key(|&(_, unit)| unit) {
            Some((suffix, unit)) => write!(f, "{}{suffix}", self.0 / unit),
            None => write!(f, "{}", self.0),
        }
    }
}

/// The value of a quantity, exact enough to round either way.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Quantity {
    pub negative: bool,
    /// The magnitude rounded up to a whole number. Saturates.
    pub ceil: u128,
    /// Whether `ceil` had to round.
    pub fractional: bool,
}

impl Quantity {
    pub fn parse(text: &str) -> Option<Self> {
        let unsigned = text.strip_prefix(['+', '-']).unwrap_or(text);
        let (number, suffix) = split_number(unsigned);
        let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
        if whole.len() + fraction.len() == 0 || fraction.contains('.') {
            return None;
        }
        let (shift, power) = scale(suffix)?;

        // Long multiplication on decimal digits, least significant first, keeps any input exact.
        let mut digits = Vec::new();
        let mut carry = 0u128;
        for digit in whole.bytes().chain(fraction.bytes()).rev() {
            carry += u128::from(digit - b'0') << shift;
            digits.push(carry % 10);
            carry /= 10;
        }
        while carry > 0 {
            digits.push(carry % 10);
            carry /= 10;
        }

        let power = i64::from(power) - i64::try_from(fraction.len()).ok()?;
        let point = usize::try_from(-power).unwrap_or(0).min(digits.len());
        let (below, above) = digits.split_at(point);
        let fractional = below.iter().any(|&digit| digit != 0);
        let floor =
            above.iter().rev().fold(0u128, |sum, &digit| sum.saturating_mul(10).saturating_add(digit));
        let floor = floor.saturating_mul(10u128.saturating_pow(power.clamp(0, 64) as u32));
        Some(Self {
            negative: text.starts_with('-'),
            ceil: floor.saturating_add(fractional.into()),
            fractional,
        })
    }
}

/// Splits `1.5Gi` into `1.5` and `Gi`.
pub fn split_number(text: &str) -> (&str, &str) {
    text.split_at(text.find(|c: char| !c.is_ascii_digit() && c != '.').unwrap_or(text.len()))
}

/// A suffix as a power of two and a power of ten.
fn scale(suffix: &str) -> Option<(u32, i32)> {
    if suffix.is_empty() {
        Some((0, 0))
    } else if let Some(&(_, shift)) = BINARY.iter().find(|(name, _)| *name == suffix) {
        Some((shift, 0))
    } else if let Some(&(_, power)) = DECIMAL.iter().find(|(name, _)| *name == suffix) {
        Some((0, power))
    } else {
        Some((0, suffix.strip_prefix(['e', 'E'])?.parse().ok()?))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn quantities_are_read_as_kubernetes_reads_them() {
        for (text, bytes) in [
            ("1.5Gi", 1536 << 20),
            (".5Gi", 512 << 20),
            ("5.Gi", 5 << 30),
            ("+05Gi", 5 << 30),
            ("0.1Gi", 107_374_183),
            ("107374182400m", 107_374_183),
            ("1E9", 1_000_000_000),
            ("1E", 1_000_000_000_000_000_000),
            ("1e-999999999", 1),
            ("9Ei", i64::MAX),
            ("1e999999999", i64::MAX),
            ("-1Gi", 0),
        ] {
            assert_eq!(Size::from_quantity(text).map(Size::bytes), Some(bytes), "{text}");
        }
        for text in ["", "Gi", ".", "1K", "1ki", "10GB", "10 Gi", "1e1.5", "1e3Gi", "1.2.3", "--1"] {
            assert_eq!(Size::from_quantity(text), None, "{text}");
        }
    }

    #[test]
    fn a_displayed_size_reads_back_the_same() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..2000 {
            let unit = [1, 1000, 1 << 20, 1_000_000_000, 1 << 30][random.usize(..5)];
            let size = Size::from_bytes(random.u128(..100_000) * unit);
            assert_eq!(Size::from_quantity(&size.to_string()), Some(size));
        }
        assert_eq!(Size::from_bytes(500_000_000_000).to_string(), "500G");
        assert_eq!(Size::from_gib(1000).to_string(), "1000Gi");
    }
}
