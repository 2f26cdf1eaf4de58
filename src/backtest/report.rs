//! What a backtest prints.

use comfy_table::{Table, presets::NOTHING};
use jiff::Timestamp;
use serde_json::{Value, json};

use super::{
    drawing,
    replay::{Asked, Outcome},
    series::Series,
};
use crate::{resize::size::Size, units};

/// A table shows this many growths. JSON has all.
const MOST_SHOWN: usize = 40;

pub struct Report {
    pub series: Series,
    pub first: Size,
    pub policy: Outcome,
    /// When the policy first warned of its cap, and in what words.
    pub warned: Option<(i64, String)>,
    pub others: Vec<(&'static str, Outcome)>,
}

fn minutes_full(outcome: &Outcome) -> u64 {
    outcome.seconds_full.unsigned_abs().div_ceil(60)
}

impl Report {
    pub fn json(&self) -> Value {
        let totals = |outcome: &Outcome| {
            json!({
                "minutesFull": minutes_full(outcome),
                "spaceAdded": (outcome.added * 1e4).round() / 1e4,
                "finalSizeBytes": outcome.final_size,
            })
        };
        let growth =
            |it: &Asked| json!({"seconds": self.series.shown(it.second), "sizeBytes": it.to, "why": it.why});
        let other = |(rule, outcome): &(&str, Outcome)| {
            let mut other = totals(outcome);
            (other["rule"], other["growthCount"]) = (json!(rule), json!(outcome.growths.len()));
            other
        };
        let mut report = totals(&self.policy);
        report["growths"] = self.policy.growths.iter().map(growth).collect();
        report["comparison"] = self.others.iter().map(other).collect();
        if let Some((second, message)) = &self.warned {
            report["capWarning"] = json!({"seconds": self.series.shown(*second), "message": message});
        }
        report
    }

    pub fn text(&self, width: usize) -> String {
        let growths = &self.policy.growths;
        let mut parts = vec![drawing::draw(&self.series, self.first, growths, width)];
        let rows = growths
            .iter()
            .take(MOST_SHOWN)
            .map(|it| [self.when(it.second), it.to.to_string(), it.why.clone()]);
        parts.push(if growths.is_empty() {
            "The volume did not grow.".into()
        } else {
            table(["WHEN", "SIZE", "WHY"], rows)
        });
        if growths.len() > MOST_SHOWN {
            parts.push(format!("-o json also lists the other {} growths.", growths.len() - MOST_SHOWN));
        }
        parts.extend(
            self.warned
                .iter()
                .map(|(second, text)| format!("First warning, at {}: {text}", self.when(*second))),
        );

        let others = self.others.iter().map(|(rule, outcome)| (*rule, outcome));
        let rows = [("This policy", &self.policy)].into_iter().chain(others).map(|(rule, it)| {
            let added = units::rounded((it.added * self.first.bytes() as f64) as i64);
            let added = format!("{added} ({:.1}%)", it.added * 100.0);
            [
                rule.into(),
                minutes_full(it).to_string(),
                it.growths.len().to_string(),
                it.final_size.to_string(),
                added,
            ]
        });
        parts.push(table(["RULE", "MINUTES FULL", "GROWTHS", "FINAL SIZE", "MEAN SPACE ADDED"], rows));
        parts.join("\n\n")
    }

    fn when(&self, second: i64) -> String {
        match Timestamp::from_second(self.series.start + second) {
            Ok(time) if self.series.dated => time.strftime("%Y-%m-%d %H:%M").to_string(),
            _ => format!("{}d {:02}:{:02}", second / 86_400, second / 3600 % 24, second / 60 % 60),
        }
    }
}

fn table<const N: usize>(header: [&str; N], rows: impl Iterator<Item = [String; N]>) -> String {
    let mut table = Table::new();
    table.load_style(NOTHING);
    table.add_row(header).add_rows(rows);
    table.column_iter_mut().for_each(|column| _ = column.set_padding((0, 3)));
    table.trim_fmt()
}
