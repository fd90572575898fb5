//! GatewayClasses, Gateways and ListenerSets: the ports on which traffic arrives.

use super::{Meta, Reference};
use crate::{Name, Selector};

#[derive(Clone, Debug, PartialEq)]
pub struct GatewayClass {
    pub meta: Meta,
    pub controller: Name,
    pub parameters: Option<Reference>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Gateway {
    pub meta: Meta,
    pub class_name: Name,
    pub listeners: Box<[Listener]>,
    pub addresses: Box<[Address]>,
    /// The namespaces whose ListenerSets may attach.
    pub allowed_listeners: Namespaces,
    /// `infrastructure.labels` and `infrastructure.annotations`, sorted by key.
    pub labels: Box<[(Name, Name)]>,
    pub annotations: Box<[(Name, Name)]>,
    pub parameters: Option<Reference>,
    /// `tls.backend.clientCertificateRef`.
    pub client_certificate: Option<Reference>,
    /// `tls.frontend.default.validation`.
    pub validation: Option<ClientValidation>,
    /// `tls.frontend.perPort`. An entry without validation turns the default off for its port.
    pub port_validation: Box<[(u16, Option<ClientValidation>)]>,
    /// The experimental `defaultScope` asks for routes that name no Gateway.
    pub is_default: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub struct ListenerSet {
    pub meta: Meta,
    pub parent: Reference,
    pub listeners: Box<[Listener]>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Address {
    /// The address's `type`, such as `IPAddress`.
    pub kind: Name,
    /// Empty asks for any address of the type.
    pub value: Name,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Listener {
    pub name: Name,
    /// Perhaps starting with `*.`. Empty matches every host.
    pub hostname: Name,
    pub port: u16,
    pub protocol: ListenerProtocol,
    pub tls: Option<ListenerTls>,
    pub allowed_namespaces: Namespaces,
    /// Groups and kinds of routes. Empty allows all that suit the protocol.
    pub allowed_kinds: Box<[(Name, Name)]>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum ListenerProtocol {
    Http,
    Https,
    Tls,
    Tcp,
    Udp,
    Other(Name),
}

#[derive(Clone, Debug, PartialEq)]
pub struct ListenerTls {
    pub is_passthrough: bool,
    pub certificates: Box<[Reference]>,
    /// The keys of `options`.
    pub options: Box<[Name]>,
}

/// The namespaces from which objects may attach.
#[derive(Clone, Debug, PartialEq)]
pub enum Namespaces {
    None,
    Same,
    All,
    Selected(Selector),
}

/// How the certificates of clients are checked.
#[derive(Clone, Debug, PartialEq)]
pub struct ClientValidation {
    pub authorities: Box<[Reference]>,
    /// The mode is `AllowInsecureFallback`, which lets in clients without a valid certificate.
    pub is_optional: bool,
}
