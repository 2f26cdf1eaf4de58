//! Batches: [`survey`] turns a selection into absolute targets, and the [`Runner`] takes each through the
//! intake when its turn comes. The rule for turns is [`crate::resize::batch`]'s.

mod runner;
mod survey;

pub use self::{runner::Runner, survey::survey};
