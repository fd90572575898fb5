//! Reads `limit_req_zone`.

use std::{sync::Arc, time::Duration};

use lodesman_route::{Template, policy::limits::Zone};

use crate::ingress::{
    annotations::snippets::syntax::Directive,
    policy::IngressPolicy,
    value::{number, size_limit},
};

/// Adds the zone to those that `limit_req` may name.
pub(super) fn define(directive: &Directive, policy: &mut IngressPolicy) -> Result<(), String> {
    let (mut key, mut name, mut interval) = (None, None, Duration::from_secs(1));
    for word in &directive.words {
        match word.split_once('=') {
            Some(("zone", value)) => {
                let (own, size) = value.split_once(':').ok_or("expected zone=NAME:SIZE")?;
                // All zones share the proxy's one table of counters, so the size is only checked.
                size_limit(size).map_err(|invalid| invalid.message)?;
                name = Some(own);
            }
            Some(("rate", value)) => interval = interval_of(value)?,
            _ if key.is_none() => key = Some(Template::parse_leniently(word, &policy.variables)?),
            _ => return Err(format!("{word:?} is neither zone= nor rate=")),
        }
    }
    let (Some(key), Some(name), None) = (key, name, &directive.block) else {
        return Err("expected a key, zone=NAME:SIZE and rate=".into());
    };
    if policy.zones.iter().any(|zone| *zone.name == *name) {
        return Err(format!("there is already a zone named {name:?}"));
    }
    policy.zones.push(Arc::new(Zone { name: name.into(), key, interval }));
    Ok(())
}

fn interval_of(rate: &str) -> Result<Duration, String> {
    let (count, seconds) = match rate.strip_suffix("r/m") {
        Some(count) => (count, 60),
        None => (rate.strip_suffix("r/s").unwrap_or(rate), 1),
    };
    let count = number(count, 1..=u32::MAX)
        .map_err(|_| format!("expected a rate such as 10r/s or 30r/m, found {rate:?}"))?;
    Ok(Duration::from_secs(seconds) / count)
}
