//! The front end for Gateway API. It builds the same route model as the one for Ingresses, and gives
//! each object a status.
//!
//! 1. `plan` judges a Gateway with its ListenerSets: their `addresses`, each `listener` with its
//!    `credentials`, and the `conflicts` between listeners.
//! 2. `rules` compiles a route by itself, so that a broken one harms no other.
//! 3. `admission` decides which listeners take the route, and for which hostnames.
//! 4. A `roster` keeps one listener's routes in order of precedence, and builds its server.
//! 5. `ports` groups the servers into the ports of this process.
//!
//! `front` holds the results, and runs only those steps again that a change bears on.

mod addresses;
pub(crate) mod admission;
mod backend_tls;
mod class;
mod conflicts;
mod credentials;
pub(crate) mod exposure;
pub(crate) mod front;
mod grants;
pub(crate) mod hostnames;
mod listener;
mod plan;
mod ports;
mod record;
mod roster;
mod rules;
pub(crate) mod status;
mod statuses;
mod strays;
