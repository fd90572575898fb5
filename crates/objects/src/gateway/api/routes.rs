//! The fields of the five kinds of routes.

use serde::de::IgnoredAny;

use super::filters::Filter;

schema! {
    struct HttpRouteSpec {
        parent_refs: Vec<ParentRef>,
        hostnames: Vec<String>,
        rules: Option<Vec<HttpRule>>,
        use_default_gateways: Option<String>,
    }

    struct GrpcRouteSpec {
        parent_refs: Vec<ParentRef>,
        hostnames: Vec<String>,
        rules: Vec<GrpcRule>,
        use_default_gateways: Option<String>,
    }

    struct TlsRouteSpec {
        parent_refs: Vec<ParentRef>,
        hostnames: Vec<String>,
        rules: Vec<StreamRule>,
        use_default_gateways: Option<String>,
    }

    /// The spec of a TCPRoute or UDPRoute, which takes all that arrives on a port.
    struct PortRouteSpec {
        parent_refs: Vec<ParentRef>,
        rules: Vec<StreamRule>,
        use_default_gateways: Option<String>,
    }

    struct ParentRef {
        group: Option<String>,
        kind: Option<String>,
        namespace: Option<String>,
        name: String,
        section_name: Option<String>,
        port: Option<i64>,
    }

    struct HttpRule {
        name: Option<String>,
        matches: Option<Vec<HttpMatch>>,
        filters: Vec<Filter>,
        backend_refs: Vec<BackendRef>,
        timeouts: Timeouts,
        retry: Option<Retry>,
        session_persistence: Option<IgnoredAny>,
    }

    struct GrpcRule {
        name: Option<String>,
        matches: Vec<GrpcMatch>,
        filters: Vec<Filter>,
        backend_refs: Vec<BackendRef>,
        session_persistence: Option<IgnoredAny>,
    }

    struct StreamRule { name: Option<String>, backend_refs: Vec<BackendRef> }

    struct HttpMatch {
        path: PathMatch,
        method: Option<String>,
        headers: Vec<ValueMatch>,
        query_params: Vec<ValueMatch>,
    }

    struct PathMatch { r#type: Option<String>, value: Option<String> }

    struct ValueMatch { r#type: Option<String>, name: String, value: String }

    struct GrpcMatch { method: Option<MethodMatch>, headers: Vec<ValueMatch> }

    struct MethodMatch { r#type: Option<String>, service: Option<String>, method: Option<String> }

    struct BackendRef {
        group: Option<String>,
        kind: Option<String>,
        namespace: Option<String>,
        name: String,
        port: Option<i64>,
        weight: Option<i64>,
        filters: Vec<Filter>,
    }

    struct Timeouts { request: Option<String>, backend_request: Option<String> }

    struct Retry { codes: Vec<i64>, attempts: Option<i64>, backoff: Option<String> }
}
