//! The fixed words that programs match on, and the messages that go with them.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

macro_rules! reasons {
    ($(#[$doc:meta])* $name:ident { $($variant:ident),* $(,)? }) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, strum::Display)]
        #[cfg_attr(test, derive(strum::VariantNames))]
        #[serde(rename_all = "SCREAMING_SNAKE_CASE")]
        #[strum(serialize_all = "SCREAMING_SNAKE_CASE")]
        pub enum $name { $($variant),* }
    };
}

reasons! {
    /// Why a call is answered with an error.
    Reason {
        InvalidSize, InvalidRequest, InvalidEbsSettings, AmbiguousCluster, AmbiguousVolume, AmbiguousPlan,
        RequestIdRequired, ClusterNotFound, VolumeNotFound, PlanNotFound, RequestIdReused, PlanInProgress,
        PlanNotCancellable, ShrinkNotSupported, ClassNotExpandable, QuotaExceeded, GrowthTooLarge,
        SizeAboveLimit, ResizeInfeasible, KubernetesRefused, NotAnEbsVolume, DiskNotFound, EbsPermissionDenied,
        EbsRefused, ModeNotAllowed, ResizeDisabled, UnknownOwner, UnsafeForOwner, ManagedByGitops,
        PostgresUnavailable, KubernetesUnavailable, EbsUnavailable, PrometheusUnavailable, CacheNotReady,
        ShuttingDown, InternalError, UnsafeForSource, AttributesClassUnusable, BatchTooLarge, BatchChanged,
        BatchNotFound, AmbiguousBatch, NothingToStart,
    }
}

reasons! {
    /// What a plan waits for.
    Blocker {
        DiskResizing, FilesystemResizing, OperatorWorking, OtherPlan, StatefulsetSettling, PodAdoption,
        EbsModifying, EbsBusy, EbsThrottled, NoResizer, ResizeError, DiskInUse, PodNeeded, ClaimUnbound,
        QuotaExceeded, KubernetesRefused, KubernetesUnavailable, RolloutInProgress, GarbageCollector,
        CreateRefused, OperatorNotReacting, OwnerConflict, ResizeDisabled, EbsRateLimit, EbsQuota,
        EbsUnavailable, InternalError, DiskModifying,
    }
}

reasons! {
    /// Why a plan failed.
    Failure {
        ClusterDeleted, ClaimDeleted, ClaimReplaced, NamespaceDeleted, ResizeInfeasible, ClassNotExpandable,
        KubernetesRefused, OwnerReverted, UnsafeForOwner, NotAnEbsVolume, DiskNotFound, EbsModificationFailed,
        EbsPermissionDenied, EbsRefused, Abandoned, PodsLost, AttributesClassUnusable,
    }
}

reasons! {
    /// What a caller should know.
    Notice {
        NothingToDo, DecimalSize, SizeRounded, ClaimAlreadyLarger, LeftoverClaims, ClaimUnbound, RequestLowered,
        RequestUnchanged, UpdateSource, OwnerLeftAlone, StatefulsetNotReplaced, OwnerReverted, RetentionChanged,
        PodTemplateChanged, PodsMayRestart, PodsLost, EbsCooldown, Cancelled,
        LargerResizeInProgress, GrewLarger, ClaimBeingDeleted, IopsFollowSize,
    }
}

reasons! {
    /// Why a batch starts no further plan.
    Stop { CanaryFailed, TooManyFailures, Paused, Cancelled }
}

reasons! {
    /// What is to be mended before an emergency.
    Finding { CannotGrow, ReplicasDiffer, Unmounted, NoFigures, MissingRight }
}

impl Reason {
    /// Whether the same request can succeed later with nothing changed.
    pub fn is_passing(self) -> bool {
        self == Self::PlanInProgress || self.is_outage()
    }

    /// Whether it says nothing about the request.
    pub fn is_outage(self) -> bool {
        use Reason::*;
        matches!(self, PostgresUnavailable | KubernetesUnavailable | EbsUnavailable | CacheNotReady)
    }
}

impl Blocker {
    /// Whether the wait is part of any resize, as opposed to one that may need a person.
    pub fn is_routine(self) -> bool {
        use Blocker::*;
        self.is_brisk()
            || matches!(
                self,
                OperatorWorking | OtherPlan | StatefulsetSettling | EbsModifying | EbsBusy | EbsThrottled
            )
    }

    /// Whether a controller that is already at work may end it within a moment.
    pub fn is_brisk(self) -> bool {
        matches!(
            self,
            Self::DiskResizing | Self::FilesystemResizing | Self::PodAdoption | Self::DiskModifying
        )
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Message<R> {
    pub reason: R,
    pub message: String,
}

impl<R> Message<R> {
    pub fn new(reason: R, message: impl AsRef<str>) -> Self {
        Self { reason, message: plain(message.as_ref()) }
    }
}

/// Bounds a text, blanks its control characters and spells out other invisible ones. Messages quote
/// outside systems, and end up in terminals and in `jsonb`, which takes no NUL.
pub fn plain(text: &str) -> String {
    let spell = |c: char| if c.is_control() { " ".to_owned() } else { c.escape_unicode().to_string() };
    crate::text::replace_invisible(text, spell).chars().take(1500).collect()
}

/// Joins names for a message, naming only the first few of many.
pub fn some_of<T: AsRef<str>>(names: impl IntoIterator<Item = T>) -> String {
    const SHOWN: usize = 8;
    let mut names = names.into_iter();
    let shown: Vec<_> = names.by_ref().take(SHOWN).map(|name| name.as_ref().to_owned()).collect();
    match names.count() {
        0 => shown.join(", "),
        more => format!("{} and {more} more", shown.join(", ")),
    }
}

/// A no before anything was stored or changed.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
pub struct Refusal {
    pub reason: Reason,
    pub message: String,
    /// The variable parts of the message, for programs.
    pub metadata: BTreeMap<&'static str, String>,
}

impl Refusal {
    pub fn new(reason: Reason, message: impl AsRef<str>) -> Self {
        Self { reason, message: plain(message.as_ref()), metadata: BTreeMap::new() }
    }

    pub fn with(mut self, key: &'static str, value: impl ToString) -> Self {
        self.metadata.insert(key, plain(&value.to_string()));
        self
    }
}

/// A reason to wait, and when to look again.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Wait {
    pub on: Message<Blocker>,
    pub pace: Pace,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Pace {
    /// A watch event ends the wait; a slow poll covers a lost one.
    Watched,
    /// Only trying again tells.
    Retry,
    At(Timestamp),
}

impl Wait {
    pub fn new(on: Blocker, pace: Pace, message: impl AsRef<str>) -> Self {
        Self { on: Message::new(on, message), pace }
    }
}

#[cfg(test)]
mod tests {
    use strum::VariantNames;

    use super::*;

    #[test]
    fn the_api_reference_names_every_reason() {
        let proto = include_str!("../../proto/headroom/v1/storage.proto");
        let words: Vec<_> = proto.split(|c: char| !c.is_ascii_uppercase() && c != '_').collect();
        let of_plans = [Reason::VARIANTS, Blocker::VARIANTS, Failure::VARIANTS, Notice::VARIANTS].concat();
        for reason in [&of_plans, Stop::VARIANTS, Finding::VARIANTS].concat() {
            assert!(words.contains(&reason), "{reason}");
        }
    }

    #[test]
    fn a_message_cannot_carry_a_terminal_escape_or_a_nul() {
        assert_eq!(Message::new((), "a\u{1b}[2Jb\0\nc").message, "a [2Jb  c");
    }
}
