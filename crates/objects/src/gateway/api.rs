//! Gateway API's objects as the API server sends them and as manifests write them.
//!
//! These types only mirror the CRDs' fields, those of the experimental channel too. They decode
//! even when a required field is missing: [`convert()`](crate::convert()) fills in the defaults
//! and says what is wrong, and where.

/// Declares structs whose fields are written in camel case, and may all be left out.
macro_rules! schema {
    ($($(#[$outer:meta])* struct $name:ident {
        $($(#[$inner:meta])* $field:ident: $type:ty),* $(,)?
    })*) => {$(
        $(#[$outer])*
        #[derive(Clone, Debug, Default, serde::Deserialize)]
        #[serde(default, rename_all = "camelCase", expecting = "a mapping")]
        pub struct $name { $($(#[$inner])* pub $field: $type),* }
    )*};
}

mod filters;
mod listeners;
mod policies;
mod routes;

use k8s_openapi::{
    ClusterResourceScope, Metadata, NamespaceResourceScope, Resource,
    apimachinery::pkg::apis::meta::v1::ObjectMeta,
};
use serde::{
    Deserialize,
    de::{DeserializeOwned, IgnoredAny},
};

pub use self::{filters::*, listeners::*, policies::*, routes::*};

/// An object in a manifest, whose `apiVersion` and `kind` must not count as unknown fields.
#[derive(Default, Deserialize)]
#[serde(default)]
pub(crate) struct Document<Spec: Default> {
    #[serde(rename = "apiVersion")]
    _api_version: IgnoredAny,
    #[serde(rename = "kind")]
    _kind: IgnoredAny,
    metadata: ObjectMeta,
    spec: Spec,
    #[serde(rename = "status")]
    _status: IgnoredAny,
}

/// One of the custom resources below.
pub(crate) trait Custom {
    type Spec: Default + DeserializeOwned;

    fn from_document(document: Document<Self::Spec>) -> Self;
}

macro_rules! resources {
    ($($name:ident($spec:ty): $kind:literal, $plural:literal, $scope:ty;)*) => {$(
        #[derive(Clone, Debug, Default, Deserialize)]
        #[serde(default)]
        pub struct $name {
            pub metadata: ObjectMeta,
            pub spec: $spec,
            pub status: Option<serde_json::Value>,
        }

        impl Resource for $name {
            const API_VERSION: &'static str = "gateway.networking.k8s.io/v1";
            const GROUP: &'static str = super::GROUP;
            const KIND: &'static str = $kind;
            const VERSION: &'static str = "v1";
            const URL_PATH_SEGMENT: &'static str = $plural;
            type Scope = $scope;
        }

        impl Metadata for $name {
            type Ty = ObjectMeta;

            fn metadata(&self) -> &ObjectMeta {
                &self.metadata
            }

            fn metadata_mut(&mut self) -> &mut ObjectMeta {
                &mut self.metadata
            }
        }

        impl Custom for $name {
            type Spec = $spec;

            fn from_document(document: Document<$spec>) -> Self {
                Self { metadata: document.metadata, spec: document.spec, status: None }
            }
        }
    )*};
}

resources! {
    GatewayClass(GatewayClassSpec): "GatewayClass", "gatewayclasses", ClusterResourceScope;
    Gateway(GatewaySpec): "Gateway", "gateways", NamespaceResourceScope;
    ListenerSet(ListenerSetSpec): "ListenerSet", "listenersets", NamespaceResourceScope;
    HttpRoute(HttpRouteSpec): "HTTPRoute", "httproutes", NamespaceResourceScope;
    GrpcRoute(GrpcRouteSpec): "GRPCRoute", "grpcroutes", NamespaceResourceScope;
    TlsRoute(TlsRouteSpec): "TLSRoute", "tlsroutes", NamespaceResourceScope;
    TcpRoute(PortRouteSpec): "TCPRoute", "tcproutes", NamespaceResourceScope;
    UdpRoute(PortRouteSpec): "UDPRoute", "udproutes", NamespaceResourceScope;
    ReferenceGrant(ReferenceGrantSpec): "ReferenceGrant", "referencegrants", NamespaceResourceScope;
    BackendTlsPolicy(BackendTlsPolicySpec):
        "BackendTLSPolicy", "backendtlspolicies", NamespaceResourceScope;
}

schema! {
    struct ObjectReference {
        group: Option<String>,
        kind: Option<String>,
        namespace: Option<String>,
        name: String,
    }

    /// A reference that cannot leave its namespace.
    struct LocalReference { group: Option<String>, kind: Option<String>, name: String }
}
