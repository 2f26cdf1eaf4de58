//! Finds the mistakes in an owner definition that its types let through.

use serde_saphyr::Spanned;

use super::{
    definition::{Definition, Procedure, Requirement, VolumeDefinition},
    path::Path,
};
use crate::resize::{
    objects::Instead,
    pattern::{Pattern, is_label},
    size::Size,
};

impl Definition {
    /// Finds settings that contradict each other or could never match.
    pub(super) fn validate(&self) -> Result<(), String> {
        let group_part =
            |part: &str| !part.is_empty() && part.chars().all(|c| matches!(c, 'a'..='z' | '0'..='9' | '-'));
        if !self.group.contains('.') || !self.group.split('.').all(group_part) {
            return Err(format!(
                "group {:?} is not an API group such as db.example.com; leave out the version",
                self.group
            ));
        }
        if self.kind.is_empty() || !self.kind.chars().all(|c| c.is_ascii_alphanumeric()) {
            return Err(format!("kind {:?} is not a kind such as Database", self.kind));
        }
        self.validate_procedure()?;
        if let Some(odd) = self.supersedes.iter().find(|kind| kind.split('.').count() < 3) {
            return Err(format!("supersedes has {odd:?}, which is not a kind such as Database.example.com"));
        }
        if !self.supersedes.is_empty() && self.labels.is_empty() {
            return Err("supersedes needs labels".into());
        }
        let mut variables = self.labels.values().flat_map(Pattern::variables).peekable();
        if !self.labels.is_empty()
            && (variables.peek().is_none() || variables.any(|variable| variable != "name"))
        {
            return Err("labels must hold {name} somewhere, and no other variable".into());
        }
        if self.labels.values().any(|pattern| pattern.variables().count() > 1) {
            return Err("a label can hold {name} only once".into());
        }
        // A label that no object can have would leave the operator's StatefulSets looking unmanaged.
        let keys =
            self.labels.keys().chain(self.volumes.iter().flat_map(|volume| volume.value.labels.keys()));
        let keys = keys.chain(self.set_aside.annotations.keys()).chain(&self.set_aside.label_differs);
        let marks = self.marked_by.iter().flat_map(|mark| mark.splitn(2, '='));
        if let Some(odd) = keys.map(String::as_str).chain(marks).find(|text| !is_label(text)) {
            return Err(format!("{odd:?} cannot be part of a label"));
        }
        if self.set_aside.without_statefulset
            && self.volumes.iter().all(|volume| volume.value.claims.is_none())
        {
            return Err("set_aside.without_statefulset needs a volume with claims".into());
        }
        if self.volumes.is_empty() {
            return Err("volumes is empty".into());
        }
        Ok(())
    }

    /// Finds settings that its procedure would ignore.
    fn validate_procedure(&self) -> Result<(), &'static str> {
        use Procedure::*;
        let procedure = self.procedure;
        let follows_a_new_size = matches!(procedure, ClaimsThenResource | ResourceOnly);
        let requirement_fits = match self.requires {
            None => true,
            Some(Requirement::NoLargerClaim) => follows_a_new_size,
            Some(_) => procedure == ResourceOnly,
        };
        let has_exception = |then| self.exceptions.iter().any(|rule| rule.then == then);
        let mistakes = [
            (self.cannot_pause && self.pause.is_some(), "pause and cannot_pause exclude each other"),
            (
                (procedure == PauseAndReplace) != (self.pause.is_some() || self.cannot_pause),
                "pause, or cannot_pause, and the procedure pause-and-replace need each other",
            ),
            (
                !requirement_fits,
                "requires applies only to the procedure resource-only, and no-larger-claim to claims-then-resource too",
            ),
            (
                !follows_a_new_size && (self.statefulsets.is_some() || !self.busy_while.is_empty()),
                "statefulsets and busy_while apply only to the procedures claims-then-resource and resource-only",
            ),
            (
                self.annotates_pods && procedure != ClaimsThenResource,
                "annotates_pods applies only to the procedure claims-then-resource",
            ),
            (
                has_exception(Instead::RefuseRaising) && matches!(procedure, ResourceOnly | ClaimsOnly),
                "refuse-raising applies only to the procedures claims-then-resource and pause-and-replace",
            ),
            (
                self.exceptions.iter().any(|rule| rule.then != Instead::Proceed && rule.because.is_empty()),
                "an exception needs because, which tells the caller the cause",
            ),
        ];
        mistakes.into_iter().find(|&(is_made, _)| is_made).map_or(Ok(()), |(_, mistake)| Err(mistake))
    }

    /// The same for its volumes, with the line of the one at fault.
    pub(super) fn validate_volumes(&self) -> Result<(), (u64, String)> {
        for (index, Spanned { value: volume, referenced, .. }) in self.volumes.iter().enumerate() {
            if self.volumes.iter().take(index).any(|earlier| earlier.value.name == volume.name) {
                return Err((referenced.line(), "two volumes have the same name".into()));
            }
            volume.validate(self.volumes.len() > 1).map_err(|cause| (referenced.line(), cause))?;
        }
        Ok(())
    }
}

impl VolumeDefinition {
    fn validate(&self, has_siblings: bool) -> Result<(), String> {
        if self.size.is_empty() {
            return Err("a volume's size needs at least one path".into());
        }
        if let Some(text) = self.default_size.as_ref().filter(|text| Size::from_quantity(text).is_none()) {
            return Err(format!("default_size {text:?} is not a Kubernetes quantity such as 8Gi"));
        }
        let any = self.name.variables().map(|variable| (variable.to_owned(), "x".to_owned())).collect();
        if self.name.bind(&any).literal().is_none_or(|name| name.is_empty()) {
            return Err("a volume's name cannot be empty or hold * or {number}".into());
        }
        let patterns = std::iter::once(&self.name).chain(&self.claims).chain(self.labels.values());
        for variable in patterns.flat_map(Pattern::variables).filter(|&variable| variable != "name") {
            if !self.size.iter().all(|path| path.variables().any(|bound| bound == variable)) {
                return Err(format!("{{{variable}}} is not set by every size path of its volume"));
            }
        }
        if let Some(unused) = self
            .size
            .iter()
            .flat_map(Path::variables)
            .find(|&bound| self.name.variables().all(|used| used != bound))
        {
            return Err(format!("the volume's name must hold {{{unused}}}, or its items would share a name"));
        }
        let one_of_several = has_siblings || self.size.iter().any(|path| path.variables().next().is_some());
        if one_of_several && self.claims.is_none() && self.labels.is_empty() {
            return Err(
                "with several volumes, each needs claims or labels to tell its claims from the others".into(),
            );
        }
        Ok(())
    }
}
