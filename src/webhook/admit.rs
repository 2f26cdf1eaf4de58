//! Answers one review.

use jiff::Timestamp;
use tokio::time::{Instant, timeout_at};
use tonic::Code;

use super::{
    Webhook,
    edit::Edit,
    review::{Answer, Review},
};
use crate::{
    auth::Action,
    engine::manifests::Vetted,
    resize::{
        cluster::ClusterRef,
        inventory::Object,
        manifests::{self, Ask, Need, Ruling, WANTED_SIZE, Wish},
        reason::{Reason, Refusal},
    },
};

impl Webhook {
    /// Only a size that is asked for anew waits on another system, and not beyond `deadline`.
    pub async fn admit(&self, review: &Review, deadline: Instant) -> Answer {
        let kubernetes = &self.intake.kubernetes;
        let subject = review.subject().filter(|id| kubernetes.serves(&id.namespace));
        let Some((new, id)) =
            subject.and_then(|id| Some((kubernetes.read_reviewed(&id, &review.object)?, id)))
        else {
            return Answer::unchanged();
        };
        let old = (!review.is_create()).then(|| kubernetes.read_reviewed(&id, &review.old_object)).flatten();
        if new.meta().may_shrink || is_tied_to_a_disk(review) {
            return Answer::unchanged();
        }
        let (rulings, asks) = kubernetes.cache.world(&id.namespace, &[], |world| {
            let rulings = manifests::rulings(world, &id, old.as_ref(), &new);
            let metas = (old.as_ref().map(Object::meta), new.meta());
            let asks = (manifests::is_owner(world, &new))
                .then(|| manifests::asks(world, &id, metas, &rulings, &self.key));
            (rulings, asks)
        });

        let (mut edit, mut warnings) = (Edit::new(review), Vec::new());
        for ruling in &rulings {
            let path = edit.store(ruling, old.as_ref(), &new);
            warnings.extend(path.and_then(|path| about_size(&id, &path, ruling)));
        }
        edit.note_source(&rulings, &new);
        match asks {
            None => {}
            Some(Err(mistake)) if review.is_create() => {
                warnings.push(mistake.message);
                edit.record(&[]);
            }
            Some(Err(mistake)) => return refusal(mistake),
            Some(Ok(asks)) => match self.accept(review, asks, deadline, &mut warnings).await {
                Ok(accepted) => edit.record(&accepted),
                Err(denial) => return denial,
            },
        }
        if edit.would_be_lost() {
            return Answer::Defer(format!("{id} is being replaced; apply again in a moment"));
        }
        Answer::Admit { patch: edit.patch(), warnings }
    }

    /// Seals each ask that is new and passes the checks. Gives the entries of the annotation.
    async fn accept(
        &self,
        review: &Review,
        asks: Vec<Ask>,
        deadline: Instant,
        warnings: &mut Vec<String>,
    ) -> Result<Vec<Ask>, Answer> {
        let (mut accepted, user) = (Vec::new(), &review.user_info.username);
        for mut ask in asks {
            let Wish { cluster: id, volume, size } = &ask.wish;
            let follow = format!("see `kubectl headroom plans {} -n {}`", id.name, id.namespace);
            match (&ask.seal, ask.need) {
                (_, Need::Nothing) => {}
                (Some(seal), _) => warnings.push(format!(
                    "{} has already asked Headroom for {size} in volume {volume} of {id}; {follow}. \
                     To ask again, first remove the annotation {WANTED_SIZE}",
                    seal.user
                )),
                (None, need) => match self.check(review, &ask.wish, deadline).await {
                    Ok(vetted @ (Vetted::Wholly | Vetted::Partly(_))) => {
                        warnings
                            .push(format!("Headroom will grow volume {volume} of {id} to {size}; {follow}"));
                        if let Vetted::Partly(cause) = vetted {
                            warnings.push(format!(
                                "Headroom could not finish its checks ({cause}). If it refuses {size} later, \
                                 an Event on {id} says why"
                            ));
                        }
                        ask.seal = Some(self.key.seal(&ask.wish, user, Timestamp::now()));
                    }
                    // A create works without Headroom, and a size that the claims have is an old one.
                    Err(denial) if !review.is_create() && need == Need::Growth => return Err(denial),
                    Err(Answer::Refuse(why) | Answer::Defer(why)) | Ok(Vetted::Needless(why)) => {
                        warnings.push(format!("Headroom leaves volume {volume} of {id} as it is: {why}"));
                        if ask.is_raise {
                            continue;
                        }
                    }
                    Err(answer) => return Err(answer),
                },
            }
            accepted.push(ask);
        }
        Ok(accepted)
    }

    /// What a call of the same user would meet.
    async fn check(&self, review: &Review, wish: &Wish, deadline: Instant) -> Result<Vetted, Answer> {
        let caller = self.gate.caller(review.user_info.clone());
        match timeout_at(deadline, caller.require(Action::CreatePlan, &wish.cluster.namespace)).await {
            Ok(Ok(())) => {}
            Ok(Err(status)) if status.code() == Code::PermissionDenied => {
                return Err(Answer::Refuse(format!("NOT_ALLOWED: {}", status.message())));
            }
            _ => {
                return Err(Answer::Defer(
                    "Kubernetes could not be asked about the applier; try again".into(),
                ));
            }
        }
        if review.is_create() {
            return Ok(Vetted::Partly("the object does not exist yet".into()));
        }
        let patience = deadline.saturating_duration_since(Instant::now());
        self.intake.vet(wish, &review.user_info.username, patience).await.map_err(refusal)
    }
}

/// A larger request could keep a new claim from the disk that it is meant for, or pass its own limit.
fn is_tied_to_a_disk(review: &Review) -> bool {
    let ties = ["/spec/volumeName", "/spec/selector", "/spec/resources/limits/storage"];
    let has = |pointer: &&str| review.object.pointer(pointer).is_some_and(|it| !it.is_null() && it != "");
    review.is_create() && review.object["kind"] == "PersistentVolumeClaim" && ties.iter().any(has)
}

fn about_size(id: &ClusterRef, path: &str, ruling: &Ruling) -> Option<String> {
    let Ruling { applied, stored, need, .. } = ruling;
    let advice = match need {
        Need::Nothing if applied < stored => {
            format!("since a smaller size would fail or cost the pods. Set {stored} at its source")
        }
        Need::Nothing => "since its claims already ask for more, or an operator owns it".to_owned(),
        Need::Owner | Need::Growth => return None,
    };
    Some(format!("Headroom keeps {path} of {id} at {stored}, not {applied}, {advice}"))
}

fn refusal(refusal: Refusal) -> Answer {
    let Refusal { reason, message, .. } = &refusal;
    let needs_an_option =
        matches!(reason, Reason::GrowthTooLarge | Reason::UnknownOwner | Reason::UnsafeForSource);
    let advice = if needs_an_option {
        ". A manifest can set no option, so resize with `kubectl headroom resize` first, and then apply"
    } else {
        ""
    };
    let text = format!("{reason}: {message}{advice}");
    if refusal.reason.is_passing() { Answer::Defer(text) } else { Answer::Refuse(text) }
}
