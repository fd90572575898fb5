//! The header names that the proxy treats in a special way. A name is recognised once, when it is
//! read, so that later stages can `match` on it without comparing text.

macro_rules! known {
    ($($variant:ident = $name:literal,)*) => {
        /// A header that is not simply passed through.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        pub enum Known {
            $($variant,)*
        }

        pub(crate) const KNOWN: &[(Known, &str)] = &[$((Known::$variant, $name),)*];
    };
}

known! {
    Authorization = "Authorization",
    Connection = "Connection",
    ContentLength = "Content-Length",
    ContentRange = "Content-Range",
    Cookie = "Cookie",
    Date = "Date",
    Expect = "Expect",
    Forwarded = "Forwarded",
    Host = "Host",
    Http2Settings = "HTTP2-Settings",
    IfMatch = "If-Match",
    IfModifiedSince = "If-Modified-Since",
    IfNoneMatch = "If-None-Match",
    IfRange = "If-Range",
    IfUnmodifiedSince = "If-Unmodified-Since",
    KeepAlive = "Keep-Alive",
    Location = "Location",
    Proxy = "Proxy",
    ProxyAuthorization = "Proxy-Authorization",
    ProxyConnection = "Proxy-Connection",
    Refresh = "Refresh",
    Server = "Server",
    SetCookie = "Set-Cookie",
    Te = "TE",
    TransferEncoding = "Transfer-Encoding",
    Upgrade = "Upgrade",
    XForwardedFor = "X-Forwarded-For",
    XForwardedHost = "X-Forwarded-Host",
    XForwardedPort = "X-Forwarded-Port",
    XForwardedProto = "X-Forwarded-Proto",
    XForwardedScheme = "X-Forwarded-Scheme",
    XOriginalForwardedFor = "X-Original-Forwarded-For",
    XOriginalForwardedHost = "X-Original-Forwarded-Host",
    XPad = "X-Pad",
    XRealIp = "X-Real-IP",
    XRequestId = "X-Request-ID",
    XScheme = "X-Scheme",
}
