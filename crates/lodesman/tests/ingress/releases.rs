//! Tests how requests are split between the versions of a route, and how clients stay with one.

mod affinity;
mod under_load;
mod versions;
