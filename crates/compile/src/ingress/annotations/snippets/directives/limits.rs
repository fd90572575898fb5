//! `limit_req` and its companions, which limit the request rate by a zone of the `http-snippet`.

use lodesman_route::policy::limits::{ZoneLimit, ZoneLimits};

use super::{Context, Effect, WRONG_COUNT};
use crate::ingress::{
    policy::IngressPolicy,
    value::{count, status, switch},
};

pub(super) fn contexts(name: &str) -> Option<&'static [Context]> {
    use Context::*;
    matches!(name, "limit_req" | "limit_req_status" | "limit_req_dry_run" | "limit_conn_status")
        .then_some(&[Http, Server, Location])
}

pub(super) fn read(
    name: &str,
    words: &[&str],
    policy: &IngressPolicy,
    limits: &mut ZoneLimits,
) -> Result<Effect, String> {
    match (name, words) {
        ("limit_req", [_, ..]) => {
            let limit = limit(words, policy)?;
            if limits.list.iter().any(|each| each.zone.name == limit.zone.name) {
                return Err("it is given twice for this zone".into());
            }
            limits.list.push(limit);
        }
        ("limit_req_status", [code]) => {
            limits.status = Some(status(code, 400..=599).map_err(|it| it.message)?);
        }
        ("limit_req_dry_run", [value]) => {
            limits.is_dry_run = Some(switch(value).map_err(|it| it.message)?);
        }
        ("limit_conn_status", [code]) => {
            limits.connection_status = Some(status(code, 400..=599).map_err(|it| it.message)?);
        }
        _ => return Err(WRONG_COUNT.into()),
    }
    Ok(Effect::Applied)
}

fn limit(words: &[&str], policy: &IngressPolicy) -> Result<ZoneLimit, String> {
    let (mut name, mut burst, mut delay) = (None, 0, 0);
    for word in words {
        match word.split_once('=') {
            Some(("zone", value)) => name = Some(value),
            Some(("burst", value)) => burst = count(value).map_err(|it| it.message)?,
            Some(("delay", value)) => delay = count(value).map_err(|it| it.message)?,
            None if *word == "nodelay" => delay = u32::MAX,
            _ => return Err(format!("{word:?} is none of zone=, burst=, delay= and nodelay")),
        }
    }
    let name = name.ok_or("it needs `zone=`")?;
    let zone = (policy.zones.iter().find(|zone| *zone.name == *name))
        .ok_or_else(|| format!("`http-snippet` has no valid `limit_req_zone` named {name:?}"))?;
    policy.variables.check(&zone.key).map_err(|cause| format!("in the zone's key, {cause}"))?;
    Ok(ZoneLimit { zone: zone.clone(), burst, delay })
}
