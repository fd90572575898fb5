//! Text with variables. The input is a request's target, a value for its headers and the text,
//! each on a new line.

use http::HeaderValue;
use lodesman_compile::Router;
use lodesman_route::{Escape, Scope, Template, template::Variables};

use crate::{fields, site};

thread_local! {
    static ROUTER: Router =
        site::router([site::ingress("app", "app.test", "/(.?)(.*)", &[("use-regex", "true")])]);
}

pub fn check(input: &[u8]) {
    let Some([target, value, text]) = fields(input) else { return };
    let headers = ["x-a", "cookie", "authorization", "x-forwarded-for"].map(|name| (name, value));
    let (Ok(text), Some(request)) =
        (str::from_utf8(text), site::request("app.test", target, &headers))
    else {
        return;
    };
    match Template::parse(text, &defined()) {
        Ok(template) => ROUTER.with(|router| {
            site::ask(router, &request, |scope, _| stays_in_its_place(text, &template, scope));
        }),
        Err(fault) => assert!(text.contains('$') && !fault.contains('\n'), "{fault:?}"),
    }
}

fn defined() -> Variables {
    let mut variables = Variables::default();
    variables.extend(["own".into()]);
    variables
}

fn stays_in_its_place(text: &str, template: &Template, scope: &Scope) {
    let plain = template.bytes(scope, Escape::None);
    assert!(text.contains('$') || plain == text.as_bytes());
    if text.matches('$').count() <= 128 {
        let twice = Template::parse(&format!("{text} {text}"), &defined()).unwrap();
        assert_eq!(twice.bytes(scope, Escape::None), [&plain[..], &plain].join(&b' '));
    }

    assert!(HeaderValue::from_bytes(&template.bytes(scope, Escape::Header)).is_ok());
    for escape in [Escape::Url, Escape::Query] {
        assert!(template.bytes(scope, escape).iter().all(u8::is_ascii_graphic));
    }
    // A log format's own text is written as it stands.
    if text.bytes().all(|byte| matches!(byte, b' '..=b'~') && !b"\"\\".contains(&byte)) {
        let logged = template.bytes(scope, Escape::Log);
        assert!(logged.iter().all(|byte| matches!(byte, b' '..=b'~') && *byte != b'"'));
        let json = [b"\"", &*template.bytes(scope, Escape::Json), b"\""].concat();
        let read: String = serde_json::from_slice(&json).unwrap();
        assert!(str::from_utf8(&plain).is_err() || !plain.is_ascii() || read.as_bytes() == plain);
    }
}
