//! The leader writes what is ours in each status, and nothing else.

use lodesman_testkit::cluster::{self, Cluster, Relay};
use lodesman_testkit::{eventually, eventually_equals};
use serde_json::{Value, json};

use super::{VERSION, class, gateway, path, prepare, proxy, route, sharing_gateway, shows};
use crate::support::{assert_mentions, events_of, leads};

const LONG_AGO: &str = "2020-01-01T00:00:00Z";

#[test]
fn status_is_repaired_and_withdrawn_and_others_entries_and_a_failover_change_nothing() {
    cluster::test(async |cluster| {
        let _app = prepare(cluster).await;
        let mut theirs = gateway("theirs");
        theirs["spec"]["gatewayClassName"] = "other".into();
        let mut shop = route("shop", "main", "app");
        shop["spec"]["parentRefs"] = json!([{"name": "theirs"}, {"name": "main"}]);
        let others = [class("other", "example.com/other"), theirs, route("broken", "main", "gone")];
        for object in others.iter().chain([&sharing_gateway("main"), &gateway("own"), &shop]) {
            cluster.api.apply(object).await;
        }
        let foreign = entry("theirs", "example.com/other");
        // The last leader left an entry for a parent that the route has since dropped.
        let parents = json!([foreign, entry("former", "lodesman/gateway")]);
        set_status(cluster, "httproutes/shop", json!({"parents": parents})).await;
        let dns = condition("example.com/DNSReady");
        set_status(cluster, "gateways/main", json!({"conditions": [dns]})).await;
        let untouched = cluster.api.get(&path("gateways/theirs")).await;

        let relay = Relay::start(cluster);
        let replica = || proxy(cluster).env("KUBECONFIG", relay.kubeconfig());
        let mut first = replica().start().await;
        let name = "/status/parents/1/parentRef/name";
        let stored = shows(cluster, "httproutes/shop", name, json!("main")).await;
        let parents = stored["status"]["parents"].as_array().unwrap();
        assert_eq!((parents.len(), &parents[0]), (2, &foreign));
        let count = "/status/listeners/0/attachedRoutes";
        let main = shows(cluster, "gateways/main", count, json!(2)).await;
        assert_eq!(main["status"]["conditions"][0], dns);
        assert_eq!(
            main["status"]["addresses"],
            json!([{"type": "IPAddress", "value": "10.244.9.1"}])
        );
        eventually("an Event", async || !events_of(cluster, "broken").await.is_empty()).await;
        let description = cluster.kubectl(&["describe", "httproute/broken"]).await;
        assert_mentions(description.split_once("\nEvents:").unwrap().1, "gone");

        a_time_changes_only_with_its_condition(cluster, &mut shop).await;

        // Once a marker's status is written, so is all that was queued before it.
        let settle = async |marker: &str| {
            cluster.api.apply(&route(marker, "own", "app")).await;
            let reason = "/status/parents/0/conditions/0/reason";
            shows(cluster, &format!("httproutes/{marker}"), reason, json!("Accepted")).await;
        };
        settle("marker-1").await;
        let second = replica().start().await;
        each_new_route_costs_one_write(cluster, &relay).await;
        let is_write = |line: &str| {
            !line.starts_with("GET")
                && (line.contains(VERSION) || line.contains("/services"))
                && !["marker", "gateways/own"].iter().any(|it| line.contains(it))
        };
        let services = "/api/v1/namespaces/edge/services";
        eventually_equals("Services", 1, async || cluster.api.list(services).await.len()).await;
        let writes = relay.count(is_write);
        first.stop().await;
        eventually("the other replica leads", async || leads(&second).await).await;
        settle("marker-2").await;
        assert_eq!(relay.count(is_write), writes);

        cluster
            .api
            .patch(&path("gateways/main"), &json!({"spec": {"gatewayClassName": "other"}}))
            .await;
        shows(cluster, "httproutes/shop", "/status/parents", json!([foreign])).await;
        let main = shows(cluster, "gateways/main", "/status/addresses", json!([])).await;
        assert_eq!(main["status"]["conditions"][0], dns);
        assert_eq!(main["status"]["conditions"][1]["status"], "Unknown");
        assert_eq!(cluster.api.get(&path("gateways/theirs")).await, untouched);
    });
}

async fn a_time_changes_only_with_its_condition(cluster: &Cluster, shop: &mut Value) {
    let ours = "/status/parents/1/conditions";
    let mut stored = cluster.api.get(&path("httproutes/shop")).await;
    for condition in stored.pointer_mut(ours).unwrap().as_array_mut().unwrap() {
        condition["lastTransitionTime"] = LONG_AGO.into();
        condition["reason"] = "Overwritten".into();
    }
    set_status(cluster, "httproutes/shop", stored["status"].take()).await;
    shows(cluster, "httproutes/shop", &format!("{ours}/0/reason"), json!("Accepted")).await;

    shop["spec"]["rules"][0]["backendRefs"][0]["name"] = "gone".into();
    cluster.api.apply(shop).await;
    let generation = format!("{ours}/0/observedGeneration");
    let stored = shows(cluster, "httproutes/shop", &generation, json!(2)).await;
    let conditions = stored.pointer(ours).unwrap().as_array().unwrap().iter();
    let seen = conditions.map(|it| json!([it["reason"], it["lastTransitionTime"] == LONG_AGO]));
    assert_eq!(Value::from_iter(seen), json!([["Accepted", true], ["BackendNotFound", false]]));
}

async fn each_new_route_costs_one_write(cluster: &Cluster, relay: &Relay) {
    const COUNT: usize = 50;
    cluster.api.create_all((0..COUNT).map(|it| route(&format!("bulk-{it}"), "own", "app"))).await;
    for number in 0..COUNT {
        let object = format!("httproutes/bulk-{number}");
        shows(cluster, &object, "/status/parents/0/conditions/0/status", json!("True")).await;
    }
    shows(cluster, "gateways/own", "/status/listeners/0/attachedRoutes", json!(COUNT + 1)).await;
    assert_eq!(relay.count(|line| line.contains("/httproutes/bulk-")), COUNT);
}

async fn set_status(cluster: &Cluster, object: &str, status: Value) {
    cluster.api.patch(&path(&format!("{object}/status")), &json!({"status": status})).await;
}

fn entry(gateway: &str, controller: &str) -> Value {
    let parent = json!({"group": "gateway.networking.k8s.io", "kind": "Gateway", "name": gateway});
    json!({"parentRef": parent, "controllerName": controller, "conditions": [condition("Accepted")]})
}

fn condition(kind: &str) -> Value {
    json!({"type": kind, "status": "True", "reason": "Fine", "message": "", "lastTransitionTime": LONG_AGO})
}
