//! Checks the fields of requests and gives them types.

use serde_json::json;
use sha2::{Digest, Sha256};

use crate::{
    proto::{self, ResizeMode},
    resize::{
        check::Request,
        ebs::Settings,
        plan::{Mode, PlanId},
        reason::{Reason, Refusal, plain},
        typed::Typed,
    },
    store::RequestKey,
};

pub fn invalid(field: &'static str, problem: impl AsRef<str>) -> Refusal {
    Refusal::new(Reason::InvalidRequest, format!("{field} {}", problem.as_ref())).with("field", field)
}

/// A field of one line and bounded length.
pub fn line<'a>(field: &'static str, text: &'a str, most: usize) -> Result<&'a str, Refusal> {
    let text = bounded(field, text, most)?;
    if text.contains(char::is_control) {
        return Err(invalid(field, "has a control character"));
    }
    Ok(text)
}

fn bounded<'a>(field: &'static str, text: &'a str, most: usize) -> Result<&'a str, Refusal> {
    match text.chars().count() {
        length if length > most => {
            Err(invalid(field, format!("has {length} characters, and may have {most}")))
        }
        _ => Ok(text.trim()),
    }
}

pub fn reason(text: &str) -> Result<String, Refusal> {
    bounded("reason", text, 1024).map(plain)
}

/// A namespace, which goes into URLs, or nothing.
pub fn namespace(text: &str) -> Result<&str, Refusal> {
    bounded("namespace", text, 63)?;
    if text.chars().all(|c| matches!(c, 'a'..='z' | '0'..='9' | '-')) {
        return Ok(text);
    }
    Err(invalid(
        "namespace",
        format!("{text:?} is not a Kubernetes name; use lower-case letters, digits and dashes"),
    ))
}

pub fn required<'a>(field: &'static str, text: &'a str) -> Result<&'a str, Refusal> {
    if text.is_empty() { Err(invalid(field, "is required")) } else { Ok(text) }
}

pub fn time(
    field: &'static str,
    time: Option<prost_types::Timestamp>,
) -> Result<Option<jiff::Timestamp>, Refusal> {
    let read = |time: prost_types::Timestamp| {
        let time = jiff::Timestamp::new(time.seconds, time.nanos).ok().filter(|time| time.as_second() >= 0);
        time.ok_or_else(|| invalid(field, "must be a time from 1970 to 9999"))
    };
    time.map(read).transpose()
}

/// The first and the last id of a plan or a batch that begin with `prefix`.
pub fn ids(prefix: &str, of: &str) -> Result<(PlanId, PlanId), Refusal> {
    let digits = required("id", line("id", prefix, 64)?)?.replace('-', "");
    let pad = |with: &str| {
        PlanId::try_parse(&format!("{digits}{}", with.repeat(32usize.saturating_sub(digits.len())))).ok()
    };
    let range = pad("0").zip(pad("f")).filter(|_| digits.len() >= 4);
    range.ok_or_else(|| {
        invalid("id", format!("{prefix:?} is neither a {of}'s id nor its first 4 or more characters"))
    })
}

pub fn resize(
    request: &proto::ResizeVolumeRequest,
    server: Option<Mode>,
    caller: &str,
) -> Result<(Request, Option<RequestKey>), Refusal> {
    let ebs =
        request.ebs.as_ref().map(settings).transpose()?.filter(|settings| *settings != Settings::default());
    let size = bounded("size", &request.size, 64)
        .map_err(|refusal| Refusal { reason: Reason::InvalidSize, ..refusal })?;
    let attributes_class = attributes_class(request, ebs.is_some())?;
    let needs_size = ebs.is_none() && attributes_class.is_none();
    let mode = mode(request.mode, server, ebs.is_some())?;
    let parsed = Request {
        namespace: required("namespace", namespace(&request.namespace)?)?.into(),
        cluster: required("cluster", line("cluster", &request.cluster, 253)?)?.into(),
        kind: line("kind", &request.kind, 317)?.into(),
        volume: line("volume", &request.volume, 253)?.into(),
        claim: line("claim", &request.claim, 253)?.into(),
        size: (needs_size || !size.is_empty()).then(|| Typed::parse(size)).transpose()?,
        // A disk that Headroom modified itself would be modified again by its driver, for the class.
        mode: if attributes_class.is_some() { Mode::Pvc } else { mode },
        ebs,
        attributes_class,
        allow_large_growth: request.allow_large_growth,
        claims_only: request.claims_only,
        replace: request.replace,
        override_gitops: request.override_gitops,
        override_source: request.override_source,
        requested_by: caller.into(),
        reason: reason(&request.reason)?,
    };

    let request_id = line("request_id", &request.request_id, 128)?;
    if request_id.is_empty() {
        if parsed.size.is_some_and(Typed::is_relative) && !request.validate_only {
            let message = format!(
                "the relative size {size:?} needs a request_id, or a retry would grow the volume twice; set one, or give an absolute size"
            );
            return Err(Refusal::new(Reason::RequestIdRequired, message));
        }
        return Ok((parsed, None));
    }
    // Stored, so a later release must give the same request the same fingerprint.
    let size = parsed.size.map(|size| match size {
        Typed::Absolute(amount) => format!("{}", amount.size.bytes()),
        Typed::Add(amount) => format!("+{}", amount.size.bytes()),
        Typed::Percent(millionths) => format!("+{millionths}%"),
    });
    let ebs = parsed.ebs.as_ref().map(|ebs| (&ebs.volume_type, ebs.iops, ebs.throughput));
    let mut options =
        vec![parsed.allow_large_growth, parsed.claims_only, parsed.replace, parsed.override_gitops];
    // Left out when unset, as it was before the option existed.
    options.extend(parsed.override_source.then_some(true));
    let mut fields = json!([
        parsed.namespace,
        parsed.cluster,
        parsed.kind.to_lowercase(),
        parsed.volume,
        size,
        request.mode,
        ebs,
        options
    ]);
    if let Some(fields) = fields.as_array_mut().filter(|_| !parsed.claim.is_empty()) {
        fields.push(json!({"claim": parsed.claim}));
    }
    if let Some((fields, class)) = fields.as_array_mut().zip(parsed.attributes_class.as_ref()) {
        fields.push(json!({"attributesClass": class}));
    }
    let key = RequestKey {
        requested_by: caller.into(),
        request_id: request_id.into(),
        fingerprint: Sha256::digest(fields.to_string()).to_vec(),
    };
    Ok((parsed, Some(key)))
}

