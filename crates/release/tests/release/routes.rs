//! What each order writes to an HTTPRoute, and what it refuses.

use lodesman_objects::{convert, gateway::api::HttpRoute};
use lodesman_release::{Document, Plan, Stored, Survey};
use serde_json::{Value, json};

use crate::world::{World, assert_mentions};

/// The route `app` as the API server would hold it, beside the Services of a world.
struct Site {
    route: Value,
    world: World,
}

impl Site {
    fn new(rules: Value) -> Self {
        let route = json!({
            "apiVersion": "gateway.networking.k8s.io/v1", "kind": "HTTPRoute",
            "metadata": {"name": "app", "namespace": "default", "annotations": {}},
            "spec": {"rules": rules},
        });
        Self { route, world: World::new(&["/ old new next api"], &[]) }
    }

    fn order(&mut self, text: &str) -> Result<Plan, String> {
        let route: HttpRoute = serde_json::from_value(self.route.clone()).unwrap();
        let document = Document::of(convert(route, "default").object.unwrap()).unwrap();
        let documents = vec![Stored { document, version: String::new(), owner: None }];
        let survey = Survey { documents, ..self.world.survey() };
        let plan = self.world.plan(&survey, "httproute/app", text)?;
        for edit in &plan.rule_edits {
            edit.apply(&mut self.route["spec"]["rules"]).unwrap();
        }
        self.route["metadata"]["annotations"] = json!(plan.annotations());
        Ok(plan)
    }

    /// Each rule's weights after the order.
    fn after(&mut self, order: &str) -> Vec<String> {
        self.order(order).unwrap();
        let weights = |rule: &Value| {
            let backends = rule["backendRefs"].as_array().unwrap().iter();
            let entry = |it: &Value| format!("{}={}", it["name"].as_str().unwrap(), it["weight"]);
            backends.map(entry).collect::<Vec<_>>().join(" ")
        };
        self.route["spec"]["rules"].as_array().unwrap().iter().map(weights).collect()
    }
}

fn rule(path: &str, services: &[(&str, u32)]) -> Value {
    let backend = |(name, weight): &(_, _)| json!({"name": name, "port": 80, "weight": weight});
    let backends: Vec<_> = services.iter().map(backend).collect();
    json!({"matches": [{"path": {"type": "PathPrefix", "value": path}}], "backendRefs": backends})
}

#[test]
fn a_new_service_joins_the_rules_of_the_stable_one_as_its_copy() {
    let mut first = rule("/", &[("old", 1)]);
    let set = json!({"set": [{"name": "x-tier", "value": "web"}]});
    first["backendRefs"][0]["filters"] =
        json!([{"type": "RequestHeaderModifier", "requestHeaderModifier": set}]);
    first["backendRefs"][0]["yetToCome"] = json!(true);
    first["alsoYetToCome"] = json!({"a": [1]});
    let mut site = Site::new(json!([first, rule("/cart", &[("old", 7)])]));
    assert_eq!(site.after("shift new=0.5"), ["old=995 new=5"; 2]);

    let mut copy = first["backendRefs"][0].clone();
    (copy["name"], copy["weight"]) = (json!("new"), json!(5));
    first["backendRefs"][0]["weight"] = json!(995);
    first["backendRefs"].as_array_mut().unwrap().push(copy);
    assert_eq!(site.route["spec"]["rules"][0], first);

    assert_eq!(site.after("shift new=100"), ["old=0 new=100"; 2]);
    assert_eq!(site.after("rollback"), ["old=100 new=0"; 2]);
    assert_eq!(site.after("promote new"), ["old=0 new=100"; 2]);
    assert_eq!(site.after("promote next"), ["old=0 new=0 next=100"; 2]);
    assert_eq!(site.after("rollback"), ["old=0 new=100 next=0"; 2]);
    let annotations = site.route["metadata"]["annotations"].as_object().unwrap();
    assert_eq!(Vec::from_iter(annotations.keys()), ["lodesman/release"]);
}

#[test]
fn a_route_to_several_applications_must_be_told_which_one_is_released() {
    let mut site = Site::new(json!([rule("/", &[("old", 1)]), rule("/api", &[("api", 1)])]));
    assert_mentions(site.order("shift new=5").unwrap_err(), "httproute/app new=0 SERVICE=100");
    assert_mentions(site.order("promote api").unwrap_err(), "api shares no rule");
    assert_eq!(site.after("shift new=0 old=100"), ["old=100 new=0", "api=1"]);
    assert_eq!(site.after("shift new=5"), ["old=95 new=5", "api=1"]);

    // Whoever lists the new Service in one rule has chosen that rule.
    let rules = [rule("/", &[("old", 1), ("new", 0)]), rule("/admin", &[("old", 1)])];
    assert_eq!(Site::new(json!(rules)).after("shift new=5"), ["old=95 new=5", "old=1"]);
}

#[test]
fn a_rule_for_testers_is_left_alone_and_a_rollback_points_it_out() {
    let mut testers = rule("/", &[("new", 1)]);
    testers["matches"][0]["headers"] = json!([{"name": "x-ring", "value": "staff"}]);
    testers["name"] = json!("staff");
    let mut site = Site::new(json!([testers, rule("/", &[("old", 1)])]));
    assert_eq!(site.after("shift new=5"), ["new=1", "old=95 new=5"]);
    assert_mentions(site.order("rollback").unwrap().warnings, "staff still leads to new");
}

#[test]
fn weight_goes_to_a_service_without_endpoints_only_by_force() {
    let mut site = Site::new(json!([rule("/", &[("old", 1)])]));
    site.world.pods.insert("new", 0);
    assert_mentions(site.order("shift new=5").unwrap_err(), "new has no ready endpoint");
    site.world.is_forced = true;
    assert_eq!(site.after("shift new=20"), ["old=80 new=20"]);

    site.world.is_forced = false;
    site.world.pods = [("old", 0)].into();
    for order in ["shift new=10", "rollback"] {
        assert_mentions(site.order(order).unwrap_err(), "old has no ready endpoint");
    }
    assert_mentions(site.order("shift new=50").unwrap().warnings, "50% is answered with 503");
}

#[test]
fn what_a_route_cannot_express_is_refused_with_what_to_do() {
    let with = |field: &str, value: Value| {
        let mut rule = rule("/", &[("old", 1)]);
        rule["backendRefs"][0][field] = value;
        rule
    };
    let retired: Vec<_> = (0..15).map(|number| format!("v{number}")).collect();
    let full = retired.iter().map(|name| (name.as_str(), 0)).chain([("old", 1)]);
    for (rule, order, cause) in [
        (with("port", json!(80)), "shift nwe=5", "there is no Service default/nwe"),
        (with("port", json!(80)), "rollback", "--to"),
        (with("port", json!(81)), "shift new=5", "list new there with its own port"),
        (with("namespace", json!("far")), "shift new=5", "edit its weights by hand"),
        (rule("/", &[("old", 1), ("new", 1), ("old", 1)]), "promote new", "not distinct Services"),
        (rule("/", &Vec::from_iter(full)), "shift new=5", "remove a retired one"),
    ] {
        assert_mentions(Site::new(json!([rule])).order(order).unwrap_err(), cause);
    }
}
