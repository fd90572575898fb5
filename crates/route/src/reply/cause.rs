//! Why the proxy answered a request, or ended a connection, by itself. Logs and metrics show it.

use http::StatusCode;

/// Each cause is a value of the label `cause`, so there are few, and their names must not change.
/// A reply's `reason` has the details.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Cause {
    Redirect,
    Preflight,
    Probe,
    Snippet,
    NoRoute,
    Malformed,
    AmbiguousPath,
    Method,
    Misdirected,
    ClientCertificate,
    Denied,
    BasicAuth,
    AuthDenied,
    BodyTooLarge,
    ClientTimeout,
    RateLimit,
    ConnectionLimit,
    NoEndpoints,
    ClosedRoute,
    InvalidRoute,
    AuthFailed,
    BackendUnreachable,
    BackendTimeout,
    BackendFailed,
    NoErrorPage,
    Overloaded,
    RuleLimit,
    Internal,
}

impl Cause {
    /// What the status means when nothing more is known.
    pub fn usual_for(status: StatusCode) -> Self {
        match status.as_u16() {
            ..300 => Self::Snippet,
            300..400 => Self::Redirect,
            401 | 403 => Self::Denied,
            404 => Self::NoRoute,
            405 => Self::Method,
            408 => Self::ClientTimeout,
            413 => Self::BodyTooLarge,
            421 => Self::Misdirected,
            400..500 => Self::Malformed,
            502 => Self::BackendFailed,
            503 => Self::Overloaded,
            504 => Self::BackendTimeout,
            _ => Self::Internal,
        }
    }

    /// The name in logs and metrics.
    pub fn label(self) -> &'static str {
        self.words().0
    }

    /// The log's words for a reply that has no reason of its own.
    pub fn meaning(self) -> &'static str {
        self.words().1
    }

    /// Whether an operator may have to act. The other causes are a client's doing, or were asked for.
    pub fn is_trouble(self) -> bool {
        matches!(
            self,
            Self::RateLimit
                | Self::ConnectionLimit
                | Self::NoEndpoints
                | Self::ClosedRoute
                | Self::InvalidRoute
                | Self::AuthFailed
                | Self::BackendUnreachable
                | Self::BackendTimeout
                | Self::BackendFailed
                | Self::NoErrorPage
                | Self::Overloaded
                | Self::RuleLimit
                | Self::Internal
        )
    }

    fn words(self) -> (&'static str, &'static str) {
        match self {
            Self::Redirect => ("redirect", "the route redirects"),
            Self::Preflight => ("preflight", "a CORS preflight is answered"),
            Self::Probe => ("probe", "load balancers probe this path"),
            Self::Snippet => ("snippet", "a snippet answers"),
            Self::NoRoute => ("no_route", "no rule matches"),
            Self::Malformed => ("malformed", "the request is malformed, or its body is cut short"),
            Self::AmbiguousPath => ("ambiguous_path", "the path can be read in several ways"),
            Self::Method => ("method", "the method is not proxied"),
            Self::Misdirected => ("misdirected", "the connection was made for another host"),
            Self::ClientCertificate => ("client_certificate", "the certificate is missing or bad"),
            Self::Denied => ("denied", "the client's address is not let in"),
            Self::BasicAuth => ("basic_auth", "the password is missing or wrong"),
            Self::AuthDenied => ("auth_denied", "the auth server does not let the request in"),
            Self::BodyTooLarge => ("body_too_large", "the body is larger than `proxy-body-size`"),
            Self::ClientTimeout => ("client_timeout", "the client is too slow to send its request"),
            Self::RateLimit => ("rate_limit", "the client is over the rate limit"),
            Self::ConnectionLimit => {
                ("connection_limit", "the client is over the connection limit")
            }
            Self::NoEndpoints => ("no_endpoints", "the Service has no ready endpoint"),
            Self::ClosedRoute => ("closed_route", "a guard of the route cannot be honoured"),
            Self::InvalidRoute => ("invalid_route", "the route or its backend is invalid"),
            Self::AuthFailed => ("auth_failed", "the auth server gave no usable answer"),
            Self::BackendUnreachable => ("backend_unreachable", "the backend cannot be reached"),
            Self::BackendTimeout => ("backend_timeout", "the route's timeout has passed"),
            Self::BackendFailed => ("backend_failed", "the backend gave no usable response"),
            Self::NoErrorPage => (
                "no_error_page",
                "the backend's error is withheld, and no page for it could be had",
            ),
            Self::Overloaded => ("overloaded", "a budget of the proxy is running out"),
            Self::RuleLimit => ("rule_limit", "the route's rules hit a limit"),
            Self::Internal => ("internal", "the proxy itself has failed"),
        }
    }
}
