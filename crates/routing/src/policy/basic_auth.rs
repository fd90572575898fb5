//! Basic authentication against the users in a Secret.

mod hash;
mod md5_crypt;

use std::sync::Arc;

use foldhash::HashMap;
use http::HeaderValue;
use lodesman_objects::{Name, Secret};

pub use self::hash::PasswordHash;
use crate::{
    Policy,
    annotations::{Closes, Declaration, Resolver, Risk::*, declare, set, value::*},
};

#[derive(Clone, Debug, Default)]
pub struct BasicAuth {
    /// `None` when no password is asked for.
    pub users: Option<Arc<Users>>,
    realm: Option<HeaderValue>,
    is_asked_for: bool,
    secret: Option<Name>,
    is_map: bool,
}

#[derive(Default)]
pub struct Users {
    /// A user without a usable hash is never let in.
    hashes: HashMap<Vec<u8>, Option<Arc<PasswordHash>>>,
    decoy: Option<Arc<PasswordHash>>,
}

pub(super) static ANNOTATIONS: &[Declaration<Policy>] = &[
    declare::<Policy>("auth-type", "", "`basic` asks for a password.", |policy, text| {
        if text == "digest" {
            return Err("digest authentication is not supported".to_owned().into());
        }
        set(&mut policy.basic_auth.is_asked_for, one_of(text, &[("basic", true)]))
    })
    .guards_route(),
    declare::<Policy>("auth-secret", "", "The Secret that holds the users.", |policy, text| {
        set(&mut policy.basic_auth.secret, reference(text))
    })
    .risk(Medium)
    .guards_route(),
    declare::<Policy>(
        "auth-secret-type",
        "auth-file",
        "`auth-file`: its key `auth` is an htpasswd file. `auth-map`: each key is a user, with a hash.",
        |policy, text| {
            let is_map = one_of(text, &[("auth-file", false), ("auth-map", true)]);
            set(&mut policy.basic_auth.is_map, is_map)
        },
    )
    .guards_route()
    .needs("auth-type"),
    declare::<Policy>("auth-realm", "", "The realm of the password prompt.", |policy, text| {
        let quoted = text.replace('\\', "\\\\").replace('"', "\\\"");
        set(&mut policy.basic_auth.realm, header_value(&format!("Basic realm=\"{quoted}\"")))
    })
    .risk(Medium)
    .needs("auth-type"),
];

pub(super) fn resolve(policy: &mut Policy, resolver: &mut Resolver) {
    let options = policy.basic_auth.clone();
    let (name, users) = match (options.is_asked_for, &options.secret) {
        (true, Some(secret)) => ("auth-secret", Users::load(secret, options.is_map, resolver)),
        // One of the pair has a bad value, which is reported already.
        _ if policy.closed_by.is_some() => return,
        (true, None) => ("auth-type", Err("`auth-secret` is missing".into())),
        (false, Some(_)) => ("auth-secret", Err("`auth-type: basic` is missing".into())),
        (false, None) => return,
    };
    match users {
        Ok(users) => policy.basic_auth.users = Some(Arc::new(users)),
        Err(cause) => drop(resolver.close(policy, Closes::Route, name, cause)),
    }
}

impl BasicAuth {
    /// The value of `WWW-Authenticate`.
    pub fn challenge(&self) -> HeaderValue {
        self.realm.clone().unwrap_or(HeaderValue::from_static("Basic realm=\"\""))
    }
}

impl Users {
    /// The hash to try a password on, and whether it is this user's. A stranger gets another's, so
    /// that the time of a refusal does not tell who has an account.
    pub fn hash_for(&self, user: &[u8]) -> Option<(&Arc<PasswordHash>, bool)> {
        let own = self.hashes.get(user).and_then(Option::as_ref);
        Some((own.or(self.decoy.as_ref())?, own.is_some()))
    }

    fn load(reference: &str, is_map: bool, resolver: &mut Resolver) -> Result<Self, String> {
        let secret = resolver.secret(reference)?;
        let (mut users, mut faults) = (Self::default(), Vec::new());
        for (place, line) in entries(&secret, is_map)? {
            faults.extend(users.add(&line).err().map(|cause| format!("{place} {cause}")));
        }
        let key = &secret.key;
        if let Some(first) = faults.first() {
            resolver.warn("auth-secret", format!("in the Secret {key}, {first}")).help =
                Some(match faults.len() {
                    1 => "that entry lets nobody in".into(),
                    count => format!("{count} entries let nobody in"),
                });
        } else if users.hashes.is_empty() {
            resolver.warn("auth-secret", format!("the Secret {key} has no user"));
        }
        Ok(users)
    }

    /// As in nginx, a user's first line counts, and a third field is a comment.
    fn add(&mut self, line: &[u8]) -> Result<(), &'static str> {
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

/// Each `USER:HASH`, after words for its place that quote none of the Secret's values.
fn entries(secret: &Secret, is_map: bool) -> Result<Vec<(String, Vec<u8>)>, String> {
    if is_map {
        let entry = |(user, hash): (&String, &Vec<u8>)| {
            (format!("the key {user:?}"), [user.as_bytes(), b":", hash.trim_ascii()].concat())
        };
        return Ok(secret.data.iter().map(entry).collect());
    }
    let file = secret.data.get("auth");
    let file = file.ok_or_else(|| format!("the Secret {} has no key `auth`", secret.key))?;
    let lines = (1..).zip(file.split(|&byte| byte == b'\n').map(<[u8]>::trim_ascii));
    let entries = lines.filter(|(_, line)| !line.is_empty() && !line.starts_with(b"#"));
    Ok(entries.map(|(number, line)| (format!("line {number}"), line.into())).collect())
}
