//! The fields of GatewayClasses, Gateways and ListenerSets.

use std::collections::BTreeMap;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;

use super::{LocalReference, ObjectReference};

schema! {
    struct GatewayClassSpec {
        controller_name: String,
        description: String,
        parameters_ref: Option<ObjectReference>,
    }

    struct GatewaySpec {
        gateway_class_name: String,
        listeners: Vec<Listener>,
        addresses: Vec<Address>,
        allowed_listeners: AllowedListeners,
        infrastructure: Infrastructure,
        tls: GatewayTls,
        default_scope: Option<String>,
    }

    struct ListenerSetSpec { parent_ref: ObjectReference, listeners: Vec<Listener> }

    struct Listener {
        name: String,
        hostname: Option<String>,
        port: Option<i64>,
        protocol: String,
        tls: Option<ListenerTls>,
        allowed_routes: AllowedRoutes,
    }

    struct ListenerTls {
        mode: Option<String>,
        certificate_refs: Vec<ObjectReference>,
        options: BTreeMap<String, String>,
    }

    struct AllowedRoutes { namespaces: Namespaces, kinds: Vec<RouteKind> }

    struct AllowedListeners { namespaces: Namespaces }

    struct Namespaces { from: Option<String>, selector: Option<LabelSelector> }

    struct RouteKind { group: Option<String>, kind: Option<String> }

    struct Address { r#type: Option<String>, value: Option<String> }

    struct Infrastructure {
        labels: BTreeMap<String, String>,
        annotations: BTreeMap<String, String>,
        parameters_ref: Option<LocalReference>,
    }

    struct GatewayTls { backend: BackendTls, frontend: Option<FrontendTls> }

    struct BackendTls { client_certificate_ref: Option<ObjectReference> }

    struct FrontendTls { default: Option<ClientTls>, per_port: Vec<PortTls> }

    struct PortTls { port: Option<i64>, tls: Option<ClientTls> }

    struct ClientTls { validation: Option<ClientValidation> }

    struct ClientValidation { ca_certificate_refs: Vec<ObjectReference>, mode: Option<String> }
}
