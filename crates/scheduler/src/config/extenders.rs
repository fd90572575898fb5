//! Reads and checks the configuration's `extenders` list, and writes it back in v1's spelling.

use std::{collections::BTreeSet, time::Duration};

use k8s_openapi::ByteString;
use lodesman_objects::{Name, check_label_key};
use serde::Deserialize;
use serde_json::{Value, json};

use super::emit::object;
use crate::{
    config_file::{
        Location,
        Version::{self, V1, V1Alpha2, V1Beta1},
        VersionedField,
    },
    extender::{Extender, Pem, Tls},
    plan::{FitArguments, ProfilePlan},
};

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(5);

const VERSIONED: &[VersionedField] = &[
    ("enableHttps", V1Alpha2, V1Alpha2, "it is spelt enableHTTPS"),
    ("enableHTTPS", V1Beta1, V1, "it is spelt enableHttps"),
];

/// One item of `extenders`, as the user wrote it.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Written {
    url_prefix: String,
    filter_verb: String,
    preempt_verb: String,
    prioritize_verb: String,
    bind_verb: String,
    weight: i64,
    #[serde(rename = "enableHTTPS")]
    enable_tls: bool,
    enable_https: bool,
    tls_config: WrittenTls,
    /// A duration such as `5s`. v1alpha2 also takes a number of nanoseconds.
    http_timeout: Value,
    node_cache_capable: bool,
    managed_resources: Vec<Managed>,
    ignorable: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct WrittenTls {
    insecure: bool,
    server_name: String,
    cert_file: String,
    key_file: String,
    ca_file: String,
    cert_data: String,
    key_data: String,
    ca_data: String,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Managed {
    name: String,
    ignored_by_scheduler: bool,
}

/// Returns the extenders in the order in which they are called, which has the ignorable ones last.
pub(super) fn build_all(
    root: &Location,
    version: Version,
    written: &[Written],
    profiles: &mut [ProfilePlan],
) -> Vec<Extender> {
    let (mut extenders, mut managed, mut has_binder) = (Vec::new(), BTreeSet::new(), false);
    for (each, at) in root.items("extenders", written) {
        version.check_versioned_fields(&at, VERSIONED);
        if !each.bind_verb.is_empty() && std::mem::replace(&mut has_binder, true) {
            at.field("bindVerb").error("only one extender may bind");
        }
        for (Managed { name, .. }, at) in at.items("managedResources", &each.managed_resources) {
            check_resource(&at.field("name"), name, managed.insert(name));
        }
        extenders.push(each.build(&at, version));
    }
    leave_to_extenders(root, written, profiles);
    extenders.sort_by_key(|each| each.is_ignorable);
    extenders
}

impl Written {
    pub fn as_v1(&self, version: Version) -> Value {
        let flag = |is_set: bool| json!(is_set.then_some(true));
        let (tls, timeout) = (&self.tls_config, self.timeout(&Location::nowhere(), version));
        let resources = self.managed_resources.iter().map(|each| {
            object([
                ("name", json!(each.name)),
                ("ignoredByScheduler", flag(each.ignored_by_scheduler)),
            ])
        });
        let tls = object([
            ("insecure", flag(tls.insecure)),
            ("serverName", json!(tls.server_name)),
            ("certFile", json!(tls.cert_file)),
            ("keyFile", json!(tls.key_file)),
            ("caFile", json!(tls.ca_file)),
            ("certData", json!(tls.cert_data)),
            ("keyData", json!(tls.key_data)),
            ("caData", json!(tls.ca_data)),
        ]);
        object([
            ("urlPrefix", json!(self.url_prefix)),
            ("filterVerb", json!(self.filter_verb)),
            ("prioritizeVerb", json!(self.prioritize_verb)),
            ("preemptVerb", json!(self.preempt_verb)),
            ("bindVerb", json!(self.bind_verb)),
            ("weight", json!((self.weight != 0).then_some(self.weight))),
            ("enableHTTPS", flag(self.enable_tls || self.enable_https)),
            ("tlsConfig", tls),
            ("httpTimeout", json!(timeout.map(|time| format!("{time:?}")))),
            ("nodeCacheCapable", flag(self.node_cache_capable)),
            ("managedResources", resources.collect()),
            ("ignorable", flag(self.ignorable)),
        ])
    }

    fn build(&self, at: &Location, version: Version) -> Extender {
        if !self.prioritize_verb.is_empty() {
            at.field("weight").within(self.weight, 1..=i64::MAX);
        }
        let verbs = [&self.filter_verb, &self.prioritize_verb, &self.preempt_verb, &self.bind_verb];
        if verbs.iter().any(|verb| !verb.is_empty()) && !self.is("http") && !self.is("https") {
            at.field("urlPrefix").warn("urlPrefix is no http or https URL, so every call fails");
        }
        let [filter_verb, prioritize_verb, preempt_verb, bind_verb] = verbs.map(|verb| given(verb));
        Extender {
            url_prefix: self.url_prefix.trim_end_matches('/').into(),
            filter_verb,
            prioritize_verb,
            preempt_verb,
            bind_verb,
            weight: self.weight,
            timeout: self.timeout(at, version).unwrap_or(DEFAULT_TIMEOUT),
            tls: self.tls(at),
            is_node_cache_capable: self.node_cache_capable,
            managed_resources: self.managed_resources.iter().map(|it| (*it.name).into()).collect(),
            is_ignorable: self.ignorable,
        }
    }

    fn is(&self, scheme: &str) -> bool {
        self.url_prefix.split_once("://").is_some_and(|(own, _)| own.eq_ignore_ascii_case(scheme))
    }

    fn timeout(&self, at: &Location, version: Version) -> Option<Duration> {
        let at = at.field("httpTimeout");
        let time = match (&self.http_timeout, self.http_timeout.as_u64()) {
            (Value::Null, _) => None,
            (Value::String(text), _) => at.duration(text, true),
            (_, Some(nanoseconds)) if version == V1Alpha2 => {
                Some(Duration::from_nanos(nanoseconds))
            }
            (other, _) => {
                at.error(format!("httpTimeout is {other}, but must be a time such as 5s"));
                None
            }
        };
        time.filter(|time| !time.is_zero())
    }

    fn tls(&self, extender: &Location) -> Tls {
        let (at, tls) = (extender.field("tlsConfig"), &self.tls_config);
        let authority = pem(&at.field("caData"), &tls.ca_data, &tls.ca_file);
        let certificate = pem(&at.field("certData"), &tls.cert_data, &tls.cert_file);
        let key = pem(&at.field("keyData"), &tls.key_data, &tls.key_file);
        if tls.insecure && authority.is_some() {
            at.field("insecure").error("insecure cannot be set beside caFile or caData");
        }
        if certificate.is_some() != key.is_some() {
            at.warn("a client certificate needs both a certificate and a key, so none is sent");
        }
        let is_enabled = self.enable_tls || self.enable_https;
        let is_unchecked = is_enabled && authority.is_none() && !tls.insecure;
        if self.is("http") && (is_enabled || *tls != WrittenTls::default()) {
            let at = extender.field("urlPrefix").help("only an https:// URL uses TLS");
            at.warn("this URL is plain HTTP, so the TLS settings have no effect");
        } else if is_unchecked {
            let at = extender.help("give tlsConfig.caFile, or leave enableHTTPS out");
            at.warn("with enableHTTPS and no CA, the extender's certificate is not checked");
        }
        Tls {
            is_insecure: tls.insecure || is_unchecked,
            server_name: given(&tls.server_name),
            authority,
            identity: certificate.zip(key),
        }
    }
}

fn given(text: &str) -> Option<String> {
    (!text.is_empty()).then(|| text.into())
}

/// As in kube-scheduler, inline data is preferred to a file.
fn pem(at: &Location, data: &str, file: &str) -> Option<Pem> {
    if data.is_empty() {
        return given(file).map(|path| Pem::File(path.into()));
    }
    let decoded = serde_json::from_value::<ByteString>(data.replace(['\r', '\n'], "").into());
    let decoded = decoded.inspect_err(|_| at.error(format!("{} is not base64", at.name())));
    Some(Pem::Data(decoded.unwrap_or_default().0))
}

fn check_resource(at: &Location, name: &str, is_new: bool) {
    let is_extended =
        name.contains('/') && !name.contains("kubernetes.io/") && !name.starts_with("requests.");
    if !is_extended || check_label_key(&format!("requests.{name}")).is_err() {
        let at = at.help("it has a domain other than kubernetes.io, as in example.com/gpu");
        at.error(format!("{name:?} is not the name of an extended resource"));
    } else if !is_new {
        at.error(format!("{name} is managed twice"));
    }
}

/// Has NodeResourcesFit ignore the resources that are marked `ignoredByScheduler`. As in
/// kube-scheduler, they replace a profile's own `ignoredResources`.
fn leave_to_extenders(root: &Location, written: &[Written], profiles: &mut [ProfilePlan]) {
    let managed = written.iter().flat_map(|each| &each.managed_resources);
    let ignored: Vec<Name> =
        managed.filter(|it| it.ignored_by_scheduler).map(|it| (*it.name).into()).collect();
    for profile in profiles.iter_mut().filter(|_| !ignored.is_empty()) {
        let mut fit: FitArguments = profile.arguments.get();
        let own = std::mem::replace(&mut fit.ignored_resources, ignored.clone());
        profile.arguments.set(fit);
        for lost in own.iter().filter(|name| !ignored.contains(name)) {
            root.field("extenders").help("ignoredResourceGroups is not replaced").warn(format!(
                "ignoredByScheduler replaces the ignoredResources of {:?}, so {lost} counts",
                profile.name
            ));
        }
    }
}
