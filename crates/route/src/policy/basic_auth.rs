//! Basic authentication: the users of a route and their password hashes.

mod hash;
mod md5_crypt;

use std::sync::Arc;

use foldhash::HashMap;
use http::HeaderValue;

pub use self::hash::PasswordHash;

#[derive(Clone, Debug, Default)]
pub struct BasicAuth {
    /// `None` when no password is asked for.
    pub users: Option<Arc<Users>>,
    pub realm: Option<HeaderValue>,
}

#[derive(Default)]
pub struct Users {
    /// A user without a usable hash is never let in.
    hashes: HashMap<Vec<u8>, Option<Arc<PasswordHash>>>,
    decoy: Option<Arc<PasswordHash>>,
}

impl BasicAuth {
    /// The value of `WWW-Authenticate`.
    pub fn challenge(&self) -> HeaderValue {
        self.realm.clone().unwrap_or(HeaderValue::from_static("Basic realm=\"\""))
    }
}

impl Users {
    /// The hash to check a password against, and whether it is this user's own. An unknown user
    /// gets another user's hash, so that the time of a refusal does not reveal who has an account.
    pub fn hash_for(&self, user: &[u8]) -> Option<(&Arc<PasswordHash>, bool)> {
        let own = self.hashes.get(user).and_then(Option::as_ref);
        Some((own.or(self.decoy.as_ref())?, own.is_some()))
    }

    pub fn is_empty(&self) -> bool {
        self.hashes.is_empty()
    }

    /// As in nginx, a user's first line counts, and a third field is a comment.
    pub fn add(&mut self, line: &[u8]) -> Result<(), &'static str> {
        let mut fields = line.split(|&byte| byte == b':');
        let user = fields.next().filter(|user| !user.is_empty());
        let (user, hash) = user.zip(fields.next()).ok_or("is not USER:HASH")?;
        let hash = PasswordHash::parse(hash).map(Arc::new);
        self.hashes.entry(user.into()).or_insert_with(|| hash.clone().ok());
        self.decoy.get_or_insert(hash?);
        Ok(())
    }
}

// Names and hashes stay out of logs.
impl std::fmt::Debug for Users {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{} users", self.hashes.len())
    }
}
