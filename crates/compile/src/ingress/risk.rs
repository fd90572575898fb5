//! ingress-nginx's risk levels, by which `annotations-risk-level` forbids annotations.

/// ingress-nginx's rating of the harm that an Ingress's author can do with an annotation.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Risk {
    Low,
    Medium,
    #[default]
    High,
    Critical,
}
