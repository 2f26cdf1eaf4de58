//! From recordings to the list of runs.

use std::{collections::BTreeMap, fmt};

use sandbox::proxy::{System, Write};

use super::stage::Story;

/// A write by what it is, which unlike its position is the same in every run.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Kind {
    pub system: System,
    pub name: String,
    /// How often it is made depends on timing.
    pub routine: bool,
}

pub const RENEWAL: &str = "UPDATE plans.due_time";

impl Kind {
    /// `plain` takes this run's random names out of a text.
    pub fn of(write: &Write, plain: impl Fn(&str) -> String) -> Self {
        let mut name = plain(&write.to_string());
        if write.system == System::Postgres && write.body[0] != serde_json::Value::Null {
            name = format!("{name} {}", write.body.to_string().replace('"', ""));
        }
        let routine =
            ["UPDATE plans.leased", RENEWAL, "UPDATE plans.woken", "UPDATE plans.state [waiting", "NOTIFY"];
        Self { system: write.system, routine: routine.iter().any(|start| name.starts_with(start)), name }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fault {
    DieBefore,
    DieAfter,
    LoseReply,
    Error,
    /// The sender dies, and the write arrives once its successor has finished the plan.
    ArriveLate,
    /// From the write on, watches deliver nothing for a while, and then expire.
    StaleCaches,
    /// The open connections to the write's system go silent, and the write never arrives.
    SilenceBefore,
    /// The same once it has been applied, so that the reply never arrives.
    SilenceAfter,
    /// At the write, Postgres closes its connections, and for a while opens only read-only ones.
    ReadOnly,
    /// The source is applied again just before the write arrives.
    Sync,
}

#[derive(Clone, Debug)]
pub struct Cell {
    /// With which occurrence, from 1. Attempts that the other side refused do not count.
    pub target: (Kind, usize),
    pub fault: Fault,
}

impl Cell {
    /// Whether every run makes the write. A conflict in Kubernetes repeats the statement before it.
    pub fn is_certain(&self) -> bool {
        let (kind, occurrence) = &self.target;
        !kind.routine && (kind.system != System::Postgres || *occurrence == 1)
    }
}

impl fmt::Display for Cell {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{:?} {} #{}", self.fault, self.target.0.name, self.target.1)
    }
}

/// Each fault on each write that all the recordings have. Of a routine write, only the first.
pub fn derive(story: Story, recordings: &[Vec<Kind>]) -> Vec<Cell> {
    let least = |kind| recordings.iter().map(|it| it.iter().filter(|&other| other == kind).count()).min();
    let counts: BTreeMap<_, _> = recordings[0].iter().map(|kind| (kind, least(kind).unwrap())).collect();
    let mut cells = Vec::new();
    for (kind, count) in counts {
        let mut faults = vec![Fault::DieBefore, Fault::DieAfter, Fault::LoseReply, Fault::Error];
        faults.extend([Fault::SilenceBefore, Fault::SilenceAfter, Fault::ReadOnly]);
        // A late statement is the epoch's business, and a late ModifyVolume is a documented limit.
        if kind.system == System::Kubernetes {
            faults.extend([Fault::ArriveLate, Fault::StaleCaches]);
            faults.extend(matches!(story, Story::Manifest).then_some(Fault::Sync));
        }
        for occurrence in 1..=if kind.routine { count.min(1) } else { count } {
            cells.extend(faults.iter().map(|&fault| Cell { target: (kind.clone(), occurrence), fault }));
        }
    }
    cells
}
