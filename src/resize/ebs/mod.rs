//! The rules of Amazon EBS: what a disk may become, what that costs, and when to ask for it.

mod disk;
mod limits;
mod prices;
mod step;

pub use disk::{Change, Disk, DiskId, Fault, Modification, ModificationState, Settings, Shape};
pub use limits::{Breach, check, check_size, iops_of_driver, largest, wanted};
pub use prices::{Cost, Prices};
pub use step::{DiskNext, DiskProgress, Goal};
