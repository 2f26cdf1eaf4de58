//! The flags of `resize` as a request of the API.

use uuid::Uuid;

use super::args::{Mode, Resize};
use crate::proto::{EbsSettings, ResizeMode, ResizeVolumeRequest};

/// A request that changes nothing.
pub fn dry_run(namespace: &str, args: &Resize) -> ResizeVolumeRequest {
    let mode = args.mode.map_or(ResizeMode::Unspecified, |mode| match mode {
        Mode::Pvc => ResizeMode::Pvc,
        Mode::Ebs => ResizeMode::Ebs,
        Mode::Auto => ResizeMode::Auto,
    });
    let ebs = EbsSettings {
        volume_type: args.ebs_type.clone().unwrap_or_default(),
        iops: args.ebs_iops.unwrap_or_default(),
        throughput: args.ebs_throughput.unwrap_or_default(),
    };
    ResizeVolumeRequest {
        namespace: namespace.to_owned(),
        cluster: args.name.name.clone(),
        kind: args.name.kind.clone(),
        volume: args.volume.clone().unwrap_or_default(),
        size: args.size.clone().unwrap_or_default(),
        mode: mode.into(),
        request_id: args.request_id.clone().unwrap_or_else(|| Uuid::new_v4().to_string()),
        reason: args.reason.clone().unwrap_or_default(),
        validate_only: true,
        allow_large_growth: args.allow_large_growth,
        claims_only: args.claims_only,
        replace: args.replace,
        override_gitops: args.override_gitops,
        override_source: args.override_source,
        ebs: (ebs != EbsSettings::default()).then_some(ebs),
        attributes_class: args.attributes_class.clone().unwrap_or_default(),
        claim: args.claim.clone().unwrap_or_default(),
    }
}
