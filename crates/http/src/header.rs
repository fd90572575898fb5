//! The names of the headers that Lodesman reads or sets, in their usual spelling.

use crate::name::HeaderName;

pub const ACCEPT: HeaderName = HeaderName::from_static("Accept");
pub const ACCEPT_ENCODING: HeaderName = HeaderName::from_static("Accept-Encoding");
pub const ACCEPT_RANGES: HeaderName = HeaderName::from_static("Accept-Ranges");
pub const ACCESS_CONTROL_ALLOW_CREDENTIALS: HeaderName =
    HeaderName::from_static("Access-Control-Allow-Credentials");
pub const ACCESS_CONTROL_ALLOW_HEADERS: HeaderName =
    HeaderName::from_static("Access-Control-Allow-Headers");
pub const ACCESS_CONTROL_ALLOW_METHODS: HeaderName =
    HeaderName::from_static("Access-Control-Allow-Methods");
pub const ACCESS_CONTROL_ALLOW_ORIGIN: HeaderName =
    HeaderName::from_static("Access-Control-Allow-Origin");
pub const ACCESS_CONTROL_EXPOSE_HEADERS: HeaderName =
    HeaderName::from_static("Access-Control-Expose-Headers");
pub const ACCESS_CONTROL_MAX_AGE: HeaderName = HeaderName::from_static("Access-Control-Max-Age");
pub const AUTHORIZATION: HeaderName = HeaderName::from_static("Authorization");
pub const CACHE_CONTROL: HeaderName = HeaderName::from_static("Cache-Control");
pub const CONNECTION: HeaderName = HeaderName::from_static("Connection");
pub const CONTENT_DISPOSITION: HeaderName = HeaderName::from_static("Content-Disposition");
pub const CONTENT_ENCODING: HeaderName = HeaderName::from_static("Content-Encoding");
pub const CONTENT_LENGTH: HeaderName = HeaderName::from_static("Content-Length");
pub const CONTENT_TYPE: HeaderName = HeaderName::from_static("Content-Type");
pub const COOKIE: HeaderName = HeaderName::from_static("Cookie");
pub const DATE: HeaderName = HeaderName::from_static("Date");
pub const ETAG: HeaderName = HeaderName::from_static("ETag");
pub const EXPECT: HeaderName = HeaderName::from_static("Expect");
pub const EXPIRES: HeaderName = HeaderName::from_static("Expires");
pub const GRPC_STATUS: HeaderName = HeaderName::from_static("grpc-status");
pub const HOST: HeaderName = HeaderName::from_static("Host");
pub const LAST_MODIFIED: HeaderName = HeaderName::from_static("Last-Modified");
pub const LOCATION: HeaderName = HeaderName::from_static("Location");
pub const ORIGIN: HeaderName = HeaderName::from_static("Origin");
pub const REFERER: HeaderName = HeaderName::from_static("Referer");
pub const SERVER: HeaderName = HeaderName::from_static("Server");
pub const SET_COOKIE: HeaderName = HeaderName::from_static("Set-Cookie");
pub const STRICT_TRANSPORT_SECURITY: HeaderName =
    HeaderName::from_static("Strict-Transport-Security");
pub const TE: HeaderName = HeaderName::from_static("TE");
pub const TRANSFER_ENCODING: HeaderName = HeaderName::from_static("Transfer-Encoding");
pub const UPGRADE: HeaderName = HeaderName::from_static("Upgrade");
pub const USER_AGENT: HeaderName = HeaderName::from_static("User-Agent");
pub const VARY: HeaderName = HeaderName::from_static("Vary");
pub const WWW_AUTHENTICATE: HeaderName = HeaderName::from_static("WWW-Authenticate");
pub const X_ACCEL_EXPIRES: HeaderName = HeaderName::from_static("X-Accel-Expires");
pub const X_ACCEL_REDIRECT: HeaderName = HeaderName::from_static("X-Accel-Redirect");
pub const X_FORWARDED_FOR: HeaderName = HeaderName::from_static("X-Forwarded-For");
pub const X_FORWARDED_HOST: HeaderName = HeaderName::from_static("X-Forwarded-Host");
pub const X_FORWARDED_PORT: HeaderName = HeaderName::from_static("X-Forwarded-Port");
pub const X_FORWARDED_PROTO: HeaderName = HeaderName::from_static("X-Forwarded-Proto");
pub const X_REQUEST_ID: HeaderName = HeaderName::from_static("X-Request-ID");