/// The name goes into a URL.
fn attributes_class(
    request: &proto::ResizeVolumeRequest,
    has_settings: bool,
) -> Result<Option<String>, Refusal> {
    const FIELD: &str = "attributes_class";
    let name = line(FIELD, &request.attributes_class, 253)?;
    let allowed = |c: char| matches!(c, 'a'..='z' | '0'..='9' | '-' | '.');
    if name.is_empty() {
        Ok(None)
    } else if !name.chars().all(allowed) || name.starts_with(['-', '.']) {
        Err(invalid(
            FIELD,
            format!("{name:?} is not a Kubernetes name; use lower-case letters, digits, dashes and dots"),
        ))
    } else if has_settings || request.mode == i32::from(ResizeMode::Ebs) {
        Err(invalid(
            FIELD,
            "is applied by the claims' CSI driver, so it cannot go with EBS settings or mode ebs",
        ))
    } else {
        Ok(Some(name.into()))
    }
}

fn mode(asked: i32, server: Option<Mode>, has_settings: bool) -> Result<Mode, Refusal> {
    let own = server.unwrap_or(Mode::Pvc);
    let mode = match ResizeMode::try_from(asked)
        .map_err(|_| invalid("mode", format!("{asked} is not a ResizeMode")))?
    {
        ResizeMode::Unspecified => own,
        ResizeMode::Pvc => Mode::Pvc,
        ResizeMode::Ebs => Mode::Ebs,
        ResizeMode::Auto => Mode::Auto,
    };
    if own == Mode::Pvc && (mode != Mode::Pvc || has_settings) {
        let running = server.map_or("off".into(), |mode| mode.to_string());
        let message = format!(
            "this server runs with --resize-mode {running} and does not call EC2; leave out mode and ebs, or run it with ebs or auto"
        );
        return Err(Refusal::new(Reason::ModeNotAllowed, message));
    }
    if mode == Mode::Pvc && has_settings {
        return Err(Refusal::new(
            Reason::InvalidEbsSettings,
            "mode pvc cannot change a disk's type or performance; use mode ebs or auto",
        ));
    }
    Ok(mode)
}

fn settings(asked: &proto::EbsSettings) -> Result<Settings, Refusal> {
    let refuse = |message: String| Refusal::new(Reason::InvalidEbsSettings, message);
    let volume_type = line("ebs.volume_type", &asked.volume_type, 16)?.to_ascii_lowercase();
    if !volume_type.chars().all(|c| c.is_ascii_alphanumeric()) {
        return Err(refuse(format!("ebs.volume_type {volume_type:?} is not a type such as gp3")));
    }
    let count = |field: &str, value: i32| match u32::try_from(value) {
        Ok(value) => Ok(Some(value).filter(|&value| value > 0)),
        Err(_) => Err(refuse(format!("ebs.{field} is {value}, and cannot be negative"))),
    };
    Ok(Settings {
        volume_type: Some(volume_type).filter(|name| !name.is_empty()),
        iops: count("iops", asked.iops)?,
        throughput: count("throughput", asked.throughput)?,
    })
}
