//! Prints the path of one of the sandbox's programs, installing it first if need be.

use anyhow::Context;

fn main() -> anyhow::Result<()> {
    let program = std::env::args().nth(1).context("usage: cargo run --example tool PROGRAM")?;
    println!("{}", sandbox::background().block_on(sandbox::try_tool(&program))?.display());
    Ok(())
}
