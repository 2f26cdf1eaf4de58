//! `headroom backtest`, and the sources of figures that it shares with the service.

mod files;
mod kubelets;
mod months;
mod prometheus;
mod quality;
mod replay;

use std::{
    io::Write,
    process::{Command, Stdio},
};

use serde_json::Value;

const HEADROOM: &str = env!("CARGO_BIN_EXE_headroom");
const MANUAL: &str = include_str!("../../docs/backtest.md");
const GI: u64 = 1 << 30;

/// What it printed, or its error. `input` is its standard input.
fn run(args: &[&str], input: impl AsRef<[u8]>) -> Result<String, String> {
    let mut command = Command::new(HEADROOM);
    command.env_clear().arg("backtest").args(args);
    let mut child =
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    // It may refuse before it has read everything.
    child.stdin.take().unwrap().write_all(input.as_ref()).ok();
    let output = child.wait_with_output().unwrap();
    assert!(matches!(output.status.code(), Some(0..=2)), "{output:?}");
    let text = |bytes| String::from_utf8(bytes).unwrap();
    if output.status.success() { Ok(text(output.stdout)) } else { Err(text(output.stderr)) }
}

/// The JSON report on a usage file.
fn backtest(file: impl AsRef<[u8]>, args: &[&str]) -> Result<Value, String> {
    Ok(serde_json::from_str(&run(&[&["--usage", "-", "-o", "json"], args].concat(), file)?).unwrap())
}

fn csv(rows: impl IntoIterator<Item = (u64, u64)>) -> String {
    rows.into_iter()
        .fold("seconds,used_bytes\n".into(), |text, (second, used)| text + &format!("{second},{used}\n"))
}

/// A row every 5 minutes. `gib` takes hours.
fn hours(count: u64, gib: impl Fn(f64) -> f64) -> String {
    csv((0..=count * 12).map(|step| (step * 300, (gib(step as f64 / 12.0) * GI as f64) as u64)))
}

/// Each growth's second and size.
fn growths(report: &Value) -> Vec<(u64, u64)> {
    let growth = |it: &Value| (it["seconds"].as_u64().unwrap(), it["sizeBytes"].as_u64().unwrap());
    report["growths"].as_array().unwrap().iter().map(growth).collect()
}
