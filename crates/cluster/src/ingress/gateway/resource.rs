//! Addresses and parses the ten kinds of Gateway API.
//!
//! They all travel as [`Unparsed`], because the version in which a kind is served is known only at
//! run time: older releases of the CRDs have some kinds only as alpha or beta.

use std::{borrow::Cow, sync::Arc};

use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use kube::{Api, Resource, core::DynamicResourceScope};
use lodesman_objects::{
    Convert, Kind, Name, Object,
    gateway::{GROUP, GatewayObject, api},
};
use serde::{Deserialize, Deserializer, de::DeserializeOwned};
use serde_json::value::RawValue;

use crate::{
    Cluster,
    watch::{domain_object, key_of},
};

/// The versions that can be read, best first.
pub(super) const VERSIONS: [&str; 4] = ["v1", "v1beta1", "v1alpha3", "v1alpha2"];

/// A kind, in one version of the API.
#[derive(Clone, Copy, Debug)]
pub(super) struct Versioned {
    pub kind: Kind,
    pub version: &'static str,
}

/// An object of any of the kinds, as the API server sent it.
#[derive(Clone, Debug)]
pub(super) struct Unparsed {
    /// Only the fields that identify this version of the object are filled in.
    pub metadata: ObjectMeta,
    /// The JSON of its `status`.
    pub status: Option<Arc<str>>,
    text: Box<RawValue>,
}

impl Versioned {
    pub fn v1(kind: Kind) -> Self {
        Self { kind, version: VERSIONS[0] }
    }

    /// `None` is all namespaces.
    pub fn api(self, cluster: &Cluster, namespace: Option<&str>) -> Api<Unparsed> {
        match namespace.filter(|_| self.kind.is_namespaced()) {
            Some(namespace) => Api::namespaced_with(cluster.client.clone(), namespace, &self),
            None => Api::all_with(cluster.client.clone(), &self),
        }
    }
}

/// The name of a kind in URLs and roles.
pub(super) fn plural(kind: Kind) -> String {
    match kind {
        Kind::GatewayClass => "gatewayclasses".into(),
        Kind::BackendTLSPolicy => "backendtlspolicies".into(),
        _ => format!("{}s", kind.name().to_ascii_lowercase()),
    }
}

impl Unparsed {
    /// The domain type, or `None` after logging why the object is unusable.
    pub fn parse(&self, kind: Kind) -> Option<GatewayObject> {
        match kind {
            Kind::GatewayClass => self.parse_as::<api::GatewayClass>(),
            Kind::Gateway => self.parse_as::<api::Gateway>(),
            Kind::ListenerSet => self.parse_as::<api::ListenerSet>(),
            Kind::HTTPRoute => self.parse_as::<api::HttpRoute>(),
            Kind::GRPCRoute => self.parse_as::<api::GrpcRoute>(),
            Kind::TLSRoute => self.parse_as::<api::TlsRoute>(),
            Kind::TCPRoute => self.parse_as::<api::TcpRoute>(),
            Kind::UDPRoute => self.parse_as::<api::UdpRoute>(),
            Kind::ReferenceGrant => self.parse_as::<api::ReferenceGrant>(),
            Kind::BackendTLSPolicy => self.parse_as::<api::BackendTlsPolicy>(),
            _ => None,
        }
    }

    pub fn uid(&self) -> Option<Name> {
        self.metadata.uid.as_deref().map(Name::from)
    }

    fn parse_as<K: Convert + DeserializeOwned>(&self) -> Option<GatewayObject> {
        let complain = |cause: serde_json::Error| {
            let key = key_of(&self.metadata);
            tracing::warn!("passing over {} {key}: {:?}", K::AS, cause.to_string());
        };
        match domain_object(serde_json::from_str::<K>(self.text.get()).map_err(complain).ok()?)? {
            Object::Gateway(object) => Some(object),
            _ => None,
        }
    }
}

impl<'de> Deserialize<'de> for Unparsed {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        #[derive(Deserialize)]
        struct Outline<'a> {
            metadata: Identity,
            #[serde(borrow)]
            status: Option<&'a RawValue>,
        }
        #[derive(Deserialize)]
        #[serde(rename_all = "camelCase")]
        struct Identity {
            name: Option<String>,
            namespace: Option<String>,
            uid: Option<String>,
            generation: Option<i64>,
            resource_version: Option<String>,
        }
        let text = Box::<RawValue>::deserialize(deserializer)?;
        let Outline { metadata, status } =
            serde_json::from_str(text.get()).map_err(serde::de::Error::custom)?;
        let Identity { name, namespace, uid, generation, resource_version } = metadata;
        let metadata =
            ObjectMeta { name, namespace, uid, generation, resource_version, ..Default::default() };
        Ok(Self { metadata, status: status.map(|status| status.get().into()), text })
    }
}

impl Resource for Unparsed {
    type DynamicType = Versioned;
    type Scope = DynamicResourceScope;

    fn kind(versioned: &Versioned) -> Cow<'_, str> {
        versioned.kind.name().into()
    }

    fn group(_: &Versioned) -> Cow<'_, str> {
        GROUP.into()
    }

    fn version(versioned: &Versioned) -> Cow<'_, str> {
        versioned.version.into()
    }

    fn plural(versioned: &Versioned) -> Cow<'_, str> {
        plural(versioned.kind).into()
    }

    fn meta(&self) -> &ObjectMeta {
        &self.metadata
    }

    fn meta_mut(&mut self) -> &mut ObjectMeta {
        &mut self.metadata
    }
}
