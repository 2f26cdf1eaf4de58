//! A price table, and what a change adds to the monthly bill.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::{Change, Shape};
use crate::resize::size::Size;

/// What a plan adds to the monthly bill. Stored with the plan.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Cost {
    pub added_monthly_usd: f64,
    pub region: String,
    pub date: String,
    /// By the UID of the disk's claim.
    #[serde(default)]
    pub disks: BTreeMap<String, PricedDisk>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct PricedDisk {
    /// The size that the estimate counts.
    pub gib: u64,
    pub usd_per_gib: f64,
    /// What a change of its type or performance adds.
    #[serde(default)]
    pub usd_for_settings: f64,
}

impl Cost {
    /// Adds the price of a disk that has become larger than planned.
    pub fn include(&mut self, claim_uid: &str, size: Size) {
        if let Some(disk) = self.disks.get_mut(claim_uid).filter(|disk| disk.gib < size.gib()) {
            let usd = self.added_monthly_usd + disk.usd_per_gib * (size.gib() - disk.gib) as f64;
            (self.added_monthly_usd, disk.gib) = ((usd * 100.0).round() / 100.0, size.gib());
        }
    }
}

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Prices {
    pub region: String,
    pub date: String,
    types: BTreeMap<String, Price>,
}

/// US dollars a month.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
struct Price {
    per_gib: f64,
    #[serde(default)]
    per_iops: f64,
    #[serde(default)]
    free_iops: u32,
    /// Per MiB/s.
    #[serde(default)]
    per_throughput: f64,
    #[serde(default)]
    free_throughput: u32,
}

impl Prices {
    pub fn builtin() -> Result<Self, String> {
        Self::parse(include_str!("prices.yaml"))
    }

    pub fn parse(yaml: &str) -> Result<Self, String> {
        let prices: Self = serde_saphyr::from_str(yaml).map_err(|error| error.to_string())?;
        if prices.region.trim().is_empty() || prices.date.trim().is_empty() {
            return Err("region and date must not be empty: every estimate states them".into());
        }
        for (name, price) in &prices.types {
            // Such a row would match no disk, and the estimate would vanish without a word.
            if !name.bytes().all(|byte| byte.is_ascii_lowercase() || byte.is_ascii_digit()) {
                return Err(format!("write the type {name:?} as EC2 does, in lower case, such as gp3"));
            }
            let rates = [price.per_gib, price.per_iops, price.per_throughput];
            if let Some(rate) = rates.iter().find(|rate| !(0.0..1e6).contains(*rate)) {
                return Err(format!("{rate} is not a price for {name}: give US dollars a month, 0 or more"));
            }
        }
        Ok(prices)
    }

    /// Negative for a saving. `None` unless the table has both the old and the new type.
    pub fn added_monthly_usd(&self, before: &Shape, change: &Change) -> Option<f64> {
        Some(self.monthly_usd(&before.after(change))? - self.monthly_usd(before)?)
    }

    pub fn priced(&self, shape: &Shape) -> Option<PricedDisk> {
        Some(PricedDisk {
            gib: shape.gib,
            usd_per_gib: self.types.get(&shape.volume_type)?.per_gib,
            usd_for_settings: 0.0,
        })
    }

    fn monthly_usd(&self, shape: &Shape) -> Option<f64> {
        let price = self.types.get(&shape.volume_type)?;
        let paid = |value: Option<u32>, free| f64::from(value.unwrap_or(0).saturating_sub(free));
        Some(
            price.per_gib * shape.gib as f64
                + price.per_iops * paid(shape.iops, price.free_iops)
                + price.per_throughput * paid(shape.throughput, price.free_throughput),
        )
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::resize::ebs::{Settings, wanted};

    fn cents(from: &str, gib: u64, to: &str, new_gib: u64) -> Option<f64> {
        let before = Shape { gib, volume_type: from.into(), iops: Some(3000), throughput: None };
        let settings = Settings { volume_type: Some(to.into()), ..Settings::default() };
        let change = wanted(&before, Size::from_gib(new_gib), &settings).unwrap();
        Prices::builtin().unwrap().added_monthly_usd(&before, &change).map(|usd| (usd * 100.0).round())
    }

    #[test]
    fn the_estimate_counts_size_and_paid_performance() {
        assert_eq!(cents("gp3", 100, "gp3", 150), Some(400.0));
        assert_eq!(cents("io1", 100, "io1", 200), Some(1250.0));
        // $200 becomes $160, plus $15 for 6,000 IOPS and $5 for 250 MiB/s.
        assert_eq!(cents("gp2", 2000, "gp3", 0), Some(-2000.0));
    }

    #[test]
    fn a_type_without_a_price_has_no_estimate() {
        assert_eq!(cents("gp3a", 100, "gp3a", 150), None);
        assert_eq!(cents("gp3", 100, "gp3a", 150), None);
    }

    #[test]
    fn a_mistake_in_the_table_is_named() {
        for (row, named) in [
            ("gp3: {per_gib: 1, per_iop: 1}", "per_iop"),
            ("gp3: {per_iops: 1}", "per_gib"),
            ("gp3: {per_gib: -1}", "-1 is not a price"),
            ("GP3: {per_gib: 1}", "lower case"),
        ] {
            let error =
                Prices::parse(&format!("region: r\ndate: 2026-01-31\ntypes:\n  {row}\n")).unwrap_err();
            assert!(error.contains(named), "{error}");
        }
    }
}
