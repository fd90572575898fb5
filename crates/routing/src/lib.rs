//! Objects to an immutable route table; a request to a decision.
//!
//! A [`Router`] folds changes into a [`RouteTable`], and [`decide`] reads one. Nothing here does
//! I/O, and randomness is an argument, so [`explain`] runs the very code that serves.

pub mod annotations;
mod backend;
mod balance;
mod budget;
mod certificate;
mod connection;
mod decide;
mod endpoint;
mod explain;
pub mod figures;
mod listener;
mod options;
mod path;
mod pattern;
pub mod policy;
mod ranges;
mod release;
mod remote;
mod report;
mod request;
mod rewrite;
mod rotation;
mod router;
pub mod settings;
mod snippet;
mod table;
mod template;
mod tls;
mod visit;

pub use backend::{AddressGuard, Backend, Endpoints, Holdings};
pub use balance::Steering;
pub use budget::{Budget, STEP_LIMIT, StepLimit};
pub use certificate::Certificate;
pub use connection::{Connection, Proxied};
pub use decide::{Decision, Forward, Lookalike, Reply, choose, decide};
pub use endpoint::Endpoint;
pub use explain::{Candidate, ExplainedRoute, Explanation, Outcome, Share, explain};
pub use listener::{Listener, ListenerId, ListenerProtocol, StreamService};
pub use options::Options;
pub use policy::{
    ANNOTATIONS, Policy,
    backend_tls::{Authorities, TlsClient, TlsProfile},
    client_certificates::{ClientAuth, is_certificate_header},
    proxying::{BackendProtocol, Timeouts},
    response::ResponseRules,
    retries::Retries,
};
pub use release::{
    Dealer, Member, Outage, release_errors,
    split::{Odds, Split, match_entries, route_name, weight_entries},
};
pub use remote::Remote;
pub use request::{Origin, RequestHead};
pub use rotation::{Fault, Rotation, Turn};
pub use router::{Audit, Example, ParsedSecret, Reason, Router, Verdict};
pub use settings::{KEYS, Settings};
pub use table::{Handshake, Route, RouteTable, Terms};
pub use template::{Escape, Fact, Observer, Scope, Template};
pub use tls::{Offer, Session, check_possession};
pub use visit::Visit;
