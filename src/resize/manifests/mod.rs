//! The webhook's rules: what becomes of a manifest whose size differs from the live one.
//!
//! [`rule`] says which size is stored and whether growth is asked for. [`wanted`] is the annotation that
//! carries such a request, [`asks`] what an update makes of it, and [`cover`] is where the webhook applies.

mod asks;
mod cover;
mod rule;
#[cfg(test)]
mod tests;
mod wanted;

pub use self::{
    asks::{Ask, asks},
    cover::{Cover, Hook},
    rule::{Need, Ruling, grown_size, is_owner, need_of, rulings},
    wanted::{Key, MAY_SHRINK, Seal, WANTED_BY, WANTED_SIZE, Wish, write_seals, write_sizes},
};
