//! The kinds of route that a cluster can be filled with.

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum Kind {
    Ingress,
    #[value(name = "httproute")]
    HttpRoute,
}

impl Kind {
    pub fn plural(self) -> &'static str {
        match self {
            Self::Ingress => "Ingresses",
            Self::HttpRoute => "HTTPRoutes",
        }
    }

    /// The numbers of routes to measure at, unless others are asked for.
    pub fn usual_sizes(self) -> Vec<u32> {
        match self {
            Self::Ingress => vec![1000, 10_000],
            Self::HttpRoute => vec![5000],
        }
    }
}
