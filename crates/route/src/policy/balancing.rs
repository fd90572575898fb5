//! The options for how a Service's endpoints share its requests. `balance` makes the choice.

use crate::template::Template;

#[derive(Clone, Debug, Default)]
pub struct Balancing {
    pub is_ewma: bool,
    pub hash_by: Option<Template>,
    pub has_subsets: bool,
    pub subset_size: u32,
    pub uses_cluster_ip: bool,
}
