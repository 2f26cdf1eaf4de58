//! Reads a VolumeAttributesClass.

use super::{Error, Kubernetes, trim};
use crate::resize::objects::AttributesClass;

impl Kubernetes {
    /// `None` also where Kubernetes does not serve the kind. Before 1.34 it is a beta that is off by default.
    pub async fn attributes_class(&self, name: &str) -> Result<Option<AttributesClass>, Error> {
        for version in ["v1", "v1beta1"] {
            let path = format!("/apis/storage.k8s.io/{version}/volumeattributesclasses/{name}");
            if let Some(raw) = self.api.find(&path).await? {
                let (driver, deleting) = (trim::text(&raw["driverName"]), trim::meta(&raw).deleting);
                return Ok(Some(AttributesClass { driver, deleting }));
            }
        }
        Ok(None)
    }
}
