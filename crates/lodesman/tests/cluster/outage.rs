//! The API server goes away and comes back.

use lodesman_testkit::{
    Certificate, Load, Secret, Service, cluster, eventually, eventually_equals, presented,
};

use crate::support::{host_of, install_app, lodesman, published, site, visit};

#[test]
fn traffic_goes_on_without_the_api_server_and_catches_up_afterwards() {
    cluster::test(async |cluster| {
        let app = install_app(cluster).await;
        let host = host_of("secure");
        let (first, renewed) = (Certificate::covering(&[&host]), Certificate::covering(&[&host]));
        cluster.api.apply(&Secret::tls("secure", &first)).await;
        for ingress in [site("steady"), site("doomed"), site("secure").tls("secure")] {
            cluster.api.apply(&ingress).await;
        }
        let flags = ["--publish-status-address=10.244.9.1", "--election-ttl=5s"];
        let proxy = lodesman(cluster).arguments(flags).start().await;
        let status = async || published(cluster, "steady").await;
        eventually_equals("the status", ["10.244.9.1"], status).await;
        let load = Load::start(proxy.http_address(), &visit("steady"), 1);
        load.advance(200).await;

        cluster.kill_api_server();
        // No watch will ever tell of this deletion: only a correct relist finds it.
        cluster.delete_from_etcd("/registry/ingress/default/doomed").await;
        let mut latecomer = lodesman(cluster).arguments(flags).spawn();
        latecomer.process.listening_on(latecomer.healthz_address()).await;
        for replica in [&proxy, &latecomer] {
            replica.eventually_reports("cannot watch ingresses").await;
        }
        load.advance(200).await;
        assert_eq!(proxy.probe("/readyz").await.unwrap().status, 200);
        assert_eq!(proxy.send(&visit("doomed")).await.outcome(), "app");
        assert_eq!(presented(proxy.https_address(), &host).await, first.der());
        assert_eq!(latecomer.probe("/healthz").await.unwrap().status, 200);
        assert_eq!(latecomer.probe("/readyz").await.unwrap().status, 503, "it has read nothing");

        cluster.start_api_server().await;
        let second = cluster::echo("second");
        let both = Service::new("app").endpoint(app.address()).endpoint(second.address());
        cluster.api.apply(&both).await;
        cluster.api.apply(&site("later")).await;
        cluster.api.apply(&Secret::tls("secure", &renewed)).await;
        let ready = async || latecomer.probe("/readyz").await.unwrap().status;
        eventually_equals("the latecomer's readiness", 200, ready).await;
        for replica in [&proxy, &latecomer] {
            replica.eventually_answers(&visit("doomed"), "404").await;
            replica.eventually_answers(&visit("later"), "second").await;
            let rotated = async || presented(replica.https_address(), &host).await == renewed.der();
            eventually("the renewed certificate", rotated).await;
        }
        let status = async || published(cluster, "later").await;
        eventually_equals("a leader writes again", ["10.244.9.1"], status).await;

        let report = load.finish().await;
        assert!(report.failures.is_empty(), "{report:?}");
    });
}
