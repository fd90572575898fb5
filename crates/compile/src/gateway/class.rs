//! GatewayClasses: whether a Gateway is this controller's, and the status of a class that is.

use lodesman_objects::{
    FieldPath, Key,
    gateway::{Gateway, GatewayClass},
};

use super::status::{Condition, StatusBody};
use crate::{
    options::Options,
    shared::{report::Reporter, store::Store},
};

/// The features of Gateway API that Lodesman has, under the conformance suite's names. The API
/// wants them sorted.
const FEATURES: &[&str] = &[
    "BackendTLSPolicy",
    "BackendTLSPolicySANValidation",
    "GRPCRoute",
    "GRPCRouteNamedRouteRule",
    "Gateway",
    "GatewayAddressEmpty",
    "GatewayBackendClientCertificate",
    "GatewayFrontendClientCertificateValidation",
    "GatewayFrontendClientCertificateValidationInsecureFallback",
    "GatewayHTTPListenerIsolation",
    "GatewayHTTPSListenerDetectMisdirectedRequests",
    "GatewayPort8080",
    "GatewayStaticAddresses",
    "HTTPRoute",
    "HTTPRoute303RedirectStatusCode",
    "HTTPRoute307RedirectStatusCode",
    "HTTPRoute308RedirectStatusCode",
    "HTTPRouteBackendProtocolH2C",
    "HTTPRouteBackendProtocolWebSocket",
    "HTTPRouteBackendRequestHeaderModification",
    "HTTPRouteBackendTimeout",
    "HTTPRouteCORS",
    "HTTPRouteDestinationPortMatching",
    "HTTPRouteHostRewrite",
    "HTTPRouteMethodMatching",
    "HTTPRouteNamedRouteRule",
    "HTTPRouteParentRefPort",
    "HTTPRoutePathRedirect",
    "HTTPRoutePathRewrite",
    "HTTPRoutePortRedirect",
    "HTTPRouteQueryParamMatching",
    "HTTPRouteRequestMirror",
    "HTTPRouteRequestMultipleMirrors",
    "HTTPRouteRequestPercentageMirror",
    "HTTPRouteRequestTimeout",
    "HTTPRouteResponseHeaderModification",
    "HTTPRouteRetry",
    "HTTPRouteRetryBackendTimeout",
    "HTTPRouteRetryConnectionError",
    "HTTPRouteSchemeRedirect",
    "ListenerSet",
    "ReferenceGrant",
    "TCPRoute",
    "TLSRoute",
    "TLSRouteModeMixed",
    "TLSRouteModeTerminate",
    "UDPRoute",
];

/// The Gateway's class, or why the Gateway is not ours. From files, a class may be left out.
pub(super) fn of<'s>(
    gateway: &Gateway,
    store: &'s Store,
    options: &Options,
) -> Result<Option<&'s GatewayClass>, String> {
    let name = &gateway.class_name;
    match store.gateway.classes.get(&Key::new("", name.clone())) {
        Some(class) if is_ours(class, options) => Ok(Some(class)),
        Some(class) => Err(format!("the class {name:?} belongs to {:?}", class.controller)),
        None if options.from_files => Ok(None),
        None => Err(format!("there is no GatewayClass {name:?}")),
    }
}

pub(super) fn is_ours(class: &GatewayClass, options: &Options) -> bool {
    *class.controller == *options.gateway_controller
}

pub(super) fn judge(class: &GatewayClass, report: &mut Reporter) -> StatusBody {
    let accepted = match class.parameters {
        None => Condition::met("Accepted", "Lodesman serves the Gateways of this class"),
        Some(_) => {
            let message = "Lodesman takes no parameters";
            report.error(FieldPath::root("spec").field("parametersRef"), message).help =
                Some("remove it; until then no Gateway of this class is served".into());
            Condition::unmet("Accepted", "InvalidParameters", message)
        }
    };
    StatusBody::Class { conditions: vec![accepted], features: FEATURES }
}
