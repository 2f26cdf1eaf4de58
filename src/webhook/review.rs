//! The AdmissionReview format, with objects as raw JSON.

use base64::{Engine, prelude::BASE64_STANDARD};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::{
    auth::User,
    grpc::parse,
    resize::{cluster::ClusterRef, reason::plain},
};

const VERSION: &str = "admission.k8s.io/v1";

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Envelope {
    api_version: String,
    request: Review,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Review {
    uid: String,
    kind: GroupKind,
    operation: String,
    #[serde(default)]
    sub_resource: String,
    #[serde(default)]
    namespace: String,
    pub user_info: User,
    #[serde(default)]
    pub object: Value,
    #[serde(default)]
    pub old_object: Value,
}

#[derive(Deserialize)]
struct GroupKind {
    #[serde(default)]
    group: String,
    kind: String,
}

pub enum Answer {
    Admit {
        patch: json_patch::Patch,
        warnings: Vec<String>,
    },
    Refuse(String),
    /// The same update can succeed in a moment.
    Defer(String),
}

impl Answer {
    pub fn unchanged() -> Self {
        Self::Admit { patch: json_patch::Patch::default(), warnings: Vec::new() }
    }

    pub fn outcome(&self) -> &'static str {
        match self {
            Self::Admit { patch, .. } if patch.is_empty() => "unchanged",
            Self::Admit { .. } => "changed",
            Self::Refuse(_) => "refused",
            Self::Defer(_) => "deferred",
        }
    }
}

impl Review {
    pub fn parse(body: &[u8]) -> Result<Self, String> {
        let Envelope { api_version, request: review } = serde_json::from_slice(body)
            .map_err(|error| format!("this is not an AdmissionReview: {error}"))?;
        if api_version != VERSION {
            return Err(format!("the review's apiVersion must be {VERSION}"));
        }
        // It goes into URLs.
        parse::namespace(&review.namespace).map_err(|refusal| refusal.message)?;
        let lacks = |object: &Value| !object["metadata"].is_object();
        match review.operation.as_str() {
            "CREATE" | "UPDATE" if lacks(&review.object) => Err("the review has no object".into()),
            "UPDATE" if lacks(&review.old_object) => Err("the review of an update has no oldObject".into()),
            _ => Ok(review),
        }
    }

    pub fn is_create(&self) -> bool {
        self.operation == "CREATE"
    }

    /// `None` unless this is a create or an update of a whole object in a namespace.
    pub fn subject(&self) -> Option<ClusterRef> {
        let name = self.object["metadata"]["name"].as_str()?;
        let writes = (self.is_create() || self.operation == "UPDATE") && self.sub_resource.is_empty();
        (writes && !self.namespace.is_empty())
            .then(|| ClusterRef::new(&self.namespace, name, &self.kind.kind, &self.kind.group))
    }

    pub fn reply(&self, answer: Answer) -> Value {
        // Tools that force an update delete the object on a 409, on a 422, and on one word in any error.
        let deny = |code: u16, reason: &str, message: String| {
            let message = plain(&message).replace("immutable", "fixed").replace("Immutable", "Fixed");
            json!({"allowed": false, "status": {"code": code, "reason": reason, "message": message}})
        };
        let mut response = match answer {
            Answer::Refuse(message) => deny(403, "Forbidden", message),
            Answer::Defer(message) => deny(503, "ServiceUnavailable", message),
            Answer::Admit { patch, warnings } => {
                let warnings = Vec::from_iter(warnings.iter().map(|warning| plain(warning)));
                let mut response = json!({"allowed": true, "warnings": warnings});
                if !patch.is_empty() {
                    response["patchType"] = "JSONPatch".into();
                    response["patch"] = BASE64_STANDARD.encode(json!(patch).to_string()).into();
                }
                response
            }
        };
        response["uid"] = self.uid.as_str().into();
        json!({"apiVersion": VERSION, "kind": "AdmissionReview", "response": response})
    }
}
