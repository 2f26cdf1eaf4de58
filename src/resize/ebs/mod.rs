//! The rules of Amazon EBS: what a disk may become, what that costs, and when to ask for it.

mod disk;

pub use disk::{Change, Disk, DiskId, Fault, Modification, ModificationState, Settings, Shape};
