//! The front end for Ingresses, which behaves as ingress-nginx does.
//!
//! An Ingress becomes routes in three stages:
//!
//! 1. `annotations` reads its annotations into a `policy`, on top of the `settings` that `keys` has
//!    read from the controller's ConfigMap.
//! 2. `compiler` turns the Ingress, by itself, into the routes that it claims. So a broken Ingress
//!    harms no other.
//! 3. `merge` joins the claims of all Ingresses on one host.
//!
//! `audit` then compares the result with what ingress-nginx would do, for `lodesman check`.

pub(crate) mod annotations;
pub(crate) mod audit;
pub(crate) mod catalog;
pub(crate) mod class;
pub(crate) mod compiler;
pub(crate) mod declaration;
mod departures;
mod json_logs;
pub(crate) mod keys;
pub(crate) mod merge;
pub(crate) mod ownership;
pub(crate) mod policy;
pub(crate) mod resolver;
pub(crate) mod risk;
pub(crate) mod settings;
pub(crate) mod snapshot;
pub(crate) mod split;
pub(crate) mod value;
