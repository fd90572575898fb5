//! The access log's formats under `--log-format json`. A format in the ConfigMap wins over them.

use lodesman_objects::ConfigMap;
use lodesman_route::Template;

use super::settings::IngressSettings;

const REQUESTS: &str = concat!(
    r#"{"time":"$time_iso8601","request_id":"$req_id","trace_id":"$opentelemetry_trace_id","#,
    r#""client":"$remote_addr","user":"$remote_user","method":"$request_method","host":"$host","#,
    r#""target":"$request_uri","protocol":"$server_protocol","status":$status,"#,
    r#""cause":"$lodesman_cause","bytes_received":$request_length,"bytes_sent":$bytes_sent,"#,
    r#""duration":$request_time,"referer":"$http_referer","user_agent":"$http_user_agent","#,
    r#""namespace":"$namespace","ingress":"$ingress_name","service":"$service_name","#,
    r#""alternative_upstream":"$proxy_alternative_upstream_name","upstream_addr":"$upstream_addr","#,
    r#""upstream_status":"$upstream_status","upstream_duration":"$upstream_response_time"}"#,
);

const SESSIONS: &str = concat!(
    r#"{"time":"$time_iso8601","client":"$remote_addr","protocol":"$protocol","port":$server_port,"#,
    r#""host":"$ssl_server_name","status":$status,"cause":"$lodesman_cause","#,
    r#""bytes_received":$bytes_received,"bytes_sent":$bytes_sent,"duration":$session_time,"#,
    r#""namespace":"$namespace","ingress":"$ingress_name","service":"$service_name","#,
    r#""upstream_addr":"$upstream_addr"}"#,
);

impl IngressSettings {
    /// `accepted` holds the values of the ConfigMap that are in force.
    pub(crate) fn default_to_json_logs(&mut self, accepted: Option<&ConfigMap>) {
        let is_unset = |key| accepted.is_none_or(|map| !map.data.contains_key(key));
        if is_unset("log-format-upstream")
            && let Ok(format) = Template::parse_leniently(REQUESTS, &self.policy.variables)
        {
            let log = &mut self.log;
            (log.format, log.escapes_json, log.escapes_nothing) = (format, true, false);
        }
        if is_unset("log-format-stream") {
            self.stream_log.leaves_gaps_empty = self.stream_log.set_format(SESSIONS).is_ok();
        }
    }
}
