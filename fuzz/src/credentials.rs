//! The affinity cookie and htpasswd files. The input is a `Cookie` line, a user, a password and
//! the file, each on a new line.

use std::{
    cell::RefCell,
    sync::Arc,
    time::{Instant, SystemTime},
};

use lodesman_compile::Router;
use lodesman_objects::{Change, Key, Object, Secret};
use lodesman_route::{Dealer, Endpoint, Steering};

use crate::{fields, site};

thread_local! {
    static ROUTER: RefCell<Router> = {
        let options = [("affinity", "cookie"), ("auth-type", "basic"), ("auth-secret", "users")];
        site::router([site::ingress("app", "app.test", "/", &options)]).into()
    };
}

pub fn check(input: &[u8]) {
    let Some([cookie, user, password, file]) = fields(input) else { return };
    let secret = Secret {
        key: Key::new("default", "users"),
        uid: None,
        data: [("auth".into(), file.into())].into(),
    };
    ROUTER.with_borrow_mut(|router| {
        router.apply([Change::Put(Object::Secret(Arc::new(secret)))]);
        only_listed_users_get_in(router, user, password, file);
        if let Some((pod, Some(set))) = visit(router, cookie, 1) {
            assert!(set.iter().all(|byte| byte.is_ascii_alphanumeric() || b"=.|-".contains(byte)));
            assert_eq!(visit(router, &set, 2), Some((pod, None)), "the cookie does not stick");
        }
    });
}

fn only_listed_users_get_in(router: &Router, user: &[u8], password: &[u8], file: &[u8]) {
    let request = site::request("app.test", b"/", &[]).unwrap();
    let users = site::ask(router, &request, |scope, _| {
        scope.route.unwrap().policy.basic_auth.users.clone().expect("no password is asked for")
    });
    let lines = file.split(|&byte| byte == b'\n').map(<[u8]>::trim_ascii);
    let listed = lines.filter(|line| !line.starts_with(b"#")).find_map(|line| {
        let mut fields = line.split(|&byte| byte == b':');
        fields.next().filter(|name| *name == user).and(fields.next())
    });
    let Some((hash, true)) = users.hash_for(user) else { return };
    let listed = listed.expect("a stranger has a hash");
    assert!(listed.ends_with(hash.as_bytes()), "the user has another's hash");
    // The others are made to take longer than a fuzzer can wait.
    if !listed.starts_with(b"$") {
        let is_let_in = hash.matches(password);
        match listed.strip_prefix(b"{PLAIN}") {
            Some(plain) => assert_eq!(is_let_in, plain == password),
            None => assert!(!is_let_in || !hash.matches(&[b"\x01", password].concat())),
        }
    }
}

/// The pod, and the cookie that is set.
fn visit(router: &Router, cookie: &[u8], seed: u64) -> Option<(Endpoint, Option<Vec<u8>>)> {
    let request = site::request("app.test", b"/", &[("cookie", cookie)])?;
    site::ask(router, &request, |scope, _| {
        let dealer = &mut Dealer::new(seed);
        let mut steering = Steering::of(scope, dealer).unwrap();
        let pod = steering
            .next(scope, &scope.member.unwrap().endpoints(), |_| false, dealer, Instant::now())
            .unwrap();
        let line = steering.cookie(scope, SystemTime::UNIX_EPOCH);
        let pair = line.and_then(|it| Some(it.as_bytes().split(|&b| b == b';').next()?.to_vec()));
        Some((pod, pair))
    })
}
