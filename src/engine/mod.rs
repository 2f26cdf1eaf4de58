//! The engine: [`intake`] turns a request into a stored plan, and [`worker`] carries plans out.
//!
//! The rules are [`crate::resize`]'s. All else is reached through the four traits of [`outside`], the time
//! and chance included, so that the simulation runs this very code and a seed fixes what it does.

pub mod intake;
mod live;
pub mod manifests;
pub mod outside;
pub mod worker;

pub use self::live::{Live, SystemClock};
