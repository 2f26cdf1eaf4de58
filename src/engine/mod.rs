//! The engine: [`intake`] turns a request into a stored plan, and [`worker`] carries plans out.

pub mod intake;
pub mod worker;
