//! The route model, and the way from a request to a decision.
//!
//! A [`RouteTable`] holds the listeners and hosts. Each host has rules that lead to a [`Route`],
//! which has a [`Policy`] and a [`TrafficSplit`] between its backends. `lodesman-compile` builds
//! the table from Kubernetes objects. This crate reads no object and no annotation.
//!
//! For each request, the proxy calls [`decide`] to find the route, asks the route's guards, and
//! calls [`choose`] to pick a backend. Nothing here does I/O, and time and randomness are
//! arguments, so [`explain`] can run the very same code.
//!
//! The modules form three layers, each of which uses only those before it:
//!
//! 1. Building blocks: `request`, `backend`, `pattern`, `template`, `tls` and the like.
//! 2. The model: `policy`, `settings`, `split` and `table`.
//! 3. What happens to a request: `scope`, `apply`, `balance`, `decide` and `explain`.
//!
//! A *guard* is anything that restricts who may reach a route, such as an allow list or a
//! password. A route whose guard cannot be honoured is *closed*: it answers 503.

mod apply;
mod backend;
mod balance;
mod budget;
pub mod condition;
mod connection;
mod decide;
pub mod duration;
mod endpoint;
mod explain;
pub mod figures;
pub mod hash;
mod listener_id;
mod name;
mod observer;
pub mod path;
pub mod pattern;
pub mod policy;
mod protocol;
pub mod ranges;
mod reply;
pub mod request;
mod rotation;
mod scope;
pub mod settings;
pub mod split;
pub mod table;
pub mod template;
pub mod tls;
mod visit;

pub use backend::{AddressGuard, Backend, CanaryPods, Endpoints, Holdings};
pub use balance::{Steering, deck::Dealer};
pub use budget::{Budget, STEP_LIMIT, StepLimit};
pub use connection::{Connection, Proxied};
pub use decide::{
    Decision,
    choose::{Forward, choose},
    decide,
    lookalikes::Lookalike,
    streams::choose_for_stream,
};
pub use endpoint::Endpoint;
pub use explain::{
    Candidate, Entrance, ExplainedListener, ExplainedRoute, Explanation, MatchKind, Outcome, Share,
    explain,
};
pub use listener_id::{ListenerId, ListenerProtocol};
pub use name::{Name, Port, QualifiedName, Source};
pub use observer::{Fact, Observer};
pub use policy::{
    Policy,
    client_certificates::{ClientAuth, is_certificate_header},
    remote::Remote,
    response::ResponseRules,
    retries::Retries,
    timeouts::Timeouts,
};
pub use protocol::{BackendProtocol, BackendTls};
pub use reply::{Ambiguity, Cause, Reply};
pub use request::{Provenance, RequestHead};
pub use rotation::{Fault, Rotation, Turn};
pub use scope::Scope;
pub use settings::Settings;
pub use split::{Member, TrafficSplit};
pub use table::{
    RouteTable,
    handshake::{Handshake, Terms},
    host_map::HostMap,
    inventory::Inventory,
    listener::{Listener, StreamService},
    outage::Outage,
    route::Route,
    servers::{Server, ServerSet, ServerTls, Termination},
    sides::Side,
    summary::{Odds, Split, route_name},
};
pub use template::{Template, escape::Escape};
pub use tls::{
    certificate::Certificate,
    client::TlsClient,
    offer::Offer,
    profile::{Authorities, TlsProfile},
    session::{Session, check_possession},
};
pub use visit::Visit;
