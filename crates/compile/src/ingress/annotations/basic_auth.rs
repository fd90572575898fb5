//! The annotations for basic authentication, and the reading of the Secret that holds the users.

use std::sync::Arc;

use lodesman_objects::Secret;
use lodesman_route::policy::basic_auth::Users;

use crate::ingress::{
    declaration::{Declaration, annotation, set},
    policy::{Closes, IngressPolicy},
    resolver::{Resolver, Unusable},
    risk::Risk,
    value::*,
};

pub(super) static ANNOTATIONS: &[Declaration<IngressPolicy>] = &[
    annotation("auth-type", "", "`basic` asks for a password.", |policy, text| {
        if text == "digest" {
            return Err("digest authentication is not supported".to_owned().into());
        }
        set(&mut policy.password.is_asked_for, one_of(text, &[("basic", true)]))
    })
    .reads_request()
    .guards_route(),
    annotation("auth-secret", "", "The Secret that holds the users.", |policy, text| {
        set(&mut policy.password.secret, reference(text))
    })
    .risk(Risk::Medium)
    .guards_route(),
    annotation(
        "auth-secret-type",
        "auth-file",
        "With `auth-file`, the Secret's key `auth` is an htpasswd file. With `auth-map`, each key is a user and its value a password hash.",
        |policy, text| {
            let is_map = one_of(text, &[("auth-file", false), ("auth-map", true)]);
            set(&mut policy.password.is_map, is_map)
        },
    )
    .guards_route()
    .needs("auth-type"),
    annotation("auth-realm", "", "The realm of the password prompt.", |policy, text| {
        let quoted = text.replace('\\', "\\\\").replace('"', "\\\"");
        set(&mut policy.basic_auth.realm, header_value(&format!("Basic realm=\"{quoted}\"")))
    })
    .risk(Risk::Medium)
    .needs("auth-type"),
];

pub(super) fn resolve(policy: &mut IngressPolicy, resolver: &mut Resolver) {
    let options = policy.password.clone();
    let (name, users) = match (options.is_asked_for, &options.secret) {
        (true, Some(secret)) => ("auth-secret", load_users(secret, options.is_map, resolver)),
        // `auth-type` or `auth-secret` has a bad value, which has been reported already.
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

fn load_users(reference: &str, is_map: bool, resolver: &mut Resolver) -> Result<Users, Unusable> {
    let secret = resolver.secret(reference)?;
    let (mut users, mut faults) = (Users::default(), Vec::new());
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
    } else if users.is_empty() {
        resolver.warn("auth-secret", format!("the Secret {key} has no user"));
    }
    Ok(users)
}

/// Each `USER:HASH` entry of the Secret, with a label for messages, such as `line 3`. The label
/// never quotes a secret value.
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
